"""`gbdtlr update`."""

from typing import Annotated

from typer import Option

from gbdtlr.cli import options as shared
from gbdtlr.cli import terminal
from gbdtlr.logs.options import ReadOptions


def update(
    model_path: shared.ModelPath,
    logs: shared.Logs,
    output: shared.ModelOutput,
    force: Annotated[
        bool, Option("--force", help="Learn even from a log that seems repeated or broken.")
    ] = False,
    threads: shared.Threads = None,
    as_json: shared.Json = False,
    *,
    read: ReadOptions,
) -> None:
    """Teach a model a new log. The trees stay as they are."""
    from gbdtlr.api.commands import Opened

    with terminal.progress() as progress:
        updated = Opened.of(model_path, logs, read).update(output, force, threads, progress)
    terminal.notes(updated.notes)
    if as_json:
        terminal.show_json({"model": output, **updated.as_dict()})
        return
    print(f"Learned from {updated.rows:,} rows, each scored before it was learned from.")
    figures = {"old model": updated.before.figures, "updating (progressive)": updated.progressive.figures}
    terminal.show_figures(figures, clicks=updated.model.objective.clicks)
    terminal.saved(output)
