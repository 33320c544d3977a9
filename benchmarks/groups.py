"""Time and peak memory of `evaluate --group` on a synthetic log of page views, beside scikit-learn and pandas."""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from support.measuring import apart, gbdtlr, heading, row, timed

BATCH, PAGE = 1_000_000, 10  # rows
CHECKED = 2000  # groups that scikit-learn is timed on


def write(path, rows, scattered):
    """A scattered log has each of a page's rows in a different tenth of it."""
    random, writer = np.random.default_rng(0), None
    for start in range(0, rows, BATCH):
        at = np.arange(start, min(start + BATCH, rows))
        ad, slot = random.integers(1000, size=len(at)), random.integers(5, size=len(at))
        click = np.sin(ad) - 0.3 * slot - 1 > random.logistic(size=len(at))
        page = at % (rows // PAGE) if scattered else at // PAGE
        table = pa.table({"page": page, "ad": ad, "slot": slot, "click": click})
        writer = writer or pq.ParquetWriter(path, table.schema)
        writer.write_table(table, 100_000)
    writer.close()


def loop(model, path):
    """The usual way, on the first groups: their mean AUC and NDCG, and the seconds that a group takes."""
    from sklearn.metrics import ndcg_score, roc_auc_score

    from gbdtlr import load

    log = pq.read_table(path, filters=[("page", "<", CHECKED)]).to_pandas()
    log["score"], ours = load(model).predict(log), load(model).evaluate(log, group="page")
    groups = (group for _, group in log.groupby("page") if group.click.nunique() > 1)
    found, seconds = timed(
        list, ((roc_auc_score(g.click, g.score), ndcg_score([g.click], [g.score])) for g in groups)
    )
    return np.abs(np.mean(found, axis=0) - (ours["gauc"], ours["ndcg"])).max(), seconds / CHECKED


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=40_000_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as name:
        log, model = Path(name, "log.parquet"), Path(name, "model")
        apart(write, log, 100_000, False)
        gbdtlr("train", log, "--label", "click", "--group", "page", "--trees", 10, "-o", model)
        gbdtlr("evaluate", model, log)  # compiles
        heading(f"{rows:,} rows", "groups ranked", "GAUC", "seconds", "peak GB")
        for title, scattered, group in (
            ("no groups", False, ""),
            ("adjacent", False, "page"),
            ("scattered", True, "page"),
        ):
            if title != "adjacent":
                apart(write, log, rows, scattered)
            done = gbdtlr("evaluate", model, log, "--group", group, "--json")
            found = json.loads(done.output)
            figures = (f"{found['groups']['ranked']:,}", f"{found['gauc']:.4f}") if group else ("", "")
            row(title, *figures, f"{done.seconds:.0f}", f"{done.peak_gb:.2f}")
        gap, seconds = apart(loop, model, log)
    print(
        f"\nscikit-learn differs by {gap:.0e} on {CHECKED:,} groups,"
        f" and would take {seconds * rows / PAGE:,.0f} s on all."
    )


if __name__ == "__main__":
    main()
