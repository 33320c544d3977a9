"""Working out whether a column holds numbers, categories or both, and in what form."""

import contextlib
import re
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from gbdtlr.columns.bag_kinds import find_bag
from gbdtlr.columns.cells import BLANK, DECIMAL, ID_LIKE, INTEGER, NO, TEXT, YES
from gbdtlr.columns.codec import Codec, Mark, is_time
from gbdtlr.columns.decimals import marks_of, read_marked
from gbdtlr.columns.spellings import MANY, SAMPLE, are_words, dressed_share, lost_digits
from gbdtlr.columns.times import DATES, DURATION, EARLIEST, GUESSED, LATEST, ORDER
from gbdtlr.logs.buffers import from_numpy, from_texts, view
from gbdtlr.logs.chunks import Batch
from gbdtlr.logs.texts import as_text, is_list
from gbdtlr.runtime.arrays import Ints
from gbdtlr.runtime.errors import GbdtlrError, quoted

_STRAY = 0.05  # the share of words that a column of numbers can hold
FRACTIONS = 0.01  # the share of fractions that a column of integers can hold
_MARKERS, _LEAST_MARKED, _LEAST_LEVELS = 5, 5, 10  # so few words, in so many cells, among so many numbers
_COUNTED_ROWS = 100  # to take rising integers for a row counter
_TIME_NAME = re.compile(r"time|date|(^|[\W_])(at|ts)$", re.IGNORECASE).search


@dataclass(frozen=True)
class Evidence:
    """What some of a column's cells show. That of separate rows adds."""

    kinds: Ints = field(default_factory=lambda: np.zeros(TEXT + 1, np.int64))  # the cells of each
    numbers: int = 0  # at least so many are distinct
    texts: tuple[str, ...] = ()  # some distinct cells that are not numbers
    widths: frozenset[int] = frozenset()  # of its numbers, if some are spelt like ids
    mark: Mark | None = None
    # Of: "categorical", "time" or "duration" for its type; "sparse"; "NA"; "empty"; "zeros" and "digits" for exact
    # ids; "unordered" unless it counts the rows; "counts" past 0 and 1; "undated" for a number that is no epoch.
    signs: frozenset[str] = frozenset()
    bag: Codec | None = None

    @classmethod
    def of(cls, batch: Batch, name: str, decimal: str | None, *, numeric: bool = True) -> "Evidence":
        """Unless it may be `numeric`, no decimal mark is sought, and text is not taken for a bag."""
        values, number = batch.typed(name), Codec(name, number=True)
        if is_list(values.type):
            return cls(signs=frozenset(["unordered"]), bag=find_bag(batch, name))
        plain = getattr(values.type, "value_type", values.type)
        if is_time(plain) or pa.types.is_duration(plain):
            return cls(signs=frozenset(["time" if is_time(plain) else DURATION, "unordered"]))
        values = values.cast(pa.string()) if values.type == pa.string_view() else values
        cells, mark, coded = number.read(values), None, pa.types.is_dictionary(values.type)
        bag = find_bag(batch, name) if numeric and (cells.kinds == TEXT).any() else None
        if (
            numeric
            and not coded
            and not (bag and bag.separator not in (",", " "))
            and (not (cells.kinds == TEXT).any() or _are_figures(as_text(values, name), decimal))
        ):
            (cells, mark), bag = read_marked(number, batch, decimal), None
        kinds, numbers = np.bincount(cells.kinds, minlength=TEXT + 1), np.unique(cells.numbers)
        numbers = numbers[~np.isnan(numbers)]

        def spelt(*wanted: int) -> pa.Array:
            rows = np.flatnonzero(np.isin(cells.kinds, wanted))
            return pc.utf8_trim_whitespace(as_text(values.take(from_numpy(rows)), name).unique())

        texts, ids = spelt(TEXT), spelt(INTEGER, ID_LIKE) if kinds[ID_LIKE] else from_texts([])
        runs = np.split(cells.numbers, np.cumsum([origin.rows for origin in batch.origins])[:-1])
        signs = blank_signs(spelt(BLANK)) | _id_signs(values, ids, name)
        shown = {
            "categorical": coded,
            "sparse": batch.origins[0].sparse,
            "unordered": any((np.diff(run.clip(-1e300, 1e300)) != 1).any() for run in runs),
            "counts": not np.isin(numbers, (0, 1)).all(),
            "undated": not _are_epochs(numbers),
        }
        signs |= {sign for sign, holds in shown.items() if holds}
        some = tuple(text[:100] for text in texts.slice(0, SAMPLE).to_pylist())
        widths = frozenset(view(pc.binary_length(ids), np.int32).tolist())
        return cls(kinds, len(numbers), some, widths, mark, frozenset(signs), bag)

    def __add__(self, other: "Evidence") -> "Evidence":
        return Evidence(
            self.kinds + other.kinds,
            max(self.numbers, other.numbers),
            tuple(dict.fromkeys(self.texts + other.texts))[:SAMPLE],
            self.widths | other.widths,
            self.mark or other.mark,
            self.signs | other.signs,
            self.bag or other.bag,
        )

    @property
    def counts_rows(self) -> bool:
        return "unordered" not in self.signs and self.kinds[INTEGER] == self.kinds.sum() >= _COUNTED_ROWS

    def codec(self, name: str, time_format: str = ORDER) -> Codec:
        """`time_format` is the log's. Spoilt numbers leave a column numeric, so that reading it names the first."""
        kinds, filled = self.kinds, self.kinds.sum() - self.kinds[BLANK]
        if "categorical" in self.signs:
            return replace(self.bag, name=name) if self.bag else self.category(name)
        if form := self._time_format(name, time_format):
            age = form != DURATION and time_format != ORDER
            return Codec(name, True, form != DURATION and not age, time_format=form, age=age, lenient=True)
        if self.bag:
            return replace(self.bag, name=name)
        if kinds[ID_LIKE] and kinds[ID_LIKE] >= kinds[DECIMAL]:
            return self.category(name)
        whole = bool(kinds[DECIMAL] <= FRACTIONS * filled)
        number = Codec(name, number=True, category=whole, decimal=self.mark)
        if filled and "counts" not in self.signs and {t.lower() for t in self.texts} <= {*YES, *NO}:
            return replace(number, boolean=True, lenient=bool(self.texts), words=bool(self.texts))
        if not kinds[TEXT]:  # a later cell of a sparse file may hold two ids
            return replace(number, lenient=whole and "sparse" in self.signs)
        dressed, few = dressed_share(list(self.texts)), len(self.texts) <= _MARKERS
        marked = (
            few and kinds[TEXT] >= _LEAST_MARKED and not dressed and not re.search(r"\d", "".join(self.texts))
        )
        if marked and (self.numbers > _LEAST_LEVELS or kinds[TEXT] <= _STRAY * filled):
            return replace(number, lenient=True, words=whole)
        rare = kinds[TEXT] <= _STRAY * filled or (kinds[DECIMAL] and self.numbers > MANY)
        stray = (kinds[TEXT] == 1 and filled >= 10) or (
            rare and len(self.texts) <= min(0.1 * self.numbers, MANY)
        )
        spoilt = stray or (dressed > 0.5 and (1 - dressed) * kinds[TEXT] <= _STRAY * filled)
        return number if spoilt else self.category(name)

    def category(self, name: str) -> Codec:
        numeric = not self.kinds[TEXT] and not self.kinds[DECIMAL]
        padded = numeric and "zeros" in self.signs and len(self.widths) == 1
        exact = (
            "digits" if "digits" in self.signs else "zeros" if "zeros" in self.signs and not padded else None
        )
        na = bool(self.texts) and {"NA", "empty"} <= self.signs
        words = are_words(list(self.texts))
        return Codec(name, category=True, words=words, padded=padded, na=na, exact=exact if numeric else None)  # type: ignore[arg-type]

    def _time_format(self, name: str, own: str) -> str | None:
        if typed := self.signs & {"time", DURATION}:
            return DURATION if DURATION in typed else "iso"
        if not self.texts:
            return (
                own
                if own == "epoch" and self.numbers and "undated" not in self.signs and _TIME_NAME(name)
                else None
            )
        if self.numbers or not all(
            re.search(r"\d{4}|\d:\d|\d day", text) for text in self.texts[:20] if text[:1].isdigit()
        ):
            return None
        texts, forms = from_texts(self.texts), [DURATION, *[own] * (own in DATES[1:] or "%" in own)]
        with contextlib.suppress(GbdtlrError):  # dates that read both ways stay text
            forms.append(infer_time_format(texts, name))
        read = (form for form in forms if np.isfinite(_seconds(texts, form)).mean() >= 1 - _STRAY)
        return next(read, None)


