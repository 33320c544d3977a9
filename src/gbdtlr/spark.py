"""Scoring a Spark DataFrame, in Arrow batches."""

from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from gbdtlr.api.commands import Opened
from gbdtlr.api.model import Model
from gbdtlr.columns.reading import Reading
from gbdtlr.logs.nested import parents
from gbdtlr.logs.options import ReadOptions
from gbdtlr.logs.request import fold
from gbdtlr.runtime.errors import GbdtlrError, quoted

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def predict(model: Model, frame: "DataFrame", output: str = "prediction") -> "DataFrame":
    """The DataFrame with one more column, `output`, that holds `model.predict`'s result for each row.

    Nothing runs until an action does.
    """
    from pyspark.sql.types import DoubleType, StructField, StructType

    names = frame.columns
    if output.casefold() in map(str.casefold, names):
        raise GbdtlrError(
            f"The DataFrame already has a column {quoted(output)}. Name another with `--output`."
        )
    # `mapInArrow` looks each column up by name, and so fails on one that has a dot or a twin.
    numbered = frame.toDF(*(f"c{at}" for at in range(len(names))))
    sent, inputs = _with_plain_forms(numbered, _inputs(model, names))
    shared = _shared(model, frame.sparkSession)

    def scored(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in (batch for batch in batches if batch.num_rows):
            table = {names[at]: batch.column(name) for at, name in inputs.items()}
            scores = shared.value.predict(table, threads=1)  # Spark runs a task on each core
            yield batch.select(range(len(names))).append_column("score", pa.array(scores))

    schema = StructType([*numbered.schema, StructField("score", DoubleType())])
    return sent.mapInArrow(scored, schema).toDF(*names, output)


def _shared(model: Model, session: Any) -> Any:
    """Each executor fetches a broadcast once. Spark Connect has none, so there the model goes with the function."""
    if hasattr(session, "sparkContext"):
        return session.sparkContext.broadcast(model)
    return SimpleNamespace(value=model)


def _with_plain_forms(frame: "DataFrame", read: list[int]) -> tuple["DataFrame", dict[int, str]]:
    """In Arrow, an ML vector or a variant is a record of Spark's own, so it is sent again as a list or as text.

    Also gives the name under which to find each column that is `read`.
    """
    from pyspark.ml.functions import vector_to_array
    from pyspark.sql.functions import when

    forms: dict[str, Callable[[Any], Any]] = {
        "vector": lambda column: when(column.isNotNull(), vector_to_array(column)),  # which refuses a null
        "variant": lambda column: column.cast("string"),
    }
    inputs, plain, kinds = {}, [], frame.dtypes
    for at in read:
        name, kind = kinds[at]
        inputs[at] = f"plain_{name}" if kind in forms else name
        if kind in forms:
            plain.append(forms[kind](frame[name]).alias(inputs[at]))
    return frame.select("*", *plain), inputs


def _inputs(model: Model, names: list[str]) -> list[int]:
    """Which columns the model reads, whole or for their fields. A missing one is an error now, not in a task."""
    schema = model._fitted.schema
    read = {fold(name) for own in schema.inputs for name in (own, *parents(own))}
    checked = [name for name in names if fold(name) in read or names.count(name) == 1]
    blank = pa.table([pa.nulls(1)] * len(checked), checked)
    Reading.of(Opened.of(model._fitted, blank, ReadOptions(), scoring=True).log, schema, labelled=False)
    return [at for at, name in enumerate(names) if fold(name) in read]
