"""Reading labels and weights."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdtlr.columns.cells import as_text, read_column
from gbdtlr.columns.schema import Schema
from gbdtlr.logs.buffers import view
from gbdtlr.logs.chunks import Batch
from gbdtlr.logs.request import MISSING
from gbdtlr.runtime.arrays import Doubles, Flags, Ints
from gbdtlr.runtime.errors import GbdtlrError, quoted

_USUAL = dict.fromkeys(["true", "yes", "y", "t"], "1") | dict.fromkeys(["false", "no", "n", "f"], "0")
_LARGEST = 1e30  # squares and sums of these stay finite


def spelling(value: object) -> str:
    """A label in the form in which it is compared: `Yes`, `true` and `1.0` are all `1`."""
    text = re.sub(r"^\+?(-?\d+)(\.0+)?$", r"\1", str(value).strip().lower())
    return _USUAL.get(text, text)


def negative_class(column: pa.Array, name: str, positive: str) -> str | None:
    """The commonest label other than the positive one."""
    values, codes = _classes(column, name)
    counts: Counter[str] = Counter()
    for value, count in zip(values, np.bincount(codes).tolist(), strict=True):
        counts[value] += count
    return next(
        (value for value, _ in counts.most_common() if value != positive and value not in MISSING), None
    )


def read_labels(batch: Batch, column: pa.Array, schema: Schema) -> Doubles:
    """1 for a click and 0 for none, or the regression target."""
    name = schema.label
    if schema.task == "regression":
        labels = read_column(column, name, key=False, number=True).numbers
        refuse(batch, column, name, ~(np.abs(labels) < _LARGEST), "A label must be a finite number.")
        return labels
    values, codes = _classes(column, name)
    if schema.positive is None:
        other = Counter(dict(zip(values, np.bincount(codes).tolist(), strict=True)))
        classes = {"1", "-1" if other["-1"] > other["0"] else "0"}
        remedy = (
            "Labels are 0/1, -1/1, yes/no or true/false. For another pair, name the click with --positive;"
            " for amounts, pass --task regression."
        )
    else:
        # The first rows of a log that is sorted by label may not have shown the other class.
        negative = schema.negative or negative_class(column, name, schema.positive)
        classes = {schema.positive, negative or schema.positive}
        remedy = (
            f"There can be only two labels: the click (--positive) is {quoted(schema.positive)}, and the other"
            f" is {quoted(negative)}."
        )
    bad = np.array([value not in classes for value in values], bool)[codes]
    if bad.any() and values[codes[bad.argmax()]] in MISSING:
        remedy = "Every row needs a label."
    refuse(batch, column, name, bad, remedy)
    return np.array([value == (schema.positive or "1") for value in values], float)[codes]


def read_weights(batch: Batch, column: pa.Array, name: str) -> Doubles:
    weights = read_column(column, name, key=False, number=True).numbers
    refuse(batch, column, name, ~((weights >= 0) & (weights < _LARGEST)), "A weight is a number, 0 or more.")
    weights[weights < 1 / _LARGEST] = 0  # their squares would vanish, and leave 0 / 0
    return weights


def refuse(batch: Batch, column: pa.Array, name: str, bad: Flags, remedy: str) -> None:
    """Raise for the first bad row, if there is one."""
    if bad.any():
        row = int(bad.argmax())
        value = column[row].as_py()
        found = "is empty" if value is None or not str(value).strip() else f"holds {quoted(value)}"
        raise GbdtlrError(f"{batch.where(row)}: column {quoted(name)} {found}. {remedy}")


def _classes(column: pa.Array, name: str) -> tuple[list[str], Ints]:
    coded = pc.dictionary_encode(as_text(column, name), null_encoding="encode")
    return list(map(spelling, coded.dictionary.to_pylist())), view(coded.indices, np.int32).astype(np.int64)
