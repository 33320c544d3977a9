"""Numbers written with decimal commas or thousands separators, rewritten as plain ones.

A column counts as such numbers only if all its figures fit one convention, so lists of ids ("12,7,33"),
addresses and dates stay as they are.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdtlr.logs.buffers import text_view
from gbdtlr.logs.request import MISSING
from gbdtlr.runtime.errors import GbdtlrError, quoted

_SPACES = " '\u2019\u00a0\u202f\u2009"
_MINUS = "\u2212"
_SIGN = f"[-+{_MINUS}]?"
_GROUP = {".": f"[,{_SPACES}]", ",": f"[.{_SPACES}]"}  # by decimal mark
_NUMBER = {
    mark: rf"{_SIGN}(?:(?:[0-9]*|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+)(?:[{mark}][0-9]+)?"
    rf"|[1-9][0-9]?(?:{group}[0-9]{{2}})+{group}[0-9]{{3}}[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"  # lakhs
    for mark, group in _GROUP.items()
}
_FITS = {mark: re.compile(number).fullmatch for mark, number in _NUMBER.items()}
_FIGURE = re.compile(rf"{_SIGN}[0-9.,{_SPACES}]*[0-9](?:[eE][+-]?[0-9]+)?").fullmatch
_ADDRESS = re.compile(r"[0-9]+(?:\.[0-9]+){3}").fullmatch
_ID_LIST = re.compile(r"[0-9]{3}(?:[, ][0-9]{3})*").fullmatch
_TWO_POINTS = re.compile(rb"\.[0-9]{3}\.").search
_NOT_PLAIN = rf"[0-9][,{_SPACES}][0-9]|\.[0-9]+\.|{_MINUS}"


def _marks(values: Iterable[str]) -> set[str]:
    """The decimal marks under which the values are numbers, a few stray words aside."""
    present = [text for text in map(str.strip, values) if text.lower() not in MISSING]
    figures = list(filter(_FIGURE, present))
    if len(figures) < 0.8 * len(present):
        return set()
    # Addresses and lists of three-digit ids can pass for thousands, but true amounts vary in length.
    if max(map(len, figures), default=0) > 7 and (all(map(_ADDRESS, figures)) or all(map(_ID_LIST, figures))):
        return set()
    return {mark for mark, fits in _FITS.items() if all(map(fits, figures))}


@dataclass(frozen=True)
class Decimals:
    """How one file writes its numbers."""

    mark: str | None  # the decimal mark, if it is known
    stated: bool  # whether the user named it
    semicolons: bool  # the separator of locales that write decimal commas

    @classmethod
    def survey(
        cls, columns: Sequence[Sequence[str]], stated: str | None, separator: str
    ) -> tuple["Decimals", list[int]]:
        """What a file's first rows show, and the positions of the columns that are not numbers."""
        marks = [_marks(set(column)) for column in columns]
        proven = {mark for found in marks if len(found) == 1 for mark in found}
        # Without semicolons, "1,5" proves nothing: it may be a pair of ids.
        mark = proven.pop() if proven == {"."} or (proven == {","} and separator == ";") else None
        texts = [position for position, found in enumerate(marks) if not found]
        return cls(stated or mark, stated is not None, separator == ";"), texts

    def plain(self, column: pa.Array, name: str, where: Callable[[int], str]) -> pa.Array:
        """The column, rewritten if it holds numbers that are not plain."""
        points_may_group = self.mark == "," or (self.mark is None and self.semicolons)
        if not _may_be_marked(column, points_may_group) or not _marks(column[:64].to_pylist()):
            return column
        odd = pc.match_substring_regex(column, _NOT_PLAIN + (r"|[0-9]\.[0-9]" if points_may_group else ""))
        if not odd.true_count or not (marks := _marks(pc.unique(column).to_pylist())):
            return column
        mark = self.mark if self.mark in marks else None
        if mark is None and self.stated:
            return column
        if mark is None:
            mark = self._only_reading(column, marks, name, where)
        trimmed = pc.utf8_trim_whitespace(column)
        plain = pc.replace_substring(pc.replace_substring_regex(trimmed, _GROUP[mark], ""), ",", ".")
        plain = pc.replace_substring(plain, _MINUS, "-")
        return pc.if_else(pc.match_substring_regex(trimmed, f"^{_NUMBER[mark]}$"), plain, column)

    def _only_reading(self, column: pa.Array, marks: set[str], name: str, where: Callable[[int], str]) -> str:
        """The decimal mark that the column itself proves, or an error that asks for it."""
        doubtful = pc.match_substring_regex(column, "[0-9][.,][0-9]")
        if marks == {"."} or not doubtful.true_count:
            return "."
        grouped = pc.match_substring_regex(column, f"[0-9]{_GROUP[',']}[0-9]{{3}},").true_count
        if marks == {","} and self.mark is None and (grouped or self.semicolons):
            return ","
        row = doubtful.to_pylist().index(True)
        raise GbdtlrError(
            f"{where(row)}, column {quoted(name)}: {quoted(column[row].as_py())} can be read in two ways."
            " Pass --decimal , if this file writes one and a half as 1,5 or --decimal . if it writes 1.5."
        )


def _may_be_marked(column: pa.Array, points_may_group: bool) -> bool:
    """A test of the raw bytes that clears a plain column in about the time that it takes to read them."""
    data = text_view(column)[1].view(np.int8)
    # Commas, spaces, apostrophes and (as signed bytes) all that is not ASCII sort before the hyphen.
    if data.min(initial=127) < ord("-") and ((data < ord("+")) | (data == ord(","))).any():
        return True
    if points_may_group:
        return bool((data == ord(".")).any())
    # In the raw bytes, two points may also belong to neighbouring cells.
    return bool(_TWO_POINTS(data[:4096].tobytes()) and _TWO_POINTS(str(column[:64].to_pylist()).encode()))
