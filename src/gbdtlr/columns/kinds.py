"""Working out from a column's first rows whether it holds numbers, categories or both."""

import re
import unicodedata

import numpy as np
import pyarrow as pa

from gbdtlr.columns.cells import BLANK, DECIMAL, ID_LIKE, TEXT, as_text, read_column
from gbdtlr.columns.schema import Column
from gbdtlr.logs.buffers import from_numpy

_ROUNDED = re.compile(r"\s*-?\d\.\d{1,14}E\+(1[1-9]|20)\s*")  # how a spreadsheet saves a long id
_SAMPLE = 200  # cells
_STRAY = 0.05  # the share of words that a column of numbers can hold
_MANY = 20  # distinct numbers; fewer may well be levels, such as 3G and 4G

_SIGN = "[-+\u2212\u2013]?"
_GROUPED = r"[1-9]\d?(?:[,' ]\d{3})+|[1-9]\d{0,2}(?:(?:[,' ]\d{3})+\.\d+|(?:[.' ]\d{3})+,\d+)"
_AMOUNT = r"(?:\d[\d,.' ]*|\.\d+)"
_MONEY = r"(?:[A-Z]{0,2}[$¢-¥\u20a0-\u20bf元円]|USD|EUR|GBP|CHF|CNY|RMB|JPY|INR)"
_DRESSED = re.compile(
    rf"{_SIGN}(?:\d+(?:\.\d+)?|{_GROUPED}|{_MONEY} ?{_SIGN}{_AMOUNT}|{_AMOUNT} ?(?:{_MONEY}|[%‰]))"
    rf"|\({_MONEY}?{_AMOUNT}%?\)|{_AMOUNT}-|'-?{_AMOUNT}"
    r"|#(?:DIV/0!|VALUE!|REF!|NUM!|NULL!|NAME\?|#+)"
)
_WITH_UNIT = re.compile(rf"{_SIGN}{_AMOUNT} ?([^\d\s.,]{{1,10}})")


def infer_column(values: pa.Array, name: str) -> Column:
    """Spoilt numbers leave a column numeric, so that reading it reports the first with its line."""
    category = Column(name, number=False, category=True)
    numbers, kinds = read_column(values, name, key=False, number=True)[1:]
    counts = np.bincount(kinds, minlength=TEXT + 1)
    if pa.types.is_dictionary(values.type):  # the frame's owner has called it categorical
        return category
    if counts[ID_LIKE] and counts[ID_LIKE] >= counts[DECIMAL]:
        return category
    if counts[TEXT]:
        filled, rows = len(kinds) - counts[BLANK], np.flatnonzero(kinds == TEXT)
        words = as_text(values, name).take(from_numpy(rows[:: len(rows) // _SAMPLE + 1])).to_pylist()
        distinct = len(np.unique(numbers))
        rare = counts[TEXT] <= _STRAY * filled or (counts[DECIMAL] and distinct > _MANY)
        stray = (counts[TEXT] == 1 and filled >= 10) or (rare and len(set(words)) <= 0.1 * distinct)
        dressed = _dressed_share(words)
        if not stray and not (dressed > 0.5 and (1 - dressed) * counts[TEXT] <= _STRAY * filled):
            return category
    return Column(name, number=True, category=not counts[DECIMAL])


def _dressed_share(words: list[str]) -> float:
    """The share that are numbers in another dress ($12.5, 12%, (43), 12 kg) or a spreadsheet's errors."""
    texts = [unicodedata.normalize("NFKC", word).strip() for word in words if len(word) < 40]
    measures = [found for found in map(_WITH_UNIT.fullmatch, texts) if found]
    one_unit = len({found[1] for found in measures}) == 1 and len({found[0] for found in measures}) > _MANY
    return max(sum(bool(_DRESSED.fullmatch(text)) for text in texts), len(measures) * one_unit) / len(words)


def lost_digits(values: pa.Array, name: str) -> bool:
    """Whether the column holds long ids that have been rounded, by a spreadsheet or through floats."""
    head = values[:_SAMPLE]
    if pa.types.is_floating(values.type):
        numbers = np.abs(read_column(head, name, key=False, number=True).numbers)
        return bool(np.mean((numbers > 2**53) & (numbers < 2e19)) > 0.5)
    rounded = sum(bool(_ROUNDED.fullmatch(text or "")) for text in as_text(head, name).to_pylist())
    return 2 * rounded > len(head)
