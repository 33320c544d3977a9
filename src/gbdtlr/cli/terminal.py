"""Results for a terminal. Users' text is printed as text: no markup, no control characters."""

import contextlib
import json
import sys
import textwrap
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from gbdtlr.report import tables
from gbdtlr.runtime.errors import printable, with_flags

if TYPE_CHECKING:
    from gbdtlr.api.commands import Findings, Fitted
    from gbdtlr.evaluation.metrics import Evaluation, Figures
    from gbdtlr.training.job import Progress

_MOST_NAMED = 5


def note(text: str) -> None:
    print(printable(text), file=sys.stderr)


def notes(texts: Iterable[str]) -> list[str]:
    """Print notes that may name options, and give them as they were printed."""
    for text in (spelt := list(map(with_flags, texts))):
        note(text)
    return spelt


def saved(*paths: str | None) -> None:
    """Name the files that were written, leaving out each None."""
    if written := list(filter(None, paths)):
        print(f"\nSaved {printable(' and '.join(written))}.")


def say(text: str) -> None:
    """Print a paragraph, wrapped as the tables are."""
    print(textwrap.fill(printable(text), tables.width(), break_long_words=False, break_on_hyphens=False))


def show_json(result: Any) -> None:
    print(json.dumps(result, indent=2))


def show_figures(models: "dict[str, Figures]", *, clicks: bool) -> None:
    from gbdtlr.report import results

    print(results.figures(models, clicks).text())


def show_evaluation(evaluation: "Evaluation") -> None:
    from gbdtlr.report import results

    say(f"Measured on {evaluation.rows:,} rows: {evaluation.method}.")
    models = dict(reversed(evaluation.models.items()))
    show_figures(models, clicks=evaluation.confusion is not None)
    if evaluation.groups:
        print(f"\n{results.ranks(evaluation, models).text().strip(chr(10))}")


def show_legend(model: "Fitted", evaluation: "Evaluation") -> None:
    from gbdtlr.report import results

    ideals = (
        "NE is ideally 0, and about 1 for the average. Calibration, predicted over actual, is ideally 1. "
    )
    say(ideals * bool(evaluation.confusion) + results.legend(model, evaluation))


def show_confusion(findings: "Findings") -> None:
    from gbdtlr.report import results

    if found := findings.evaluation.confusion:
        print(f"\nConfusion matrix at a threshold of {tables.cell(found.threshold, 'rate')}:")
        print(results.confusion(found, findings.outcome).text())
        print(
            f"Precision {found.precision:.4f}, recall {found.recall:.4f}, F1 {found.f1:.4f},"
            f" accuracy {found.accuracy:.4f}."
        )


def show_segments(findings: "Findings") -> None:
    from gbdtlr.report import results

    for name, breakdown in findings.by.items():
        print(f"\n{results.segments(name, breakdown, findings).text()}")


def note_gaps(gaps: dict[str, dict[str, int]], rows: int) -> None:
    for kind, counts in gaps.items():
        worst = sorted(counts, key=lambda name: -counts[name])
        if worst:
            shares = ", ".join(
                f"{name} {counts[name]:,} ({counts[name] / rows:.1%})" for name in worst[:_MOST_NAMED]
            )
            more = f", and {len(worst) - _MOST_NAMED} more columns" if len(worst) > _MOST_NAMED else ""
            note(f"{kind.capitalize()} values: {shares}{more}.")


@contextlib.contextmanager
def progress() -> "Iterator[Progress]":
    """A progress line on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield lambda stage, done, total: None
        return
    from rich.console import Console
    from rich.status import Status

    with Status("Starting", console=Console(stderr=True)) as status:
        yield lambda stage, done, total: status.update(
            stage + (f" {done:,}" if done else "") + (f" of {total:,}" if done and total else "")
        )
