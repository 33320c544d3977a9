"""Results for a terminal. Users' text is printed as text: no markup, no control characters."""

import contextlib
import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from gbdtlr.runtime.errors import printable

if TYPE_CHECKING:
    from gbdtlr.metrics import Evaluation, Figures
    from gbdtlr.training.options import Progress

_HEADINGS = {"log_loss": "log loss", "ne": "NE", "auc": "AUC", "calibration": "calibration"}
_HEADINGS |= {"rmse": "RMSE", "mae": "MAE", "r2": "R2"}
_MOST_NAMED = 5


def note(text: str) -> None:
    print(printable(text), file=sys.stderr)


def show_json(result: Any) -> None:
    print(json.dumps(result, indent=2))


def show_table(headings: Sequence[str], rows: Iterable[Sequence[str]], *, numbers: bool = False) -> None:
    """With `numbers`, columns after the first are set to the right."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for at, heading in enumerate(headings):
        table.add_column(
            Text(printable(heading)), justify="right" if numbers and at else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else 120)
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def show_figures(models: "dict[str, Figures]", *, clicks: bool) -> None:
    keys = list(_HEADINGS)[:4] if clicks else list(_HEADINGS)[4:]

    def cell(figures: "Figures", key: str) -> str:
        value, interval = getattr(figures, key), getattr(figures, f"{key}_interval", None)
        if value is None:
            return "-"
        form = ".4f" if clicks or key == "r2" else ".5g"
        return f"{value:{form}} ± {(interval[1] - interval[0]) / 2:{form}}" if interval else f"{value:{form}}"

    rows = [[name, *(cell(figures, key) for key in keys)] for name, figures in models.items()]
    show_table(["", *(_HEADINGS[key] for key in keys)], rows, numbers=True)


def show_evaluation(evaluation: "Evaluation") -> None:
    print(f"Measured on {evaluation.rows:,} rows (± is a 95% interval): {evaluation.method}.")
    show_figures(dict(reversed(evaluation.models.items())), clicks=evaluation.confusion is not None)


def show_confusion(evaluation: "Evaluation") -> None:
    if found := evaluation.confusion:
        print(
            f"\nAt a threshold of {found.threshold:.4g}: precision {found.precision:.4f}, recall {found.recall:.4f},"
            f" F1 {found.f1:.4f}, accuracy {found.accuracy:.4f}"
        )
        rows = zip(("no click", "click"), found.confusion_matrix, strict=True)
        cells = [[name, *(f"{count:,.0f}" for count in counts)] for name, counts in rows]
        show_table(["", "called no click", "called click"], cells, numbers=True)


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
