"""Calling a library from Python, to try it. It imports only the standard library.

As a script it takes the library's path, reads rows as JSON, and prints the status and the scores.
"""

import ctypes
import json
import os
import sys
from collections.abc import Sequence


class Library:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._code = ctypes.CDLL(os.fspath(path))
        self._code.gbdtlr_column.restype = ctypes.c_char_p
        self.columns = [self._code.gbdtlr_column(at).decode() for at in range(self._code.gbdtlr_columns())]

    def predict(self, rows: Sequence[Sequence[str | bytes | None]]) -> tuple[int, list[float]]:
        cells = [cell.encode() if isinstance(cell, str) else cell for row in rows for cell in row]
        strings = (ctypes.c_char_p * (len(rows) * len(self.columns)))(*cells)
        out = (ctypes.c_double * len(rows))()
        return self._code.gbdtlr_predict(strings, len(rows), out), list(out)


if __name__ == "__main__":
    json.dump(Library(sys.argv[1]).predict(json.load(sys.stdin)), sys.stdout)
