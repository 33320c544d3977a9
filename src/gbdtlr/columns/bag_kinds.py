"""Telling from some of a column's cells whether it holds lists, text or vectors."""

import re
from collections import Counter

import numpy as np
import pyarrow.compute as pc
from msgspec.structs import replace

from gbdtlr.columns.codec import Bag, Codec
from gbdtlr.columns.items import MAX_DIMENSIONS, Unfit, item_texts, read_items
from gbdtlr.columns.spellings import SAMPLE, are_words, dressed_share
from gbdtlr.logs.buffers import byte_size, from_numpy, from_texts
from gbdtlr.logs.chunks import Batch
from gbdtlr.logs.request import MISSING
from gbdtlr.logs.texts import as_text, is_list
from gbdtlr.runtime.errors import GbdtlrError, quoted

_CELLS, _BYTES = 2000, 1 << 19  # the most that are looked at
_SEPARATORS = "|\x02;,^ "  # from the least likely to stand inside an item; the second is Hive's
_SIGNS = r"[|\x02;,^ \[{:]|[^\x00-\x{dff}]"  # a column that has none of these is of plain values
_PARTED = 0.02  # the share of a list's distinct cells that have its separator, at least
_REUSE = 1.5  # cells that each distinct item or word is in, on average, if cells are made up of them
_LEAST_LISTS, _LEAST_TEXTS, _LEAST_PHRASES = 4, 30, 200  # distinct cells; fewer are well served as a category
_WORDY, _PHRASED = 2.5, 1.5  # words in a cell: enough by themselves, and enough if they recur
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_COMPONENT = re.compile(rf"{_NUMBER}|(?i:nan|null|none)").fullmatch
_FRACTION = re.compile(r"\.\d*[1-9]|e-|-(?!1\b)[1-9]").search  # which no list of ids has, even if padded
_WEIGHTED = re.compile(rf".+:{_NUMBER}").fullmatch
_INDEXED = re.compile(rf"(?:\d++(?::{_NUMBER})?(?:\||$))++").fullmatch
_WORD = re.compile(
    r"[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff]{1,2}|[^\W_\u0e00-\u109f\u3040-\u9fff]+"
).findall
_PROSE = re.compile(r"\S\s+\S|[^\x00-\u0dff]{2}").search


