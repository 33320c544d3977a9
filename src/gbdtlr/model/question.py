"""What is asked of an evaluation, and reading the columns that it names beside the model's own."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gbdtlr.columns.cells import ID_LIKE, MISSING_KEY
from gbdtlr.columns.codec import Codec
from gbdtlr.columns.decimals import read_marked
from gbdtlr.columns.reading import Reading
from gbdtlr.columns.schema import Schema
from gbdtlr.evaluation.groups import group_keys
from gbdtlr.evaluation.segments import MOST_SEGMENTS, Marks
from gbdtlr.evaluation.yardstick import FROZEN, MODELS, Yardstick
from gbdtlr.logs.buffers import from_numpy
from gbdtlr.logs.chunks import Batch
from gbdtlr.logs.log import Log
from gbdtlr.logs.texts import as_text
from gbdtlr.model.fitted import Fitted
from gbdtlr.runtime.arrays import Doubles, Ints, Keys
from gbdtlr.runtime.errors import GbdtlrError, quoted
from gbdtlr.runtime.losses import LARGEST_LOGIT
from gbdtlr.runtime.wording import BLANK, abridged, is_code

_LARGEST = 1e30  # as for a label


@dataclass(frozen=True, kw_only=True)
class Asked:
    """As the user gave it."""

    by: Sequence[str] = ()  # each is COL or COL:N
    group: str | None = None  # None for the model's own, and "" for none
    baseline: str | None = None
    threshold: float | None = None
    negatives_kept: float = 1.0
    detailed: bool = False  # whether to gather what a report shows


@dataclass(frozen=True)
class Question:
    """What was asked, in the names that a batch has."""

    schema: Schema
    yardstick: Yardstick
    by: dict[str, int | None] = field(default_factory=dict)  # the number of segments, if given
    group: str | None = None
    baseline: str | None = None
    negatives_kept: float = 1.0
    detailed: bool = False
    timed: bool = False  # whether to give figures over time

    @classmethod
    def of(cls, model: Fitted, log: Log, asked: Asked) -> tuple["Question", Reading]:
        """The reading fetches the columns that were named too, whether or not the model uses them."""
        schema, reading = model.schema, labelled_reading(model, log)
        names = dict(reading.names)

        def fetched(name: str) -> str:
            theirs = log.require(str(name))
            own = next((own for own in names if names[own] == theirs), theirs)
            names[own] = theirs
            return own

        group = asked.group
        if group is None and schema.group and log.find(schema.group):
            group = schema.group
        yardstick, baseline = yardstick_at(model, asked.threshold), asked.baseline
        if baseline is not None:
            baseline = fetched(baseline)
            shown = f"{baseline} (logged)" if baseline in (*MODELS, FROZEN) else baseline
            yardstick = dataclasses.replace(yardstick, models=(*MODELS[:-1], shown, MODELS[-1]))
        question = cls(
            schema,
            yardstick,
            {fetched(name): count for name, count in segment_counts(log, asked.by).items()},
            None if group is None or group == "" else fetched(group),
            baseline,
            asked.negatives_kept,
            asked.detailed,
            bool(asked.detailed or asked.by) and schema.time in names,
        )
        return question, dataclasses.replace(reading, names=names)

    def notes(self) -> list[str]:
        if self.baseline not in self.schema.inputs:
            return []
        return [
            f"The model takes {quoted(self.baseline)} as an input, so its gain is what it adds to that score, and it"
            f" cannot replace the model that made it. For a rival, train with `--ignore {quoted(self.baseline)}`."
        ]

    def groups(self, batch: Batch) -> Keys:
        if not self.group:
            return no_groups(batch.rows)
        return known_groups(self._category(self.group).read(batch.table[self.group]).keys)

    def baselines(self, batch: Batch, decimal: str | None) -> Doubles:
        assert self.baseline is not None
        codec = Codec(self.baseline, number=True, decimal=self.schema.decimal)
        scores = read_marked(codec, batch, decimal)[0].numbers
        if not self.yardstick.clicks:
            batch.refuse(
                self.baseline, ~(np.abs(scores) < _LARGEST), "`--baseline` needs an amount in every row."
            )
            return scores
        remedy = "`--baseline` needs a probability, from 0 to 1, in every row."
        batch.refuse(self.baseline, ~((scores >= 0) & (scores <= 1)), remedy)
        return scores.clip(least := np.exp(-LARGEST_LOGIT), 1 - least)  # as our own are

    def marks(self, name: str, batch: Batch, decimal: str | None) -> Marks:
        column, keys = batch.table[name], self._category(name).read(batch.table[name]).keys

        def texts(chosen: Ints) -> list[str | None]:
            spelt = as_text(column.take(from_numpy(chosen)), name).to_pylist()
            return [
                BLANK if key == MISSING_KEY else abridged(text)
                for text, key in zip(spelt, keys[chosen], strict=True)
            ]

        own = next((codec for codec in self.schema.columns if codec.name == name), None)
        if own:
            return Marks(
                keys, read_marked(own, batch, decimal)[0].numbers if is_quantity(own) else None, texts
            )
        if is_code(name) or name in (self.schema.time, self.schema.id, self.schema.group):
            return Marks(keys, None, texts)
        cells = Codec(name, number=True, decimal="," if "," in (decimal, self.schema.decimal) else None).read(
            column
        )
        return Marks(keys, None if (cells.kinds >= ID_LIKE).any() else cells.numbers, texts)

    def _category(self, name: str) -> Codec:
        """Values that the model takes for one, as it may `Paris` and `paris`, are one here too."""
        own = (
            c for c in self.schema.categories if c.name == name and not (c.number or c.bag or c.time_format)
        )
        return next(own, Codec(name, category=True))


def is_quantity(codec: Codec) -> bool:
    """Whether ranges of a column's numbers mean anything to a reader."""
    return codec.number and not (codec.time_format or (codec.category and is_code(codec.name)))


def known_groups(keys: Keys) -> Keys:
    return group_keys(keys, keys != MISSING_KEY)


def no_groups(rows: int) -> Keys:
    return np.zeros(rows, np.uint64)


def segment_counts(log: Log, by: Sequence[str]) -> dict[str, int | None]:
    """Each column as the log spells it. A column's own name may end as `price:5` does."""
    found = dict[str, int | None]()
    for given in by:
        name, _, count = given.rpartition(":")
        if log.find(given) or not (name and count.strip().isdecimal()):
            found[log.require(given)] = None
        elif len(count) < 10 and 1 <= int(count) <= MOST_SEGMENTS:
            found[log.require(name)] = int(count)
        else:
            raise GbdtlrError(f"`--by` takes from 1 to {MOST_SEGMENTS:,} segments, not {quoted(count)}.")
    return found


def labelled_reading(model: Fitted, log: Log) -> Reading:
    schema = model.schema
    return Reading.of(log, schema, labelled=True, optional=[schema.weight, schema.trials, schema.time])


def yardstick_at(model: Fitted, threshold: float | None) -> Yardstick:
    if threshold is not None and not 0 <= threshold <= 1:
        raise GbdtlrError(f"`--threshold` is a probability from 0 to 1, not {threshold}.")
    return model.objective.yardstick(threshold)
