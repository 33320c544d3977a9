"""`gbdtlr update`."""

from typing import Annotated

from typer import Option

from gbdtlr.cli import options as shared
from gbdtlr.cli import terminal
from gbdtlr.runtime.errors import printable


def update(
    model_path: shared.ModelPath,
    logs: shared.Logs,
    output: shared.ModelOutput,
    force: Annotated[
        bool, Option("--force", help="Learn even from a log that seems repeated or broken.")
    ] = False,
    threads: shared.Threads = None,
    as_json: shared.Json = False,
    encoding: shared.Encoding = "utf-8",
    separator: shared.Separator = None,
    header: shared.Header = None,
    skip_rows: shared.SkipRows = 0,
    decimal: shared.Decimal = None,
) -> None:
    """Teach a model a new log. The trees stay as they are."""
    from gbdtlr.logs.log import ReadOptions
    from gbdtlr.model import file
    from gbdtlr.model.measuring import open_for
    from gbdtlr.runtime.atomic import check_output
    from gbdtlr.runtime.executor import LocalExecutor
    from gbdtlr.training import update as updating

    model = file.load(model_path)
    log = open_for(model.schema, logs, ReadOptions(encoding, separator, header, skip_rows, decimal))
    check_output(output, [model_path, *log.paths])
    with LocalExecutor(threads) as executor, terminal.progress() as progress:
        updated = updating.update(model, log, executor, force=force, progress=progress)
    file.save(updated.model, output)
    if as_json:
        terminal.show_json({"model": output, **updated.as_dict()})
        return
    print(f"Learned from {updated.before.rows:,} rows, each scored before it was learned from.")
    figures = {"old model": updated.before.figures, "updating (progressive)": updated.progressive.figures}
    terminal.show_figures(figures, clicks=model.objective.clicks)
    print(f"Saved {printable(output)}.")
