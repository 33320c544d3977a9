"""Tables of text, which the terminal and the page both show, and the forms of their cells."""

import re
import shutil
import sys
from collections.abc import Sequence
from typing import NamedTuple

from gbdtlr.runtime.errors import printable
from gbdtlr.runtime.wording import amount

_WIDTH = 100  # of output that is not going to a terminal


class Table(NamedTuple):
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: int = 1  # the columns that hold words; numbers follow
    note: str = ""
    minor: Sequence[str] = ()  # the headings of the columns that a narrow page leaves out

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
    """Besides Python's forms there are `amount` and `rate`, which keep a few digits however small the value."""
    if value is None:
        return "-"
    if form == "rate":
        return f"{amount(100 * value, 3) if value else 0}%"
    return amount(value) if form == "amount" else format(value, form)


def with_margin(value: float | None, interval: tuple[float, float] | None, form: str) -> str:
    """As `0.7675 ± 0.0302`."""
    if not interval or value is None:
        return cell(value, form)
    shown, margin = cell(value, form), (interval[1] - interval[0]) / 2
    if form == "amount":
        return f"{shown} ± {margin:,.{len(shown.partition('.')[2])}f}"
    finer = re.sub(r"\d", lambda places: str(int(places[0]) + 1), form)
    if not cell(margin, form).strip("+0.%") and cell(margin, finer).strip("+0.%"):  # not ± 0.00
        return with_margin(value, interval, finer)
    return f"{shown} ± {cell(margin, form.lstrip('+'))}"


def span(interval: tuple[float, float] | None, form: str) -> str:
    return " to ".join(cell(end, form) for end in interval) if interval else "-"


def share(value: float) -> str:
    return "0" if not value else "<0.1%" if value < 0.0005 else f"{value:.1%}"
