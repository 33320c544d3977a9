"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import logging
import os
import signal
import sys
from typing import Annotated, NoReturn

import typer

from gbdtlr.cli import backtest, demo, evaluate, explain, export, join, predict, serve, train, update
from gbdtlr.cli.options import expanded
from gbdtlr.runtime.allocator import reuse_memory
from gbdtlr.runtime.errors import GbdtlrError, printable, with_flags

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
for command in (
    demo.demo,
    join.join,
    train.train,
    predict.predict,
    evaluate.evaluate,
    backtest.backtest,
    explain.explain,
    update.update,
    serve.serve,
    export.export,
):
    app.command()(expanded(command))


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"gbdtlr {version('gbdtlr')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """GBDT+LR click prediction: a raw log in, a calibrated model out."""


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # BLAS is not used, and its threads slow the start
    logger = logging.getLogger("gbdtlr")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    for number in signal.valid_signals() & {signal.SIGTERM, getattr(signal, "SIGHUP", None)}:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda number, _: sys.exit(128 + number))  # so that temporary files go
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        try:
            if sys.argv[1:2] in (["train"], ["demo"]) and "--help" not in sys.argv:
                _import_lean_lightgbm()
            if sys.argv[1:2] != ["serve"]:  # whose requests are small
                reuse_memory()
            app(prog_name="gbdtlr")
        finally:
            _flush()
    except BrokenPipeError:
        sys.exit(1)
    except GbdtlrError as fault:
        _fail(with_flags(fault.text))
    except OSError as fault:
        _fail(str(fault))
    except MemoryError:
        _fail("There is not enough memory. Try fewer --threads.")


def _import_lean_lightgbm() -> None:
    """LightGBM imports each library that it can work with: a second and 150 MB, of which no command needs any."""
    hidden = {"sklearn", "pandas", "dask", "matplotlib"} - sys.modules.keys()
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        import lightgbm  # noqa: F401
    finally:
        for name in hidden:
            del sys.modules[name]


def _flush() -> None:
    """Meet a closed pipe or a full disk here, and not in Python's own noisy flush at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _fail(message: str) -> NoReturn:
    print(f"Error: {printable(message)}", file=sys.stderr)
    sys.exit(1)
