"""`gbdtlr serve`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from gbdtlr.cli import options as shared


def serve(
    model_path: shared.ModelPath,
    host: Annotated[str, Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 picks a free port.")] = 8000,
    workers: Annotated[
        int, Option(min=1, metavar="N", help="Processes that score. They share the model's memory.")
    ] = 1,
    name: Annotated[
        str | None, Option(metavar="TEXT", help="The model's name in /v2 paths. Default: the file's stem.")
    ] = None,
    timeout: Annotated[
        float, Option(min=0.1, metavar="SECONDS", help="How long a request may take to arrive.")
    ] = 30,
    learn: Annotated[
        Path | None, Option(metavar="FOLDER", help="Learn from the traffic, and keep what is learned here.")
    ] = None,
    max_open: Annotated[
        int, Option(min=1, metavar="N", help="With --learn: the most impressions that wait for clicks.")
    ] = 2_000_000,
    max_gb: Annotated[
        float,
        Option(
            min=1e-6, max=1e6, metavar="X", help="With --learn: the size of the journal, and of each log."
        ),
    ] = 10,
) -> None:
    """Score rows over HTTP, follow the model file as it is replaced, and with --learn, learn from the clicks."""
    from gbdtlr.runtime.extras import require_extra

    require_extra("serve", "Serving", "uvicorn", "httptools", "prometheus_client", "filelock")
    from gbdtlr.serving import server
    from gbdtlr.serving.learning.folder import Settings

    path, learning = Path(model_path), Settings(learn, max_open, int(max_gb * 1e9)) if learn else None
    server.serve(path, path.stem if name is None else name, host, port, workers, timeout, learning)
