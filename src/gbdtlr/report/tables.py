"""Figures as tables of text, which the terminal and the page both show."""

import shutil
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from gbdtlr.runtime.errors import printable

if TYPE_CHECKING:
    from gbdtlr.evaluation.metrics import Confusion, Figures
    from gbdtlr.evaluation.slices import Breakdown, Slice
    from gbdtlr.model.fitted import Fitted
    from gbdtlr.model.measuring import Gaps

BLANK = "(missing)"
_WIDTH = 100  # of output that is not going to a terminal
_CLICK_FIGURES = {"log_loss": "log loss", "ne": "NE", "auc": "AUC", "calibration": "calibration"}
_AMOUNT_FIGURES = {"rmse": "RMSE", "mae": "MAE", "r2": "R2"}
_CLASSES = ("no click", "click")


class Table(NamedTuple):
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: int = 1  # the columns that hold words; numbers follow
    note: str = ""

    def text(self) -> str:
        """For a terminal. Users' text stays text: no markup, no control characters."""
        from rich import console, table, text

        drawn = table.Table(box=None, pad_edge=False, show_header=any(self.headings))
        for at, heading in enumerate(self.headings):
            number = at >= self.words
            drawn.add_column(
                text.Text(printable(heading)),
                justify="right" if number else "left",
                overflow="fold",
                no_wrap=number,
            )
        for row in self.rows:
            drawn.add_row(*(text.Text(printable(cell)) for cell in row))
        screen = console.Console(width=width(), force_jupyter=False)
        with screen.capture() as captured:
            screen.print(drawn, *[text.Text(printable(self.note))] * bool(self.note))
        return "\n".join(line.rstrip() for line in captured.get().splitlines())


def width() -> int:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else _WIDTH


def cell(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form).removesuffix(".")


def share(value: float) -> str:
    return "0" if not value else "<0.1%" if value < 0.0005 else f"{value:.1%}"


def figures(models: "dict[str, Figures]", clicks: bool) -> Table:
    headings = _CLICK_FIGURES if clicks else _AMOUNT_FIGURES
    if any(found.gain is not None for found in models.values()):
        headings = headings | {"gain": "GBDT+LR's gain"}

    def figure(found: "Figures", key: str) -> str:
        form = ".2%" if key == "gain" else ".4f" if clicks or key == "r2" else "#.5g"
        interval = getattr(found, f"{key}_interval", None)
        return cell(getattr(found, key), form) + (
            f" ± {(interval[1] - interval[0]) / 2:{form.lstrip('#')}}" if interval else ""
        )

    rows = [[name, *(figure(found, key) for key in headings)] for name, found in models.items()]
    return Table(["", *headings.values()], rows)


def confusion(found: "Confusion") -> Table:
    pairs = zip(_CLASSES, found.confusion_matrix, strict=True)
    rows = [[name, *(f"{count:,.0f}" for count in counts)] for name, counts in pairs]
    return Table(["", *(f"called {name}" for name in _CLASSES)], rows)


def classes(found: "Confusion") -> Table:
    rows = [
        [
            name,
            *(f"{value:.4f}" for value in (c.precision, c.recall, c.f1)),
            f"{sum(c.confusion_matrix[1]):,.0f}",
        ]
        for name, c in zip(_CLASSES, (found.swapped(), found), strict=True)
    ]
    return Table(["", "precision", "recall", "F1", "support"], rows)


def segments(name: str, found: "Breakdown", clicks: bool) -> Table:
    forms = dict.fromkeys(("actual", "predicted", "rmse"), "#.5g")
    headings, notes = ["mean", "predicted", "RMSE"], []
    if clicks:
        forms = {"actual": ".2%", "predicted": ".2%", "calibration": ".3f", "ne": ".4f", "own_ne": ".4f"}
        headings = ["click rate", "predicted", "calibration", "NE", "own NE"]
        notes.append(
            "Own NE is against the segment's own click rate, so it can be compared between segments."
        )
    if not found.exact:
        notes.append(
            "The column has too many values to track, so some rows of a listed one may be in the rest."
        )
    rows = [
        [
            part.value or "(the rest)",
            f"{part.rows:,}",
            *(cell(getattr(part, key), form) for key, form in forms.items()),
        ]
        for part in found.slices
    ]
    return Table([name, "rows", *headings], rows, note=" ".join(notes))


def periods(slices: "list[Slice]", clicks: bool) -> Table:
    """Of a backtest."""
    forms = (
        {"ne": ".4f", "frozen": ".4f", "calibration": ".3f"} if clicks else {"rmse": "#.5g", "frozen": "#.5g"}
    )
    rows = [
        [part.value or "", f"{part.rows:,}", *(cell(getattr(part, key), form) for key, form in forms.items())]
        for part in slices
    ]
    return Table(["from", "rows", "NE" if clicks else "RMSE", "left frozen", *["calibration"] * clicks], rows)


def roles(model: "Fitted", gaps: "Gaps | None") -> Table:
    """Every column of the training log, with its gaps in the measured rows."""
    shares = dict[str, Iterable[str]]()
    for column, (missing, _, unseen) in zip(
        model.schema.columns, gaps.counts / gaps.rows if gaps else [], strict=False
    ):
        shares[column.name] = share(missing), share(unseen) if column.category else ""
    rows = [[name, role, *shares.get(name, ["", ""] if gaps else [])] for name, role in model.roles.items()]
    return Table(["column", "role", *(["missing", "unseen"] if gaps else [])], rows, words=2)
