"""Results for a terminal. Users' text is printed as text: no markup, no control characters."""

import contextlib
import json
import sys
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from gbdtlr.report import tables
from gbdtlr.runtime.errors import printable

if TYPE_CHECKING:
    from gbdtlr.evaluation.metrics import Evaluation, Figures
    from gbdtlr.report.findings import Findings
    from gbdtlr.training.job import Progress

_MOST_NAMED = 5


def note(text: str) -> None:
    print(printable(text), file=sys.stderr)


def say(text: str) -> None:
    """Print a paragraph, wrapped as the tables are."""
    print(textwrap.fill(printable(text), tables.width(), break_long_words=False, break_on_hyphens=False))


def show_json(result: Any) -> None:
    print(json.dumps(result, indent=2))


def show_figures(models: "dict[str, Figures]", *, clicks: bool) -> None:
    print(tables.figures(models, clicks).text())


def show_evaluation(evaluation: "Evaluation") -> None:
    say(f"Measured on {evaluation.rows:,} rows: {evaluation.method}.")
    show_figures(dict(reversed(evaluation.models.items())), clicks=evaluation.confusion is not None)


def show_legend() -> None:
    say("± is a 95% interval. The gain is the share of that model's loss that GBDT+LR saves.")


def show_confusion(evaluation: "Evaluation") -> None:
    if found := evaluation.confusion:
        print(
            f"\nAt a threshold of {found.threshold:.4g}: precision {found.precision:.4f}, recall {found.recall:.4f},"
            f" F1 {found.f1:.4f}, accuracy {found.accuracy:.4f}"
        )
        print(tables.confusion(found).text())


def show_segments(findings: "Findings | None") -> None:
    if findings:
        for name, breakdown in findings.by.items():
            print(f"\n{tables.segments(name, breakdown, findings.tally.yardstick.clicks).text()}")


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
