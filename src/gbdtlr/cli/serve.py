"""`gbdtlr serve`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Option

from gbdtlr.cli import options as shared
from gbdtlr.runtime.errors import GbdtlrError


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
) -> None:
    """Score rows over HTTP, and follow the model file as it is replaced."""
    if not (find_spec("uvicorn") and find_spec("prometheus_client")):
        raise GbdtlrError("Serving needs the serve extra: pip install '.[serve]' in gbdtlr's checkout.")
    from gbdtlr.serving import server

    path = Path(model_path)
    server.serve(path, path.stem if name is None else name, host, port, workers)
