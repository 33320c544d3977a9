"""What `gbdtlr_predict` returns. Callers hold these numbers, so they can never change."""

OK, BAD_ARGUMENT, NO_MEMORY, BAD_UTF8, TOO_LONG, BAD_CELL = range(6)

# For the header, in the same order.
MEANINGS = {
    "OK": "every row was scored",
    "BAD_ARGUMENT": "rows is negative, or cells or out is NULL; out is untouched",
    "NO_MEMORY": "there was no memory to work in; out is untouched",
    "BAD_UTF8": "a cell is not UTF-8",
    "TOO_LONG": "a row is over 1 MiB, or has 64 marks or symbols in a run that cannot be composed",
    "BAD_CELL": "a cell does not fit its column, as text among numbers does not",
}