def find_bag(batch: Batch, name: str, asked: Bag | None = None) -> Codec | None:
    """The column's codec, if it is a bag or is `asked` to be one."""
    column = batch.table[name]
    if is_list(column.type):  # spelling many long vectors would take a while
        column = column.drop_null()[: _CELLS // (1 + byte_size(column) // max(len(column), 1) // 256)]
    texts = pc.utf8_trim_whitespace(as_text(column, name).drop_null().unique())
    if not asked and not pc.match_substring_regex(texts, _SIGNS).true_count:
        return None
    step = max(len(texts) // _CELLS, texts.nbytes // _BYTES) + 1
    cells = texts.take(from_numpy(np.arange(0, len(texts), step))).to_pylist()
    cells = [cell for cell in cells if cell.lower() not in MISSING]
    bracketed = bool(cells) and _share([cell[0] + cell[-1] in ("[]", "{}") for cell in cells]) > 0.9
    if asked in (None, "vector") and (size := _dimensions(cells, name, bracketed, bool(asked))):
        return Codec(name, bag="vector", size=size)
    if batch.origins[0].sparse and not asked:
        parted = _share(["|" in cell or ":" in cell for cell in cells]) > _PARTED
        return _list(name, cells, "|", weighted=True) if parted else None
    if asked != "text" and (separator := _separator(cells, bracketed, bool(asked))):
        indexed = bool(asked) and all(map(_INDEXED, cells))  # as a sparse matrix's entries are spelt
        return _list(name, cells, separator, weighted=indexed or batch.origins[0].sparse)
    return Codec(name, category=True, words=True, bag="text") if asked or _are_texts(cells) else None


def _share(flags: list[bool]) -> float:
    return sum(flags) / max(len(flags), 1)


def _dimensions(cells: list[str], name: str, bracketed: bool, asked: bool) -> int:
    """The length of the column's vectors, or 0 if they are none. Whole numbers are ids, unless all are 0 or 1."""
    vectors = [parts for cell in cells[:SAMPLE] if (parts := re.findall(r"""[^\s,;|\[\]{}"']+""", cell))]
    size, count = Counter(map(len, vectors)).most_common(1)[0] if vectors else (0, 0)
    numbers = [number for vector in vectors for number in vector[:100]]
    numeric = _share([bool(_COMPONENT(number)) for number in numbers]) > 0.99
    if asked and not (size and numeric):
        raise GbdtlrError(f"`--vector` names {quoted(name)}, whose first rows are not lists of numbers.")
    real = any(map(_FRACTION, numbers)) or (
        size > 2 and {number.removesuffix(".0") for number in numbers} == {"0", "1"}
    )
    if not asked and not (numeric and real and size > 1 and count > 0.9 * len(vectors)):
        return 0
    amounts = dressed_share(cells[:SAMPLE]) > 0.5 or (
        size == 2 and not all("." in number for number in numbers)
    )
    if amounts and not (asked or bracketed):  # as 1.234,5 and 1,234,567.8 are
        return 0
    if size > MAX_DIMENSIONS:
        raise GbdtlrError(
            f"Column {quoted(name)} holds vectors of {size:,} numbers; the limit is {MAX_DIMENSIONS:,}."
        )
    return size


def _separator(cells: list[str], bracketed: bool, asked: bool) -> str | None:
    if bracketed:  # NumPy writes no commas
        spaced = not any("," in cell for cell in cells) and any(re.search(r"\d\s+\d", cell) for cell in cells)
        return " " if spaced else "|"
    present = [mark for mark in _SEPARATORS if _share([mark in cell for cell in cells]) > _PARTED]
    if asked:
        return next(iter(present), "|")
    parted = [cell for cell in cells if any(mark in cell for mark in present)]
    if len(cells) < _LEAST_LISTS or not parted or dressed_share(parted[:SAMPLE]) > 0.5:
        return None
    return next((mark for mark in present if _are_lists(cells, mark)), None)


def _are_lists(cells: list[str], mark: str) -> bool:
    """Prose has commas and spaces too, but its parts are long, or seldom come again."""
    items = [item for cell in cells for item in map(str.strip, cell.split(mark)) if item]
    words = sum(len(_WORD(item)) if _PROSE(item) else 1 for item in items) / max(len(items), 1)
    ids = _share([bool(re.fullmatch(r"[\w.:=-]*\d[\w.:=-]*", item)) for item in items]) > 0.9
    if mark == " ":  # dates and times are the likeliest ids to have a space and be no list
        return ids and len(items) > 2.1 * len(cells)
    reused = len(items) > _REUSE * len(set(items)) and len(set(items)) != 2 * len(cells)
    return words <= _WORDY and (ids or reused or (mark in "|\x02" and words < _PHRASED))


def _list(name: str, cells: list[str], separator: str, *, weighted: bool = False) -> Codec:
    codec, column = Codec(name, category=True, bag="list", separator=separator), from_texts(cells)
    try:
        first = np.unique(read_items(codec, column).items, return_index=True)[1]
    except Unfit:  # reading will name the row
        return codec
    items = item_texts(codec, column, np.sort(first)[:SAMPLE].tolist())
    weights = {item.rpartition(":")[2] for item in items}
    weighted |= _share([bool(_WEIGHTED(item)) for item in items]) > 0.9 and any(map(_FRACTION, weights))
    names = {item.rpartition(":")[0] or item for item in items} if weighted else items
    return replace(codec, weighted=weighted, words=are_words(sorted(names)))


def _are_texts(cells: list[str]) -> bool:
    """A short label, such as New York, is not. Two characters of a script without spaces count as a word."""
    if len(cells) < _LEAST_TEXTS or _share([bool(_PROSE(cell)) for cell in cells]) < 0.3:
        return False
    words = [word for cell in cells for word in _WORD(cell.lower())]
    if _share([word.isdigit() for word in words]) > 0.45:  # dates, addresses and amounts
        return False
    reused = len(cells) >= _LEAST_PHRASES and len(words) > _REUSE * len(set(words))
    return len(words) >= (_PHRASED if reused else _WORDY) * len(cells)
