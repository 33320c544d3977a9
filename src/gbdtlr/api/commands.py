"""What can be done with a fitted model and a log. `Model` and the command line present the results."""

import contextlib
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from gbdtlr.cluster import executor_for
from gbdtlr.logs.log import Log, open_log
from gbdtlr.logs.options import ReadOptions
from gbdtlr.model import file, measuring
from gbdtlr.model.findings import Findings as Findings
from gbdtlr.model.fitted import Fitted as Fitted
from gbdtlr.model.output import Written, scores_kind, write_parts, write_predictions, write_scores
from gbdtlr.model.question import Asked as Asked
from gbdtlr.report import REPORT
from gbdtlr.report.titles import Titles
from gbdtlr.runtime.atomic import Kind, check_output, replacing
from gbdtlr.training.job import Progress, silent

if TYPE_CHECKING:
    from gbdtlr.api.backtesting import Backtest
    from gbdtlr.training.update import Updated

Path = str | os.PathLike[str]


@dataclass(frozen=True)
class Opened:
    """A model, and a log that has its columns."""

    model: Fitted
    log: Log
    model_path: Path | None
    titles: Titles

    @classmethod
    def of(cls, model: Fitted | Path, data: object, read: ReadOptions, *, scoring: bool = False) -> "Opened":
        """When `scoring`, a row of empty cells is a row."""
        fitted, path = (model, None) if isinstance(model, Fitted) else (file.load(model), model)
        return cls(
            fitted,
            open_log(
                data,
                read,
                known=fitted.schema.header,
                optional=[fitted.schema.label],
                every_row=scoring,
                layout=fitted.schema.layout,
            ),
            path,
            Titles.of(path, data),
        )

    def _check_output(self, path: Path | None, kind: Kind) -> None:
        if path:
            check_output(path, kind, [*self.log.paths, *filter(None, [self.model_path])])

    def predict(
        self, output: Path | None, row_id: str | None, threads: int | None, client: object, *, parts: bool
    ) -> Written:
        """Write the predictions to a file, to a folder of `parts`, or else to standard output."""
        self._check_output(None if parts else output, scores_kind(self.model))
        with executor_for(threads, client) as executor:
            if output and parts:
                return write_parts(self.model, self.log, executor, os.fspath(output), row_id)
            with replacing(output) if output else contextlib.nullcontext(sys.stdout.buffer) as stream:
                written = write_predictions(
                    self.model, self.log, executor, stream, os.fspath(output or ""), row_id
                )
                stream.flush()
        return written

    def evaluate(self, asked: Asked, report: Path | None, threads: int | None, client: object) -> Findings:
        """With a report written to a file if one is named."""
        self._check_output(report, REPORT)
        with executor_for(threads, client) as executor:
            found = measuring.evaluate(
                self.model, self.log, executor, replace(asked, detailed=asked.detailed or bool(report))
            )
        save_report(self.model, found, self.titles, report)
        return found

    def backtest(
        self, every: object, group: str | None, output: Path | None, report: Path | None, threads: int | None
    ) -> "Backtest":
        from gbdtlr.api.backtesting import backtest

        self._check_output(output, scores_kind(self.model))
        self._check_output(report, REPORT)
        if output and report:
            check_output(report, REPORT, [output])
        with executor_for(threads) as executor:
            done = backtest(self.model, self.log, every, Asked(group=group, detailed=bool(report)), executor)
        if output:
            with replacing(output) as stream:
                write_scores(self.model, self.log, done.scores, stream, os.fspath(output))
        save_report(self.model, done.findings, self.titles, report)
        return done

    def update(
        self, output: Path | None, force: bool, threads: int | None, progress: Progress = silent
    ) -> "Updated":
        from gbdtlr.training.update import update

        self._check_output(output, file.MODEL)
        with executor_for(threads) as executor:
            updated = update(self.model, self.log, executor, force=force, progress=progress)
        if output:
            file.save(updated.model, output)
        return updated


def save_report(model: Fitted, findings: Findings | None, titles: Titles, path: Path | None) -> None:
    if path:
        from gbdtlr.report.report import Report

        Report.of(model, findings, titles).save(path)


def names(by: str | Sequence[str]) -> list[str]:
    return [by] if isinstance(by, str) else list(map(str, by))
