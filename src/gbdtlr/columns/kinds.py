"""Working out from a column's first rows whether it holds numbers, categories or both, and in what form."""

import re
import unicodedata

import numpy as np
import pyarrow as pa

from gbdtlr.columns.cells import BLANK, DECIMAL, ID_LIKE, TEXT
from gbdtlr.columns.codec import Codec, is_time
from gbdtlr.columns.decimals import marks_of, read_marked
from gbdtlr.columns.times import DATES, EARLIEST, GUESSED, LATEST, ORDER
from gbdtlr.logs.buffers import from_numpy
from gbdtlr.logs.chunks import Batch
from gbdtlr.logs.texts import as_text
from gbdtlr.runtime.errors import GbdtlrError, quoted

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


def infer_codec(head: Batch, name: str, decimal: str | None = None) -> Codec:
    """Spoilt numbers leave a column numeric, so that reading it reports the first with its line."""
    values, category, number = head.table[name], Codec(name, category=True), Codec(name, number=True)
    if pa.types.is_dictionary(values.type):  # the frame's owner has called it categorical
        return category
    cells, mark = number.read(values), None
    if not (cells.kinds == TEXT).any() or _are_figures(as_text(values, name), decimal):
        cells, mark = read_marked(number, head, decimal)
    _, numbers, kinds = cells
    counts = np.bincount(kinds, minlength=TEXT + 1)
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
    return Codec(name, number=True, category=not counts[DECIMAL], decimal=mark)


def _are_figures(texts: pa.Array, decimal: str | None) -> bool:
    """The first few clear a column of words quickly."""
    return all(marks_of(part.drop_null().unique().to_pylist(), decimal) for part in (texts[:64], texts))


def infer_time_format(values: pa.Array, name: str) -> str:
    """A few misfits are left for reading to report."""
    if is_time(getattr(values.type, "value_type", values.type)):
        return "iso"
    texts = as_text(values, name).unique()
    kinds = Codec(name, number=True).read(texts).kinds
    numbers, words = (texts.take(from_numpy(np.flatnonzero(part))) for part in (kinds % TEXT, kinds == TEXT))
    if not len(numbers) and not len(words):
        raise GbdtlrError(f"The time column {quoted(name)} is empty.")

    def seconds(texts: pa.Array, form: str) -> np.ndarray:
        return Codec(name, number=True, time_format=form).read(texts).numbers

    if len(numbers) >= len(words):
        # Under a format of dates, each number is read in the first of the guessed formats that fits it.
        guessed, enough = seconds(numbers, "iso"), min(0.9 * len(numbers), max(1, len(numbers) - 1))
        sizes = np.floor(np.log10(np.abs(seconds(numbers, ORDER)).clip(1))) + 1
        for form in GUESSED:
            fits = (seconds(numbers, form) == guessed) & ((sizes == len(form)) | (form == "epoch"))
            if np.count_nonzero(fits & (guessed >= EARLIEST) & (guessed <= LATEST)) >= enough:
                return form
        return ORDER
    day_first, month_first = (seconds(words, form) for form in DATES[1:])
    day_faults, month_faults = np.isnan(day_first).sum(), np.isnan(month_first).sum()
    if min(day_faults, month_faults) == len(words):
        raise GbdtlrError(
            f"The time column {quoted(name)} holds {quoted(words[0])}, which is not a known form of date."
            " Pass `--time-format` with a strptime pattern, such as '%d/%m/%Y %H:%M'."
        )
    differ = np.nan_to_num(day_first) != np.nan_to_num(month_first)
    if differ.any() and day_faults == month_faults:
        raise GbdtlrError(
            f"The time column {quoted(name)} holds dates such as {quoted(words[differ.argmax()])}, which can be"
            " read in two ways. Pass `--time-format day-first` or `--time-format month-first`."
        )
    return "iso" if not differ.any() else "day-first" if day_faults < month_faults else "month-first"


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
        numbers = np.abs(Codec(name, number=True).read(head).numbers)
        return bool(np.mean((numbers > 2**53) & (numbers < 2e19)) > 0.5)
    rounded = sum(bool(_ROUNDED.fullmatch(text or "")) for text in as_text(head, name).to_pylist())
    return 2 * rounded > len(head)
