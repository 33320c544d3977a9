"""Numbers written with decimal commas or thousands separators, rewritten as plain ones.

A column counts as such numbers only if every value with a digit in it is one, so lists of ids
("12,7,33"), addresses and dates stay as they are.
"""

import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdtlr.data.arrays import text_view
from gbdtlr.runtime.errors import GbdtlrError, quoted

_SPACES = " '\u2019\u00a0\u202f\u2009"
_GROUPS = {".": f"[,{_SPACES}]", ",": f"[.{_SPACES}]"}
_NUMBER = {
    mark: rf"[+-]?(?:(?:[0-9]*|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+)(?:[{mark}][0-9]+)?"
    rf"|[1-9][0-9]?(?:{group}[0-9]{{2}})+{group}[0-9]{{3}}[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    for mark, group in _GROUPS.items()
}
_MISFIT = {mark: re.compile(rf"^(?!{number}$).*[0-9]", re.MULTILINE) for mark, number in _NUMBER.items()}
_ADDRESS = re.compile(r"(?:[0-9]{1,3}(?:\.[0-9]{1,3}){3}|\n)+")
_MARKED = re.compile(rf"[0-9][,{_SPACES}][0-9]|\.[0-9]+\.")


def _joined(values: Iterable[str]) -> str:
    return "\n".join(value.strip().replace("\n", "/") for value in values)


def _marks(text: str) -> str:
    """The decimal marks under which each line is a number or has no digit."""
    return "" if _ADDRESS.fullmatch(text) else "".join(m for m in _MISFIT if not _MISFIT[m].search(text))


def survey(columns: Sequence[Sequence[str]], separator: str) -> tuple[str | None, set[int]]:
    """From a file's first rows: the decimal mark if they prove it, and the columns that are not numbers."""
    marks = [_marks(_joined(column)) for column in columns]
    proven = {mark for mark in marks if len(mark) == 1}
    # "1,5" may be a pair of ids, except where semicolons show a locale that writes decimal commas.
    if proven == {","} and separator == ";":
        decimal = ","
    else:
        decimal = "." if proven == {"."} else None
    return decimal, {position for position, mark in enumerate(marks) if not mark}


def plain_numbers(
    column: pa.Array,
    name: str,
    decimal: str | None,
    stated: bool,
    separator: str,
    where: Callable[[int], str],
) -> pa.Array:
    """The column, rewritten if it holds marked numbers. `stated` says that the user named the mark."""
    data = text_view(column)[1]
    # Commas, spaces, apostrophes and (as signed bytes) all that is not ASCII sort before the hyphen.
    marked = data.view(np.int8).min(initial=127) < ord("-")
    points = decimal != "." and (
        decimal == "," or separator == ";" or _MARKED.search(data[:2048].tobytes().decode("latin-1"))
    )
    if not (marked or (points and (data == ord(".")).any())):
        return column
    if not _marks(_joined(column[:32].to_pylist())):
        return column
    text = _joined(pc.unique(column).to_pylist())
    marks = _marks(text)
    if not marks or (stated and decimal not in tuple(marks)):
        return column
    if decimal is None or decimal not in marks:
        # Unless a comma or a second point says otherwise, a point is a decimal point.
        doubt = re.search(
            r"^.*(?:[0-9]*,[0-9]|\.[0-9]+\.).*" if separator != ";" else r"^.*[.,][0-9].*", text, re.MULTILINE
        )
        both = re.search(r"\.[0-9]{3},", text)
        if marks == "," and decimal is None and (both or separator == ";"):
            decimal = ","
        elif marks == "." or not doubt:
            decimal = "."
        else:
            row = [value.strip() for value in column.to_pylist()].index(doubt.group())
            raise GbdtlrError(
                f"{where(row)}, column {quoted(name)}: {quoted(doubt.group())} can be read in two ways."
                " Pass --decimal , if this file writes one and a half as 1,5 or --decimal . if as 1.5."
            )
    if decimal == "." and not _MARKED.search(text):
        return column
    trimmed = pc.utf8_trim_whitespace(column)
    plain = pc.replace_substring(pc.replace_substring_regex(trimmed, _GROUPS[decimal], ""), ",", ".")
    return pc.if_else(pc.match_substring_regex(trimmed, f"^{_NUMBER[decimal]}$"), plain, column)
