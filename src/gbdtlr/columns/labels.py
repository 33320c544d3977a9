"""Reading a column of clicks, however it spells them."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdtlr.columns.cells import NO, YES
from gbdtlr.columns.schema import Schema
from gbdtlr.logs.buffers import view
from gbdtlr.logs.chunks import Batch
from gbdtlr.logs.request import MISSING
from gbdtlr.logs.texts import as_text
from gbdtlr.runtime.arrays import Doubles, Ints
from gbdtlr.runtime.errors import quoted

_USUAL = dict.fromkeys(YES, "1") | dict.fromkeys(NO, "0")


def spelling(value: object) -> str:
    """A label in the form in which it is compared: `Yes`, `true` and `1.0` are all `1`."""
    text = re.sub(r"^\+?(-?\d+)([.,]0+)?$", r"\1", str(value).strip().lower())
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


def read_clicks(batch: Batch, schema: Schema) -> Doubles:
    """1 for a click and 0 for none."""
    name, column = schema.label, batch.table[schema.label]
    values, codes = _classes(column, name)
    if schema.positive is None:
        other = Counter(dict(zip(values, np.bincount(codes).tolist(), strict=True)))
        classes = {"1", "-1" if other["-1"] > other["0"] else "0"}
        remedy = (
            "Labels are 0/1, -1/1, yes/no or true/false. For another pair, name the click with `--positive`;"
            " for counts of clicks, pass `--trials`; for amounts, pass `--task regression`."
        )
    else:
        # The first rows of a log that is sorted by label may not have shown the other class.
        negative = schema.negative or negative_class(column, name, schema.positive)
        classes = {schema.positive, negative or schema.positive}
        remedy = (
            f"There can be only two labels: the click (`--positive`) is {quoted(schema.positive)}, and the other"
            f" is {quoted(negative)}."
        )
    bad = np.array([value not in classes for value in values], bool)[codes]
    if bad.any() and values[codes[bad.argmax()]] in MISSING:
        remedy = "Every row needs a label."
    batch.refuse(name, bad, remedy)
    return np.array([value == (schema.positive or "1") for value in values], float)[codes]


def _classes(column: pa.Array, name: str) -> tuple[list[str], Ints]:
    coded = pc.dictionary_encode(as_text(column, name), null_encoding="encode")
    return list(map(spelling, coded.dictionary.to_pylist())), view(coded.indices, np.int32).astype(np.int64)
