// Prints the microseconds a row that scoring takes: timer ROWS_A_CALL < rows.tsv
// Each stretch of rows counts at its best of five passes, which leaves out other processes' turns.
#include <algorithm>
#include <chrono>
#include <iostream>
#include <numeric>
#include <sstream>
#include <string>
#include <vector>

#ifdef CATBOOST
#include "catboost.cpp"
#else
#include "gbdtlr.h"
#endif

const size_t STRETCH = 200;  // a multiple of ROWS_A_CALL

int main(int, char **arguments) {
    std::vector<std::vector<std::string>> rows;
    std::string line, cell;
    for (std::getline(std::cin, line); std::getline(std::cin, line);) {
        rows.emplace_back();
        for (std::istringstream cells(line + '\t'); std::getline(cells, cell, '\t');) rows.back().push_back(cell);
    }
    std::vector<const char *> cells;
    for (auto &row : rows)
        for (auto &text : row) cells.push_back(text.c_str());
    std::vector<double> scores(rows.size());
    size_t step = std::stoul(arguments[1]);
    std::vector<double> best(rows.size() / STRETCH, 1e300);
    for (int pass = 0; pass < 5; pass++) {
        for (size_t stretch = 0; stretch < best.size(); stretch++) {
            auto start = std::chrono::steady_clock::now();
            for (size_t at = stretch * STRETCH; at < (stretch + 1) * STRETCH; at += step) {
#ifdef CATBOOST
                scores[at] = ApplyCatboostModel({}, rows[at]);
#else
                if (gbdtlr_predict(&cells[at * rows[0].size()], step, &scores[at])) return 1;
#endif
            }
            std::chrono::duration<double, std::micro> taken = std::chrono::steady_clock::now() - start;
            best[stretch] = std::min(best[stretch], taken.count());
        }
    }
    std::cout << std::accumulate(best.begin(), best.end(), 0.0) / (best.size() * STRETCH) << '\n';
}
