"""`train`, and the checks and measurements that surround it."""

import dataclasses
import inspect
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from gbdtlr.api.commands import Path, names, save_report
from gbdtlr.api.model import Model
from gbdtlr.cluster import executor_for
from gbdtlr.logs.log import Log
from gbdtlr.logs.options import ReadOptions
from gbdtlr.model import file
from gbdtlr.model.findings import Findings
from gbdtlr.model.fitted import Fitted
from gbdtlr.model.measuring import evaluate
from gbdtlr.model.question import Asked, segment_counts
from gbdtlr.report import REPORT
from gbdtlr.report.held_out import not_held, of_held_out
from gbdtlr.report.titles import Titles
from gbdtlr.runtime.atomic import check_output
from gbdtlr.runtime.errors import GbdtlrError, suggestion, warn
from gbdtlr.runtime.options import split_off
from gbdtlr.training import pipeline
from gbdtlr.training.job import Job, Progress, silent
from gbdtlr.training.options import Options
from gbdtlr.training.roles import first_roles, open_training_log


class Training(NamedTuple):
    model: Fitted
    finished: float  # the performance counter, when the model was ready
    findings: Findings | None  # of the test log or, failing that, of the rows held back


def train(
    data: object,
    label: str,
    *,
    report: Path | None = None,
    by: str | Sequence[str] = (),
    threads: int | None = None,
    client: object = None,
    **options: Any,
) -> Model:
    """Train a model on a log.

    data: A path, a glob, a list of paths, or a table in memory.
    report: Where to write a page on the rows held back.
    by: Columns to segment that page by.
    threads: Threads to use. Default: all that the CPU quota allows.
    client: A Dask client, or its scheduler's address.
    """
    read, chosen = split_off(ReadOptions, options), split_off(Options, options := options | {"label": label})
    for name in options:
        raise TypeError(f"train() has no option {name!r}.{suggestion(name, _SIGNATURE.parameters)}")
    if by and not report:
        raise GbdtlrError("by= segments a report: pass report= too, or use Model.evaluate.")
    model = run(data, chosen, read, report=report, by=names(by), threads=threads, client=client).model
    warn(model.summary.notes)
    return Model(model)


def _list_options() -> inspect.Signature:
    """Show each option in `help(train)`, as in the command's help."""
    own = list(inspect.signature(train).parameters.values())[:-1]
    train.__doc__ = inspect.cleandoc(train.__doc__ or "")
    for field in (*dataclasses.fields(Options), *dataclasses.fields(ReadOptions)):
        train.__doc__ += f"\n{field.name}: {field.metadata['about']}"
        if field.name != "label":
            own.append(own[-1].replace(name=field.name, default=field.default, annotation=field.type))
    return inspect.signature(train).replace(parameters=own)


train.__signature__ = _SIGNATURE = _list_options()  # type: ignore[attr-defined]


def run(
    data: object,
    options: Options,
    read: ReadOptions,
    *,
    output: Path | None = None,
    test: object = None,
    report: Path | None = None,
    by: Sequence[str] = (),
    threshold: float | None = None,
    threads: int | None = None,
    client: object = None,
    progress: Progress = silent,
) -> Training:
    """Whatever can be refused is refused before training starts."""
    log = open_training_log(data, options, read)
    test_log = open_training_log(test, options, read, log.layout) if test else None
    taken: list[Path] = [*log.paths, *(test_log.paths if test_log else ())]
    for path, kind in ((output, file.MODEL), (report, REPORT)):
        if path:
            check_output(path, kind, taken)
            taken.append(path)
    segments = _check_measuring(log, options, test_log, by)
    asked, found = Asked(by=by, threshold=threshold, detailed=bool(report)), None
    with executor_for(threads, client) as executor:
        trained = pipeline.train(Job(log=log, options=options, executor=executor, progress=progress))
        model = trained.model
        if output:
            file.save(model, output)
        finished = time.perf_counter()
        progress("Measuring", 0, None)
        if test_log:
            found = evaluate(model, test_log, executor, asked)
        elif by or report:
            found = of_held_out(trained, segments, asked)
    save_report(model, found, Titles.of(output, test or data), report)
    return Training(model, finished, found)


def _check_measuring(
    log: Log, options: Options, test: Log | None, by: Sequence[str]
) -> dict[str, int | None]:
    """Refuse a test log that lacks a column which the model may need. Gives `by` as the measured log spells it."""
    schema = first_roles(log, options)[0].schema
    for name in filter(None, [schema.label, schema.time, *schema.required] if test else []):
        try:
            (test or log).require(name)
        except GbdtlrError as fault:
            remedy = " To train without it, pass `--ignore`." if name in schema.inputs else ""
            raise GbdtlrError(f"The test log cannot be scored. {fault.text}{remedy}") from None
    segments = segment_counts(test or log, by)
    for name in segments:
        if not test and name not in schema.inputs:
            raise GbdtlrError(not_held(name))
    return segments
