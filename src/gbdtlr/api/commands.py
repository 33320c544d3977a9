"""What can be done with a fitted model and a log. `Model` and the command line present the results."""

import contextlib
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from gbdtlr.cluster import executor_for
from gbdtlr.evaluation.metrics import Evaluation
from gbdtlr.logs.log import Log, open_log
from gbdtlr.logs.options import ReadOptions
from gbdtlr.model import file, measuring
from gbdtlr.model.fitted import Fitted
from gbdtlr.model.output import Written, scores_kind, write_parts, write_predictions, write_scores
from gbdtlr.report import REPORT
from gbdtlr.runtime.atomic import Kind, check_output, replacing
from gbdtlr.runtime.executor import Executor
from gbdtlr.training.job import Progress, silent

if TYPE_CHECKING:
    from gbdtlr.api.backtesting import Backtest
    from gbdtlr.report.findings import Findings
    from gbdtlr.training.update import Updated

Path = str | os.PathLike[str]


class Measurement(NamedTuple):
    evaluation: Evaluation
    gaps: dict[str, dict[str, int]]
    findings: "Findings | None"  # if segments or a report were asked for

    def as_dict(self) -> dict[str, Any]:
        return self.evaluation.as_dict() | self.gaps | (self.findings.slices() if self.findings else {})


@dataclass(frozen=True)
class Opened:
    """A model, and a log that has its columns."""

    model: Fitted
    log: Log
    model_path: Path | None = None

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

    def evaluate(
        self,
        executor: Executor,
        by: Sequence[str] = (),
        threshold: float | None = None,
        negatives_kept: float = 1.0,
        *,
        detailed: bool = False,
    ) -> Measurement:
        model, found = self.model, None
        if by or detailed:
            from gbdtlr.report.findings import of_log

            found = of_log(model, self.log, executor, by, threshold, negatives_kept)
            evaluation, gaps = found.evaluation, found.gaps
        else:
            evaluation, gaps = measuring.evaluate(model, self.log, executor, threshold, negatives_kept)
        return Measurement(evaluation, gaps.as_dict(model.schema), found)

    def measure(self, report: Path | None, threads: int | None, client: object, **asked: Any) -> Measurement:
        """`evaluate`, with a report written to a file if one is named."""
        self._check_output(report, REPORT)
        asked.setdefault("detailed", bool(report))
        with executor_for(threads, client) as executor:
            measured = self.evaluate(executor, **asked)
        save_report(self.model, measured.findings, report)
        return measured

    def backtest(
        self, every: object, output: Path | None, report: Path | None, threads: int | None
    ) -> "Backtest":
        from gbdtlr.api.backtesting import backtest

        self._check_output(output, scores_kind(self.model))
        self._check_output(report, REPORT)
        if output and report:
            check_output(report, REPORT, [output])
        with executor_for(threads) as executor:
            done = backtest(self.model, self.log, every, executor)
        if output:
            with replacing(output) as stream:
                write_scores(self.model, self.log, done.scores, stream, os.fspath(output))
        save_report(self.model, done.findings, report)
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


def save_report(model: Fitted, findings: "Findings | None", path: Path | None) -> None:
    if path:
        from gbdtlr.report.report import Report

        Report.of(model, findings).save(path)


def names(by: str | Sequence[str]) -> list[str]:
    return [by] if isinstance(by, str) else list(map(str, by))