def blank_signs(texts: pa.Array) -> set[str]:
    """Which of two ways to be missing some distinct texts show."""
    return {"NA" if text else "empty" for text in texts.to_pylist() if text in ("NA", "", None)}


def _id_signs(values: pa.Array, ids: pa.Array, name: str) -> set[str]:
    if not len(ids) or pa.types.is_floating(values.type) or lost_digits(values, name):
        return set()
    patterns = {"zeros": r"^0\d+$", "digits": r"^-?[1-9]\d{16,}$"}
    return {sign for sign, pattern in patterns.items() if pc.match_substring_regex(ids, pattern).true_count}


def _are_epochs(rising: np.ndarray) -> bool:
    return not len(rising) or any(
        EARLIEST <= rising[0] / unit <= rising[-1] / unit <= LATEST for unit in (1, 1e3)
    )


def _seconds(texts: pa.Array, form: str) -> np.ndarray:
    return Codec("", number=True, time_format=form).read(texts).numbers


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

    if len(numbers) >= len(words):
        # Under a format of dates, each number is read in the first of the guessed formats that fits it.
        guessed, enough = _seconds(numbers, "iso"), min(0.9 * len(numbers), max(1, len(numbers) - 1))
        sizes = np.floor(np.log10(np.abs(_seconds(numbers, ORDER)).clip(1))) + 1
        for form in GUESSED:
            fits = (_seconds(numbers, form) == guessed) & ((sizes == len(form)) | (form == "epoch"))
            if np.count_nonzero(fits & (guessed >= EARLIEST) & (guessed <= LATEST)) >= enough:
                return form
        return ORDER
    day_first, month_first = (_seconds(words, form) for form in DATES[1:])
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
