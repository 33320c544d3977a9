"""`train`, `load` and `Model`: the Python interface."""

import dataclasses
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self, overload

from gbdtlr.cluster import executor_for
from gbdtlr.logs.log import ReadOptions
from gbdtlr.model import file, measuring
from gbdtlr.model.model import Fitted
from gbdtlr.model.output import write_parts
from gbdtlr.report import findings
from gbdtlr.runtime.arrays import Doubles
from gbdtlr.runtime.atomic import check_output
from gbdtlr.runtime.errors import GbdtlrError

if TYPE_CHECKING:
    from gbdtlr.report.explanation import Explanation, RowExplanation
    from gbdtlr.report.report import Report


class Model(Fitted):
    """A trained model. It never changes, and is safe to share between threads.

    Wherever a method takes `data`, that is a path, a glob, a list of paths, or a table in memory (pandas,
    Polars, Arrow, a dict of columns or a list of dicts). `read` holds the options for text files:
    `encoding`, `separator`, `header`, `skip_rows` and `decimal`.
    """

    def predict(self, data: object, *, threads: int | None = None, **read: Any) -> Doubles:
        """Each row's click probability, or its amount for a regression model."""
        return measuring.predictions(
            self, measuring.open_for(self.schema, data, ReadOptions(**read)), threads
        )

    def predict_to(
        self,
        data: object,
        folder: str | os.PathLike[str],
        *,
        id: str | None = None,
        threads: int | None = None,
        client: object = None,
        **read: Any,
    ) -> int:
        """Write the predictions as a folder of parts, as a cluster must, and return the number of rows."""
        log = measuring.open_for(self.schema, data, ReadOptions(**read))
        with executor_for(threads, client) as executor:
            return write_parts(self, log, executor, os.fspath(folder), id).gaps.rows

    def evaluate(
        self,
        data: object,
        *,
        by: str | Sequence[str] = (),
        threshold: float | None = None,
        negatives_kept: float = 1.0,
        threads: int | None = None,
        client: object = None,
        **read: Any,
    ) -> dict[str, Any]:
        """The figures on labelled rows, as `gbdtlr evaluate --json` gives them."""
        log = measuring.open_for(self.schema, data, ReadOptions(**read))
        with executor_for(threads, client) as executor:
            if by:
                found = findings.of_log(self, log, executor, _names(by), threshold, negatives_kept)
                return found.evaluation.as_dict() | found.gaps.as_dict(self.schema) | found.slices()
            evaluation, gaps = measuring.evaluate(self, log, executor, threshold, negatives_kept)
        return evaluation.as_dict() | gaps.as_dict(self.schema)

    def report(
        self,
        data: object = None,
        *,
        by: str | Sequence[str] = (),
        threshold: float | None = None,
        negatives_kept: float = 1.0,
        threads: int | None = None,
        client: object = None,
        **read: Any,
    ) -> "Report":
        """A report on labelled rows, or without any, on what the model file holds. A notebook shows it."""
        from gbdtlr.report.report import Report

        if data is None:
            if by:
                raise GbdtlrError("`by` needs rows to measure: pass data.")
            return Report.of(self, None)
        log = measuring.open_for(self.schema, data, ReadOptions(**read))
        with executor_for(threads, client) as executor:
            return Report.of(
                self, findings.of_log(self, log, executor, _names(by), threshold, negatives_kept)
            )

    @overload
    def explain(self, data: object, *, row: int, **read: Any) -> "RowExplanation": ...
    @overload
    def explain(
        self, data: object = None, *, row: None = None, rules: int = ..., **read: Any
    ) -> "Explanation": ...
    def explain(
        self, data: object = None, *, row: int | None = None, rules: int = 10, **read: Any
    ) -> "Explanation | RowExplanation":
        """The columns, crosses and strongest leaves; with `data`, also each column's importance.

        With `row`, which counts from 0 as `predict`'s result does, that row's score by column instead.
        """
        from gbdtlr.report import explanation

        if data is None:
            if row is not None:
                raise GbdtlrError("`row` needs rows to pick from: pass data.")
            return explanation.explain(self, rules=rules)
        log = measuring.open_for(self.schema, data, ReadOptions(**read))
        return (
            explanation.explain_log(self, log, rules)
            if row is None
            else explanation.explain_row(self, log, row)
        )

    def update(self, data: object, *, force: bool = False, threads: int | None = None, **read: Any) -> Self:
        """A new model that has also learned from these rows. The trees stay as they are."""
        from gbdtlr.training.update import update

        log = measuring.open_for(self.schema, data, ReadOptions(**read))
        with executor_for(threads) as executor:
            return type(self)(**update(self, log, executor, force=force).model.parts)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file. A failure leaves any earlier file whole."""
        file.save(self, path)

    @property
    def validation(self) -> dict[str, Any] | None:
        """The figures that training measured on rows held back, or None if the log was too small."""
        return self.summary.validation.as_dict() if self.summary.validation else None

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()

    def __repr__(self) -> str:
        return (
            f"<gbdtlr.Model of {self.schema.label!r}: {len(self.schema.columns)} columns,"
            f" {len(self.summary.gains)} crosses, {self.head.forest.n_trees} trees, {self.summary.rows:,} rows>"
        )


def train(
    data: object,
    label: str,
    *,
    report: str | os.PathLike[str] | None = None,
    by: str | Sequence[str] = (),
    threads: int | None = None,
    client: object = None,
    **options: Any,
) -> Model:
    """Train on paths or a table. The options are those of `gbdtlr train`, as keywords.

    `report` is where to write a page on the rows held back, and `by` names columns to segment it by.
    """
    from gbdtlr.report.upfront import segment_columns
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
    if report:
        check_output(report, log.paths)
    elif by:
        raise GbdtlrError("`by` segments a report: pass `report` too, or use `Model.evaluate`.")
    segments = segment_columns(_names(by), log, chosen, None)
    with executor_for(threads, client) as executor:
        fitted, held_out = pipeline.train(log, chosen, executor)
    if report:
        from gbdtlr.report.report import Report

        Report.of(fitted, findings.of_held_out(fitted, held_out, segments)).save(report)
    return Model(**fitted.parts)


def _names(by: str | Sequence[str]) -> list[str]:
    return [by] if isinstance(by, str) else list(map(str, by))


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model file, after checking it."""
    return Model(**file.load(path).parts)
