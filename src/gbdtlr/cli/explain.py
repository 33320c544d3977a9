"""`gbdtlr explain`."""

from typing import Annotated

from typer import Argument, Option

from gbdtlr.cli import options as shared
from gbdtlr.cli import terminal
from gbdtlr.logs.options import ReadOptions


def explain(
    model_path: shared.ModelPath,
    logs: Annotated[
        list[str] | None,
        Argument(metavar="[LOG...]", help="Rows to measure importance on, or to pick --row from."),
    ] = None,
    row: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Break this row's score down. The first row of data is 1."),
    ] = None,
    rules: Annotated[int, Option(min=0, metavar="N", help="The most leaves to show.")] = 10,
    as_json: shared.Json = False,
    *,
    read: ReadOptions,
) -> None:
    """Show what a model learned, or why a row got its score."""
    from gbdtlr.api.model import load

    found = load(model_path).explain(logs or None, row=row - 1 if row else None, rules=rules, **vars(read))
    if as_json:
        terminal.show_json(found.as_dict())
    else:
        print(found)
