"""A cluster gives what one machine gives, even when a worker dies."""

import gzip
import json
import os
import pickle
import time

import numpy as np
import pyarrow.csv
import pyarrow.fs
import pyarrow.parquet as pq
import pytest

import gbdtlr
from gbdtlr.cluster import executor_for
from gbdtlr.cluster.worker import read_stretch
from gbdtlr.logs.log import open_log
from gbdtlr.model.file import save
from gbdtlr.model.measuring import evaluate
from gbdtlr.model.output import write_parts
from gbdtlr.training.job import Job, silent
from gbdtlr.training.options import Options
from gbdtlr.training.pipeline import train

SMALL = {"chunk_bytes": 100_000, "chunk_rows": 700}  # so that a small log has many shares and chunks


def trained(source, client, folder, time="hour", progress=silent):
    """The bytes of the model's file."""
    options = Options(label="click", time=time, trees=10)
    with executor_for(None, client) as executor:
        save(
            train(
                Job(log=open_log(source, **SMALL), options=options, executor=executor, progress=progress)
            ).model,
            folder / "model",
        )
    return (folder / "model").read_bytes()


def test_the_commands_agree_with_one_machine(cluster, command, csv, model, model_file, tmp_path):
    def remote(*arguments):
        done = command(*arguments, "--scheduler", cluster.address, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout

    log = os.path.relpath(csv, tmp_path)
    remote("train", log, "--label", "click", "--time", "hour", "--trees", 10, "-o", "model")
    assert np.array_equal(gbdtlr.load(tmp_path / "model").predict(csv), model.predict(csv))
    assert json.loads(remote("evaluate", "model", log, "--json"))["ne"] == model.evaluate(csv)["ne"]
    remote("predict", "model", log, "-o", "scores")
    assert {path.name for path in (tmp_path / "scores").iterdir()} == {"_SUCCESS", "part-000000.csv"}
    assert (tmp_path / "scores/part-000000.csv").read_text() == command("predict", model_file, csv).stdout


@pytest.mark.parametrize(("form", "time"), [("csv", None), ("gzip", "hour"), ("frame", "hour")])
def test_the_model_is_the_local_one(cluster, csv, tmp_path, form, time):
    source = pyarrow.csv.read_csv(csv) if form == "frame" else csv
    if form == "gzip":  # one share, read in several runs
        source = tmp_path / "log.csv.gz"
        source.write_bytes(gzip.compress(csv.read_bytes(), 1))
    assert trained(source, cluster.client, tmp_path, time) == trained(source, None, tmp_path, time)


@pytest.mark.parametrize("holder", ["turn", "thinned"])
def test_a_dead_worker_costs_no_rows(own_cluster, csv, tmp_path, monkeypatch, holder):
    """It holds the store, or else blocks whose entries must be worked out again."""
    monkeypatch.setattr("gbdtlr.training.order._BLOCK_ROWS", 300)  # so that blocks learn in waves
    own_cluster.add_workers(2)
    client, processes = own_cluster.client, {process.pid: process for process in own_cluster.workers}
    killed = []

    def kill(stage, done, _):
        if (stage, done) == ("Learning history", 26):
            held = {at: {key.partition("-")[0] for key in keys} for at, keys in client.has_what().items()}
            victim = max(held, key=lambda at: (holder in held[at], "turn" not in held[at]))
            processes[client.run(os.getpid)[victim]].kill()
            killed.extend(held[victim])

    survived = trained(csv, client, tmp_path, progress=kill)
    assert holder in killed
    assert len(client.nthreads()) == 1
    assert survived == trained(csv, None, tmp_path)


def test_no_rows_or_entries_pass_through_the_client(cluster, csv, tmp_path, monkeypatch):
    sent, submit = [], cluster.client.submit
    monkeypatch.setattr(cluster.client, "submit", lambda *a, **k: sent.append(len(a[2])) or submit(*a, **k))
    model = trained(csv, cluster.client, tmp_path)
    assert sum(sent) < len(model)


def test_a_share_is_read_on_after_its_reader_is_lost(csv, tmp_path):
    def ids(chunk):
        return chunk.read(["id"]).table["id"].to_pylist()

    (tmp_path / "log.gz").write_bytes(gzip.compress(csv.read_bytes(), 1))
    (share,) = open_log(tmp_path / "log.gz", **SMALL).shares()
    run, found = None, []
    while run := read_stretch(pickle.loads(pickle.dumps(run)), share, ids, ()):
        found += run.values
    assert len(found) > 12
    assert found == [ids(chunk) for chunk in share.chunks()]


@pytest.mark.parametrize("name", ["scores", "scores.csv.gz", "scores.parquet"])
def test_parts_hold_the_local_scores_in_order(cluster, csv, model, tmp_path, name):
    with executor_for(None, cluster.client) as executor:
        written = write_parts(model._fitted, open_log(csv, **SMALL), executor, str(tmp_path / name))
    read = pq.read_table if name.endswith("parquet") else pyarrow.csv.read_csv
    parts = [read(path)["click"] for path in sorted((tmp_path / name).glob("part-*"))]
    assert len(parts) > 10
    assert written.gaps.rows == 12_000
    assert np.array_equal(np.concatenate(parts), model.predict(csv))


def test_the_model_is_sent_once_and_then_freed(cluster, csv, model):
    with executor_for(None, cluster.client) as executor:
        sent, submit = [], cluster.client.submit
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(cluster.client, "submit", lambda *a, **k: sent.append(len(a[2])) or submit(*a, **k))
            evaluate(model._fitted, open_log(csv, **SMALL), executor)
    assert len(sent) > 3
    assert sum(size > model._fitted.store.slots.nbytes for size in sent) == 1
    deadline = time.monotonic() + 10
    while any(cluster.client.has_what().values()):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_s3(cluster, s3, csv, model, tmp_path):
    uri, system = s3
    with system.open_output_stream("logs/days/clicks.csv") as stream:
        stream.write(csv.read_bytes())
    assert trained(uri("days/*.csv"), cluster.client, tmp_path) == trained(csv, None, tmp_path)

    with executor_for(None, cluster.client) as executor:
        write_parts(model._fitted, open_log(uri("days"), **SMALL), executor, uri("scores.parquet"))
    scores = pq.read_table("logs/scores.parquet", filesystem=system)
    assert np.array_equal(scores["click"], model.predict(csv))

    with system.open_output_stream("logs/days/later.csv") as stream:
        stream.write(csv.read_bytes() + b"1,2,3\n")
    with (
        executor_for(None, cluster.client) as executor,
        pytest.raises(gbdtlr.GbdtlrError, match="line 12002"),
    ):
        write_parts(model._fitted, open_log(uri("days"), **SMALL), executor, uri("failed"))
    assert system.get_file_info("logs/failed").type == pyarrow.fs.FileType.NotFound

    with pytest.raises(gbdtlr.GbdtlrError, match="No file found at 's3://logs/absent"):
        open_log(uri("absent"))


@pytest.mark.filterwarnings("ignore::gbdtlr.GbdtlrWarning")
@pytest.mark.parametrize("form", ["copies", "counts", "trials", "group"])
def test_rows_are_made_independent_as_on_one_machine(cluster, csv, form):
    log, options = pyarrow.csv.read_csv(csv).to_pandas()[["click", "site_id", "C14", "device_ip"]], {}
    if form == "copies":
        log = log.loc[log.index.repeat(1 + 2 * log.click)]
    elif form == "group":
        options = {"group": "device_ip"}
    else:
        keys = ["site_id", "C14", *["click"] * (form == "counts")]
        log = log.groupby(keys, as_index=False).agg(
            y=("click", "sum" if form == "trials" else "max"), n=("click", "size")
        )
        log, options = log.assign(click=log.pop("y")), {"trials" if form == "trials" else "weight": "n"}
    local, remote = (
        gbdtlr.train(log, "click", trees=3, client=on, **options) for on in (None, cluster.address)
    )
    np.testing.assert_array_equal(local.predict(log), remote.predict(log))


@pytest.mark.filterwarnings("ignore::gbdtlr.GbdtlrWarning")
@pytest.mark.parametrize("time", [None, "step"])
def test_factors_are_those_of_one_machine(cluster, tastes, time):
    log = tastes(30_000).assign(step=range(30_000))
    local, remote = (
        gbdtlr.train(log, "click", time=time, trees=3, client=on) for on in (None, cluster.address)
    )
    assert remote.explain().factors
    np.testing.assert_array_equal(local.predict(log), remote.predict(log))


def test_columns_are_surveyed_as_on_one_machine(cluster, click_table, csv_text, write):
    later = click_table(seed=1) | {"colour": ["red", "blue"] * 250}
    paths = [write(csv_text(click_table()), "1.csv"), write(csv_text(later), "2.csv")]
    local, remote = (gbdtlr.train(paths, "click", trees=3, client=on) for on in (None, cluster.address))
    assert remote.roles["colour"] == "category"
    np.testing.assert_array_equal(local.predict(later), remote.predict(later))


def test_lists_records_and_sparse_files_train_as_on_one_machine(cluster, shop, nest, tmp_path):
    rows = shop(3000).drop(columns="chance").to_dict("records")
    (tmp_path / "nested").write_text("\n".join(json.dumps(nest(row)) for row in rows))
    lines = (f"{row['click']} |u id={row['user.id']} |t {' '.join(row['ad.tags'])}\n" for row in rows)
    (tmp_path / "sparse").write_text("".join(lines))
    for name, label in (("nested", "click"), ("sparse", "1")):
        here, there = (
            gbdtlr.train(tmp_path / name, label, client=client) for client in (None, cluster.address)
        )
        assert np.array_equal(here.predict(tmp_path / name), there.predict(tmp_path / name))
        assert here.evaluate(tmp_path / name, client=cluster.address) == here.evaluate(tmp_path / name)


def test_a_live_model_trains_as_on_one_machine(cluster, csv, tmp_path):
    for name, client in (("here", None), ("there", cluster.address)):
        gbdtlr.train(csv, "click", time="hour", live="1h", trees=5, client=client).save(tmp_path / name)
    assert (tmp_path / "here").read_bytes() == (tmp_path / "there").read_bytes()
