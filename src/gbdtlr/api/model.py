"""`Model` and `load`."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, overload

from gbdtlr.api.commands import Opened, Path, names
from gbdtlr.logs.options import ReadOptions
from gbdtlr.model import file, measuring
from gbdtlr.model.fitted import Fitted
from gbdtlr.model.question import Asked
from gbdtlr.report.titles import Titles
from gbdtlr.runtime.arrays import Doubles
from gbdtlr.runtime.errors import GbdtlrError, warn

if TYPE_CHECKING:
    from gbdtlr.export import Exported
    from gbdtlr.live.session import Session
    from gbdtlr.report.explanation import Explanation, RowExplanation
    from gbdtlr.report.report import Report


class Model:
    """A trained model. It never changes, and is safe to share between threads.

    Wherever a method takes `data`, that is a path, a glob, a list of paths, or a table in memory (pandas,
    Polars, Arrow, a dict of columns or a list of dicts). `read` holds the options for text files:
    `encoding`, `separator`, `header`, `skip_rows` and `decimal`.
    """

    def __init__(self, fitted: Fitted, path: Path | None = None) -> None:
        self._fitted, self._path = fitted, path

    def predict(self, data: object, *, threads: int | None = None, **read: Any) -> Doubles:
        """Each row's click probability, or its amount for a regression model."""
        scores, unseen = measuring.predictions(
            self._fitted, self._open(data, read, scoring=True).log, threads
        )
        warn(measuring.unseen_notes(self._fitted, unseen, len(scores)))
        return scores

    def predict_one(self, row: Mapping[str, Any]) -> float:
        """The prediction for one row, given as a dict of raw values."""
        return self._fitted.dicts.one(row)

    def predict_to(
        self,
        data: object,
        folder: Path,
        *,
        id: str | None = None,
        threads: int | None = None,
        client: object = None,
        **read: Any,
    ) -> int:
        """Write the predictions as a folder of parts, as a cluster must, and return the number of rows."""
        return self._open(data, read, scoring=True).predict(folder, id, threads, client, parts=True).gaps.rows

    def evaluate(
        self,
        data: object,
        *,
        by: str | Sequence[str] = (),
        group: str | None = None,
        baseline: str | None = None,
        threshold: float | None = None,
        negatives_kept: float = 1.0,
        threads: int | None = None,
        client: object = None,
        **read: Any,
    ) -> dict[str, Any]:
        """The figures on labelled rows, as `gbdtlr evaluate --json` gives them.

        by: Columns to segment by. `"price:5"` asks for five segments.
        group: The column that marks the rows to be ranked together. Default: the model's own; "" for none.
        baseline: A column of another model's predictions, to compare with.
        """
        asked = Asked(
            by=names(by), group=group, baseline=baseline, threshold=threshold, negatives_kept=negatives_kept
        )
        found = self._open(data, read).evaluate(asked, None, threads, client)
        warn(found.notes)
        return found.as_dict()

    def report(
        self,
        data: object = None,
        *,
        by: str | Sequence[str] = (),
        group: str | None = None,
        baseline: str | None = None,
        threshold: float | None = None,
        negatives_kept: float = 1.0,
        threads: int | None = None,
        client: object = None,
        **read: Any,
    ) -> "Report":
        """A report on labelled rows, or without any, on what the model file holds. A notebook shows it."""
        from gbdtlr.report.report import Report

        if data is None:
            if by or group or baseline:
                raise GbdtlrError("by=, group= and baseline= need rows to measure: pass data.")
            return Report.of(self._fitted, None, Titles.of(self._path, None))
        asked = Asked(
            by=names(by),
            group=group,
            baseline=baseline,
            threshold=threshold,
            negatives_kept=negatives_kept,
            detailed=True,
        )
        opened = self._open(data, read)
        return Report.of(self._fitted, opened.evaluate(asked, None, threads, client), opened.titles)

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
        from gbdtlr.report.explanation import explain_log, explain_row

        if data is None:
            if row is not None:
                raise GbdtlrError("`--row` needs a log to pick from.")
            return explain_log(self._fitted, None, rules)
        log = self._open(data, read, scoring=True).log
        return explain_log(self._fitted, log, rules) if row is None else explain_row(self._fitted, log, row)

    def update(
        self, data: object, *, force: bool = False, threads: int | None = None, **read: Any
    ) -> "Model":
        """A new model that has also learned from these rows. The trees stay as they are."""
        updated = self._open(data, read).update(None, force, threads)
        warn(updated.notes)
        return Model(updated.model)

    def live(self) -> "Live":
        """A loop that starts from this model, which was trained with `live=`, and learns from what it shows."""
        from gbdtlr.live.session import Session

        return Live(Session(self._fitted))

    def backtest(
        self,
        data: object,
        *,
        every: object = None,
        group: str | None = None,
        output: Path | None = None,
        report: Path | None = None,
        threads: int | None = None,
        **read: Any,
    ) -> dict[str, Any]:
        """Replay labelled rows as production would have met them.

        The result is that of `gbdtlr backtest --json`, with `scores` in the log's order.
        """
        done = self._open(data, read).backtest(every, group, output, report, threads)
        warn(done.findings.notes)
        return done.as_dict() | {"scores": done.scores}

    def save(self, path: Path) -> None:
        """Write the model to one file. A failure leaves any earlier file whole."""
        file.save(self._fitted, path)

    def export(self, folder: Path, *, cpu: str | None = None) -> "Exported":
        """Write a shared library that scores without Python, its header and test rows.

        cpu: `"native"`, or LLVM's name for one. Default: any of this machine's family.
        """
        from gbdtlr.export import export

        done = export(self._fitted, folder, cpu=cpu)
        warn(done.notes)
        return done

    @property
    def roles(self) -> dict[str, str]:
        """What each column of the training log was taken for, and each derived one."""
        return self._fitted.roles

    @property
    def validation(self) -> dict[str, Any] | None:
        """The figures on the rows that training held back, or on the latest update; None if those were too few."""
        found = self._fitted.summary.validation
        live = self._fitted.live and self._fitted.live.validation
        return found.as_dict() | ({"live": live.as_dict()} if live else {}) if found else None

    def _open(self, data: object, read: dict[str, Any], *, scoring: bool = False) -> Opened:
        opened = Opened.of(self._fitted, data, ReadOptions(**read), scoring=scoring)
        return dataclasses.replace(opened, titles=Titles.of(self._path, data))

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()

    def __repr__(self) -> str:
        model = self._fitted
        return (
            f"<gbdtlr.Model of {model.schema.label!r}: {len(model.schema.inputs)} columns,"
            f" {len(model.plan.crosses)} crosses, {model.head.forest.n_trees} trees, {model.summary.rows:,} rows>"
        )


class Live:
    """A live model at work. Time moves on with the rows' own time column. It is safe to share between threads."""

    def __init__(self, session: "Session") -> None:
        self._session = session

    def predict_one(self, row: Mapping[str, Any], id: object = None) -> float:
        """Score a row. With an `id` it counts as shown, and is learned once the model's delay has passed."""
        return self._session.predict_one(row, id)

    def click(self, id: object, amount: float = 1.0) -> bool:
        """Report an impression's click or, for a regression, its amount. False if it is unknown or has closed."""
        return self._session.click(id, amount)

    def snapshot(self) -> Model:
        """The model as it stands, open impressions included. Its `live()` carries on from here."""
        return Model(self._session.snapshot())


def contributions(model: Model, data: object) -> dict[str, Doubles]:
    """Each input's part in the scores of a log's first rows."""
    from gbdtlr.report.contributions import Attribution
    from gbdtlr.report.explanation import first_rows

    attribution = Attribution(model._fitted)
    parts = attribution.of(first_rows(model._fitted, model._open(data, {}, scoring=True).log))
    return dict(zip(attribution.columns, parts.T, strict=True))


def load(path: Path) -> Model:
    """Read a model file, after checking it."""
    return Model(file.load(path), path)
