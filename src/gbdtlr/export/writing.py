"""The export: build a library, try it beside the model, and write it with its header and test rows."""

import json
import mmap
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gbdtlr.columns.dicts import Speller
from gbdtlr.export import calling
from gbdtlr.export.building import MARK, build, target
from gbdtlr.export.samples import sample_rows
from gbdtlr.export.status import MEANINGS
from gbdtlr.logs.buffers import from_texts
from gbdtlr.logs.formulas import escaped
from gbdtlr.model import file
from gbdtlr.model.fitted import Fitted
from gbdtlr.runtime.atomic import Kind, check_output, replacing, starts_like
from gbdtlr.runtime.errors import GbdtlrError, printable, quoted

_TOLERANCE = 1e-9
_SCORE = "gbdtlr_score"
_FROZEN = "This live model is exported frozen: the library scores as `predict` does, and learns nothing."
# It holds none of the user's text. The columns' names come from the library.
_HEADER = """\
/* {mark} It runs on Linux, on the CPU {cpu} or a later one.{frozen} */
#ifndef GBDTLR_H
#define GBDTLR_H
#ifdef __cplusplus
extern "C" {{
#endif

/* A row that cannot be read gets NaN, and the first such row gives the code. The others are scored. */
enum {{
{codes}
}};

/* The number of cells in a row, and each one's name in UTF-8. Past them the name is NULL. */
int gbdtlr_columns(void);
const char *gbdtlr_column(int index);
/* cells: rows x columns, row by row, UTF-8; NULL is missing. Returns 0, or an error's code. Thread-safe. */
int gbdtlr_predict(const char *const *cells, int rows, double *out);

#ifdef __cplusplus
}}
#endif
#endif
"""


def _holding(name: str, start: bytes, mark: str) -> Kind:
    """The kind of file that starts so, and has the mark somewhere."""

    def holds(path: Path) -> bool:
        with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return data[: len(start)] == start and data.find(mark.encode()) >= 0

    return Kind(name, holds)


_KINDS = {
    "libgbdtlr.so": _holding("an exported library", b"\x7fELF", MARK),
    "gbdtlr.h": starts_like("an exported header", rb"/\* " + MARK.encode()),
    "test_rows.tsv": _holding("an export's test rows", b"", f"\t{_SCORE}\n"),
}


class Exported(NamedTuple):
    library: Path
    header: Path
    test_rows: Path
    columns: list[str]  # in the order that the library takes them
    cpu: str
    notes: list[str]


def export(
    model: Fitted | str | os.PathLike[str], folder: str | os.PathLike[str], *, cpu: str | None = None
) -> Exported:
    """Write a model, or a model file, as a library. `cpu` is native or one of LLVM's names; None is portable."""
    processor, paths = target(cpu), [Path(folder, name) for name in _KINDS]
    _check_folder(Path(folder))
    fitted = model if isinstance(model, Fitted) else file.load(model)
    columns, rows = fitted.schema.inputs, sample_rows(fitted)
    given = [dict(zip(columns, row, strict=True)) for row in rows]
    scored = fitted.score(Speller(fitted.schema).read(given, None, "Test row {}".format))
    scores = scored.predictions[:, 0]
    with tempfile.TemporaryDirectory(prefix="gbdtlr-") as scratch:
        library = build(fitted, processor, Path(scratch))
        notes = [_FROZEN] * bool(fitted.live) + _try(library, rows, scores, processor.name)
        Path(folder).mkdir(exist_ok=True)
        # All are written before any takes its place. A process that has the old library open keeps it.
        library_to, header_to, rows_to = map(replacing, paths, _KINDS.values())
        with rows_to as table, header_to as header, library_to as code, library.open("rb") as built:
            shutil.copyfileobj(built, code)
            header.write(_header(processor.name, live=bool(fitted.live)).encode())
            table.write(_table(columns, rows, scores.tolist()).encode())
            for stream in (header, table):
                stream.flush()
    return Exported(paths[0], paths[1], paths[2], columns, processor.name, notes)


def _check_folder(folder: Path) -> None:
    if folder.is_dir():
        for name, kind in _KINDS.items():
            check_output(folder / name, kind)
    elif os.path.lexists(folder):
        raise GbdtlrError(f"The output {quoted(folder, 300)} exists, and is not a folder.")
    else:
        check_output(folder)


def _try(library: Path, rows: list[list[str]], scores: np.ndarray, cpu: str) -> list[str]:
    """In another process, since this machine may lack the CPU's instructions. Gives any notes."""
    command = [sys.executable, "-I", calling.__file__, str(library)]
    done = subprocess.run(command, input=json.dumps(rows), capture_output=True, text=True)
    if done.returncode == -signal.SIGILL:
        return [
            f"This machine cannot run code for {cpu}. Try the library on its test rows where it will run."
        ]
    if done.returncode:
        why = done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode}"
        raise GbdtlrError(f"The library could not be tried, so nothing was written: {printable(why)}")
    status, found = json.loads(done.stdout)
    if status or not np.allclose(found, scores, _TOLERANCE, _TOLERANCE):
        raise GbdtlrError("The library does not give the model's scores, so nothing was written.")
    return []


def _header(cpu: str, *, live: bool) -> str:
    codes = (
        f"    GBDTLR_{name} = {code}, /* {text} */" for code, (name, text) in enumerate(MEANINGS.items())
    )
    return _HEADER.format(mark=MARK, cpu=cpu, frozen=f"\n   {_FROZEN}" * live, codes="\n".join(codes))


def _table(columns: list[str], rows: list[list[str]], scores: list[float]) -> str:
    """No cell holds a tab or a line's end, so a caller needs no parser."""
    names = escaped(from_texts(list(map(printable, columns))))[0].to_pylist()
    lines = [[*names, _SCORE], *([*row, repr(score)] for row, score in zip(rows, scores, strict=True))]
    return "".join("\t".join(line) + "\n" for line in lines)
