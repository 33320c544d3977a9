"""`gbdtlr demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from gbdtlr.cli import options as shared
from gbdtlr.cli.train import train
from gbdtlr.logs.options import ReadOptions
from gbdtlr.runtime.atomic import check_output, starts_like
from gbdtlr.runtime.errors import printable
from gbdtlr.training.options import Options


def demo(
    rows: Annotated[int, Option(min=1000, metavar="N", help="Rows in the ten days of training.")] = 100_000,
    folder: Annotated[Path, Option("--output", "-o", metavar="FOLDER", help="Where to write.")] = Path(
        "gbdtlr-demo"
    ),
    threads: shared.Threads = None,
    as_json: shared.Json = False,
) -> None:
    """Train on a synthetic click log, and test on its next day."""
    from gbdtlr.cli.terminal import note
    from gbdtlr.logs.demo import DAYS, HEADER, write_demo

    folder.mkdir(parents=True, exist_ok=True)
    names = ("days.csv", "next-day.csv", "demo.gbdtlr", "report.html")
    days, next_day, model, report = (str(folder / name) for name in names)
    for path in (days, next_day):
        check_output(path, starts_like("a log of the demo's", HEADER))
    (note if as_json else print)(
        f"Generating a synthetic log of {DAYS} days in a shop. Its visitors and clicks are not real."
    )
    write_demo(days, rows, range(DAYS))
    write_demo(next_day, rows, [DAYS])
    if not as_json:
        print(printable(f"$ gbdtlr train {days} --label click --time time --id id -o {model} \\"))
        print(printable(f"    --test {next_day} --report {report}"), end="\n\n", flush=True)
    options = Options(label="click", time="time", id="id")
    train(
        [days],
        model,
        options,
        test=[next_day],
        report=report,
        threads=threads,
        as_json=as_json,
        read=ReadOptions(),
    )
