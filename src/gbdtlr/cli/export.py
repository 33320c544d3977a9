"""`gbdtlr export`."""

from typing import Annotated

from typer import Option

from gbdtlr.cli import options as shared
from gbdtlr.cli import terminal
from gbdtlr.runtime.errors import printable


def export(
    model_path: shared.ModelPath,
    output: Annotated[
        str, Option("--output", "-o", metavar="FOLDER", help="For the library, its header and test rows.")
    ],
    cpu: Annotated[
        str | None,
        Option(metavar="NAME", help="native, or a CPU such as x86-64-v3. Default: any of this family."),
    ] = None,
    as_json: shared.Json = False,
) -> None:
    """Write a model as a shared library, for C, C++, Java or Go."""
    import gbdtlr.export

    with terminal.progress() as progress:
        progress("Compiling", 0, 0)
        done = gbdtlr.export.export(model_path, output, cpu=cpu)
    terminal.notes(done.notes)
    files = {name: str(getattr(done, name)) for name in ("library", "header", "test_rows")}
    if as_json:
        terminal.show_json(files | {"columns": done.columns, "cpu": done.cpu})
        return
    terminal.say(f"A row has these cells, in this order: {', '.join(done.columns)}.")
    print(printable(f"Saved {done.library} for {done.cpu}, with {done.header} and {done.test_rows}."))
