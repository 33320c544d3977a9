/* Scores tab-separated rows with an exported model, on several threads.

   gbdtlr export model.gbdtlr -o native
   cc score.c -o score -pthread -Inative -Lnative -lgbdtlr -Wl,-rpath,"$PWD/native"
   ./score < native/test_rows.tsv

   The first line is a header. A row starts with the model's columns, in the order of gbdtlr_column. */
#define _DEFAULT_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gbdtlr.h"

enum { THREADS = 4, MOST_ROWS = 1000 };

struct job {
    pthread_t thread;
    char *lines[MOST_ROWS];
    double scores[MOST_ROWS];
    int rows, status;
};

static void *score(void *given) {
    struct job *job = given;
    size_t columns = gbdtlr_columns();
    const char **cells = calloc(MOST_ROWS * columns, sizeof *cells);
    if (!cells) abort();
    for (int row = 0; row < job->rows; row++) {
        char *rest = job->lines[row];
        rest[strcspn(rest, "\r\n")] = '\0';
        for (size_t column = 0; column < columns; column++)
            cells[row * columns + column] = strsep(&rest, "\t"); /* NULL past the line's end */
    }
    job->status = gbdtlr_predict(cells, job->rows, job->scores);
    free(cells);
    return NULL;
}

static char *next_line(void) {
    char *line = NULL;
    size_t room = 0;
    if (getline(&line, &room, stdin) >= 0) return line;
    free(line);
    return NULL;
}

int main(void) {
    static struct job jobs[THREADS];
    int status = GBDTLR_OK;
    free(next_line());
    while (!feof(stdin) && !ferror(stdin)) {
        for (struct job *job = jobs; job < jobs + THREADS; job++) {
            for (job->rows = 0; job->rows < MOST_ROWS && (job->lines[job->rows] = next_line());) job->rows++;
            if (pthread_create(&job->thread, NULL, score, job)) abort();
        }
        for (struct job *job = jobs; job < jobs + THREADS; job++) {
            pthread_join(job->thread, NULL);
            if (job->status == GBDTLR_NO_MEMORY) abort();
            for (int row = 0; row < job->rows; row++) {
                printf("%.17g\n", job->scores[row]); /* nan, if the row could not be read */
                free(job->lines[row]);
            }
            status = status ? status : job->status;
        }
    }
    return status;
}
