"""`train`, `load` and `Model`: the Python interface."""

import dataclasses
import os
from typing import Any, Self

from gbdtlr.cluster import executor_for
from gbdtlr.data.log import ReadOptions
from gbdtlr.model import file, logs
from gbdtlr.model.model import Fitted
from gbdtlr.runtime.arrays import Doubles


class Model(Fitted):
    """A trained model. It never changes, and is safe to share between threads.

    Wherever a method takes `data`, that is a path, a glob, a list of paths, or a table in memory (pandas,
    Polars, Arrow, a dict of columns or a list of dicts). `read` holds the options for text files:
    `encoding`, `separator`, `header`, `skip_rows` and `decimal`.
    """

    def predict(self, data: object, *, threads: int | None = None, **read: Any) -> Doubles:
        """Each row's click probability, or its amount for a regression model."""
        return logs.predictions(self, logs.open_for(self.schema, data, ReadOptions(**read)), threads)

    def evaluate(
        self,
        data: object,
        *,
        threshold: float | None = None,
        negatives_kept: float = 1.0,
        threads: int | None = None,
        client: object = None,
        **read: Any,
    ) -> dict[str, Any]:
        """The figures on labelled rows, as `gbdtlr evaluate --json` gives them."""
        log = logs.open_for(self.schema, data, ReadOptions(**read))
        with executor_for(threads, client) as executor:
            evaluation, gaps = logs.evaluate(self, log, executor, threshold, negatives_kept)
        return evaluation.as_dict() | gaps.as_dict(self.schema)

    def update(self, data: object, *, force: bool = False, threads: int | None = None, **read: Any) -> Self:
        """A new model that has also learned from these rows. The trees stay as they are."""
        from gbdtlr.training.update import update

        log = logs.open_for(self.schema, data, ReadOptions(**read))
        with executor_for(threads) as executor:
            return type(self)(**update(self, log, executor, force=force).model.parts)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file. A failure leaves any earlier file whole."""
        file.save(self, path)

    @property
    def validation(self) -> dict[str, Any] | None:
        """The figures that training measured on rows held back, or None if the log was too small."""
        return self.summary.validation.as_dict() if self.summary.validation else None

    def __repr__(self) -> str:
        return (
            f"<gbdtlr.Model of {self.schema.label!r}: {len(self.schema.columns)} columns, {len(self.summary.gains)} crosses,"
            f" {self.head.forest.n_trees} trees, {self.summary.rows:,} rows>"
        )


def train(
    data: object, label: str, *, threads: int | None = None, client: object = None, **options: Any
) -> Model:
    """Train on paths or a table. The options are those of `gbdtlr train`, as keywords."""
    from gbdtlr.training import pipeline
    from gbdtlr.training.columns import open_training_log
    from gbdtlr.training.options import Options

    read = {
        field.name: options.pop(field.name)
        for field in dataclasses.fields(ReadOptions)
        if field.name in options
    }
    chosen = Options(label=label, **options)
    log = open_training_log(data, chosen, ReadOptions(**read))
    with executor_for(threads, client) as executor:
        return Model(**pipeline.train(log, chosen, executor).model.parts)


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model file, after checking it."""
    return Model(**file.load(path).parts)
