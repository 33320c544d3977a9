"""Seconds for every command and call, on sizes and shapes of log that the defaults were not chosen for."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from support import logs
from support.measuring import apart, gbdtlr, heading, row, timed

from gbdtlr import GBDTLRClassifier, load, train
from gbdtlr.logs.synthetic import synthetic_log

PLAIN = pyarrow.csv.WriteOptions(quoting_style="none")


def avazu(rows, **options):
    return pa.Table.from_batches([batch for batch, _ in synthetic_log(rows, **options)])


def wide(rows):
    draw = np.random.default_rng(0)
    columns, logits = logs.SHAPES["wide"](draw, draw, rows)
    return pa.table(columns | {"click": draw.logistic(size=rows) < logits})


def with_text(table, spell, columns):
    for name in columns:
        texts = [spell(at, value) for at, value in enumerate(table[name].to_pylist())]
        table = table.set_column(table.column_names.index(name), name, pa.array(texts))
    return table


SHAPES = {
    "100 rows": lambda: avazu(100),
    "100,000 rows": lambda: avazu(100_000),
    "500 columns": lambda: wide(100_000),
    "2 KB of text a row": lambda: with_text(
        avazu(100_000), lambda _, text: text * 125, ["site_id", "app_id"]
    ),
    "all-distinct ids": lambda: with_text(
        avazu(100_000), lambda at, text: f"{text}{at}", ["device_id", "device_ip"]
    ),
    "0.1% clicks": lambda: avazu(100_000, rate=0.001),
    "1,000 files": lambda: avazu(100_000),
}


def write(shape, folder):
    table = SHAPES[shape]()
    step = len(table) // (1000 if "files" in shape else 1)
    for start in range(0, len(table), step):
        pyarrow.csv.write_csv(table[start : start + step], folder / f"{start}.csv", PLAIN)


def commands(log, model, out):
    calls = {
        "train": ["train", log, "--label", "click", "-o", model],
        "predict": ["predict", model, log, "-o", out / "scores.csv"],
        "evaluate": ["evaluate", model, log],
        "--report": ["evaluate", model, log, "--report", out / "report.html"],
        "explain": ["explain", model, log, "--row", 50],
        "update": ["update", model, log, "--force", "-o", out / "new"],
    }
    return [gbdtlr(*call).seconds for call in calls.values()]


def calls(log, model_path):
    """On a table in memory, with the kernels loaded."""
    files = sorted(log.glob("*.csv")) or [log]
    names = pyarrow.csv.open_csv(files[0]).schema.names
    as_text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    table = pa.concat_tables(pyarrow.csv.read_csv(file, convert_options=as_text) for file in files)
    train(avazu(1000), "click").update(avazu(1000, seed=1), force=True)
    model, loading = timed(load, model_path)
    features, label = table.drop_columns("click"), table["click"].to_numpy(zero_copy_only=False)
    work = (
        lambda: GBDTLRClassifier().fit(features, label),
        lambda: model.predict(table),
        lambda: model.evaluate(table),
        lambda: model.update(table, force=True),
    )
    return [loading, *(timed(call)[1] for call in work)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", default=[*SHAPES, "4,000,000 rows"])
    args = parser.parse_args()
    python = (f"`{name}`" for name in ("load", ".fit", ".predict", ".evaluate", ".update"))
    heading("log", "train", "predict", "evaluate", "with report", "explain", "update", *python)
    for shape in args.shapes:
        with tempfile.TemporaryDirectory() as name:
            out, log = Path(name), Path(name, "log")
            if shape in SHAPES:
                log.mkdir()
                apart(write, shape, log)
            else:
                log = apart(logs.make, "avazu", 4_000_000).train
            seconds = commands(log, out / "model", out) + apart(calls, log, out / "model")
            row(shape, *(f"{part:.2f}" if part < 1 else f"{part:.1f}" for part in seconds))


if __name__ == "__main__":
    main()
