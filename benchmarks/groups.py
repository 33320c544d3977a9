"""Time and peak memory of `evaluate --group` on a synthetic log of page views, beside scikit-learn and DuckDB."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from support.measuring import apart, gbdtlr, heading, row, run, timed

BATCH, PAGE = 1_000_000, 10  # rows
CHECKED = 2000  # groups that scikit-learn is timed on
# GAUC alone, by the rank-sum formula, from the scores that `predict` wrote.
QUERY = """
with ranked as (
    select page, log.click, rank() over (partition by page order by scores.click)
        + (count(*) over (partition by page, scores.click) - 1) / 2 as place
    from '{log}' as log positional join '{scores}' as scores
), pages as (
    select sum(click::int) as clicks, count(*) - clicks as others, sum(place * click::int) as places
    from ranked group by page
)
select count(*), avg((places - clicks * (clicks + 1) / 2) / (clicks * others)) from pages where clicks * others > 0
"""
DUCKDB = """
import sys, duckdb
duckdb.sql("set enable_progress_bar = false")
print(*duckdb.sql(sys.argv[1]).fetchall()[0])
"""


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


def ours(model, log):
    done = gbdtlr("evaluate", model, log, "--json")
    found = json.loads(done.output)
    return found["groups"]["ranked"], found["gauc"], done.peak_gb


def theirs(model, log):
    scored = gbdtlr("predict", model, log, "-o", scores := log.with_name("scores.parquet"), "--json")
    done = run(sys.executable, "-c", DUCKDB, QUERY.format(log=log, scores=scores))
    return *map(float, done.output.split()), max(scored.peak_gb, done.peak_gb)


def compare(model, log, rows):
    for title, measure in (("evaluate", ours), ("predict, then DuckDB", theirs)):
        before = os.times()
        (ranked, gauc, peak), after = measure(model, log), os.times()
        seconds = after.children_user + after.children_system - before.children_user - before.children_system
        row(title, f"{rows:,}", f"{ranked:,.0f}", f"{gauc:.10f}", f"{seconds:.0f}", f"{peak:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[4_000_000, 40_000_000])
    sizes = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as name:
        log, model = Path(name, "log.parquet"), Path(name, "model")
        apart(write, log, 100_000, False)
        gbdtlr("train", log, "--label", "click", "--group", "page", "--trees", 10, "-o", model)
        gbdtlr("evaluate", model, log)  # compiles
        heading("", "rows", "groups ranked", "GAUC", "CPU seconds", "peak GB")
        for rows in sizes:
            apart(write, log, rows, True)
            compare(model, log, rows)
        gap, seconds = apart(loop, model, log)
    print(
        f"\nscikit-learn differs by {gap:.0e} on {CHECKED:,} groups,"
        f" and would take {seconds * rows / PAGE:,.0f} s on all."
    )


if __name__ == "__main__":
    main()
