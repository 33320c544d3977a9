"""`gbdtlr explain`."""

from typing import Annotated, Any

from typer import Argument, Option

from gbdtlr.cli import options as shared
from gbdtlr.cli import terminal
from gbdtlr.runtime.errors import GbdtlrError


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
    rules: Annotated[int, Option(min=0, metavar="N", help="The most rules to show.")] = 10,
    as_json: shared.Json = False,
    encoding: shared.Encoding = "utf-8",
    separator: shared.Separator = None,
    header: shared.Header = None,
    skip_rows: shared.SkipRows = 0,
    decimal: shared.Decimal = None,
) -> None:
    """Show what a model learned, or why a row got its score."""
    if row and not logs:
        raise GbdtlrError("--row needs a log: gbdtlr explain MODEL LOG --row N")
    from gbdtlr.api import load

    read: dict[str, Any] = {
        "encoding": encoding,
        "separator": separator,
        "header": header,
        "skip_rows": skip_rows,
        "decimal": decimal,
    }
    found = load(model_path).explain(logs or None, row=row - 1 if row else None, rules=rules, **read)
    if as_json:
        terminal.show_json(found.as_dict())
    else:
        print(found)
