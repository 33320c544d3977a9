"""Telling from some texts what they are: words or ids, numbers in another dress, or ids that were rounded."""

import re
import unicodedata

import numpy as np
import pyarrow as pa

from gbdtlr.logs.buffers import floats
from gbdtlr.logs.texts import as_text

SAMPLE = 200  # cells
MANY = 20  # distinct numbers; fewer may well be levels, such as 3G and 4G
_FEW_LABELS = 32
_ROUNDED = re.compile(r"\s*-?\d\.\d{1,16}[Ee]\+(1[1-9]|20)\s*")  # how a spreadsheet or pandas saves a long id
# A word's letters, each put as a or A: word, WORD, Word, WiFi, iPhone or iOS.
_SHAPE = re.compile(r"a+|A+|a?(?:Aa{2,})+A*|AaAa|Aa|a+A{2,}").fullmatch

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


def are_words(distinct: list[str]) -> bool:
    """Whether values that differ only in case would be one value. Ids that do are two."""
    share = np.mean(list(map(_is_wordy, distinct))) if distinct else 0
    clash = len({text.lower() for text in distinct}) < len(distinct)
    if clash and np.median(list(map(len, distinct))) < 3:
        return False
    return bool(share >= 0.8 or (share > 0 and len(distinct) <= _FEW_LABELS and not clash))


def _is_wordy(text: str) -> bool:
    words = re.findall(r"[^\W\d_]+", text[:100])
    if not words or (re.search(r"\d", text) and not re.search(r"\s", text)):
        return False
    return all(_SHAPE("".join("A" if letter.isupper() else "a" for letter in word)) for word in words)


def dressed_share(words: list[str]) -> float:
    """The share that are numbers in another dress ($12.5, 12%, (43), 12 kg) or a spreadsheet's errors."""
    texts = [unicodedata.normalize("NFKC", word).strip() for word in words if len(word) < 40]
    measures = [found for found in map(_WITH_UNIT.fullmatch, texts) if found]
    one_unit = len({found[1] for found in measures}) == 1 and len({found[0] for found in measures}) > MANY
    return max(sum(bool(_DRESSED.fullmatch(text)) for text in texts), len(measures) * one_unit) / len(words)


def lost_digits(values: pa.Array, name: str) -> bool:
    """Whether the column holds long ids that have been rounded, by a spreadsheet or through floats."""
    if pa.types.is_floating(values.type):
        sizes = np.abs(floats(values[:SAMPLE]))
        return bool(2 * np.sum((sizes > 2**53) & (sizes < 2e19)) > np.sum(sizes >= 0))
    if pa.types.is_temporal(values.type):
        return False
    texts = list(filter(None, as_text(values[:SAMPLE], name).to_pylist()))
    return 2 * sum(bool(_ROUNDED.fullmatch(text)) for text in texts) > len(texts)
