"""Paths, compression, JSON Lines, Parquet and frames."""

import bz2
import gzip
import io
import lzma
import os
import pickle
import subprocess
import sys
import threading
import types
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq
import pytest

from gbdtlr.logs.log import open_log
from gbdtlr.runtime.errors import GbdtlrError

CLEAN = b"click,site\n1,a\n0,b\n"
TABLE = {"click": ["1", "0"], "site": ["a", "b"]}


def zipped(data, names=("log.csv", "__MACOSX/._log.csv", "README.txt")):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, data)
    return out.getvalue()


PACKERS = [gzip.compress, bz2.compress, lzma.compress, zipped, lambda data: pa.compress(data, "zstd", True)]


@pytest.mark.parametrize("pack", PACKERS)
def test_compression_is_known_by_content(read, write, pack):
    assert read(write(pack(CLEAN))) == TABLE
    packed = pack(CLEAN + b"".join(b"1,%d\n" % (i * i) for i in range(30_000)))
    with pytest.raises(GbdtlrError, match=r"log\.csv.*truncated"):
        read(write(packed[:-40]))


def test_joined_gzip_files(read, write):
    assert read(write(gzip.compress(CLEAN) * 2))["site"] == ["a", "b", "a", "b"]


def test_a_workbook_is_refused(read, write):
    with pytest.raises(GbdtlrError, match=r"spreadsheet.*CSV"):
        read(write(zipped(b"<x/>", ["[Content_Types].xml"]), "log.xlsx"))


def test_paths(read, write, tmp_path):
    first = write("click,site\n1,a\n", "日志 [1]/day2.csv")
    second = write("extra;SITE;Click\nx;b;0\n", "日志 [1]/day10.csv")
    write("click,site\n", "日志 [1]/day3.csv")
    write("", "日志 [1]/_SUCCESS")
    for source in ([first, str(second)], first.parent, f"{first.parent}/day*.csv", first.parent.as_uri()):
        assert read(source) == TABLE
    assert open_log([first, second]).paths == (first, second)
    with pytest.raises(GbdtlrError, match="No file found"):
        read(tmp_path / "*.tsv")
    with pytest.raises(GbdtlrError, match=r"other\.csv has no column 'site'"):
        read([first, write("click,app\n1,a\n", "other.csv")])


def test_small_files_share_a_block(batches, write, tmp_path):
    for day in range(50):
        write(CLEAN, f"day{day}.csv")
    (batch,) = batches(tmp_path)
    assert batch.rows == 100
    assert batch.where(23).endswith("day11.csv, line 3")


def test_a_large_file_is_shared_by_ranges(read, write):
    cells = [f"{i}\n0,x" if i % 7 else "" for i in range(3000)]
    path = write("click,site\n" + "".join(f'1,"{cell}"\n' for cell in cells))
    assert len(open_log(path, chunk_bytes=500).shares()) > 10
    assert read(path, chunk_bytes=500)["site"] == cells


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_can_be_read_twice(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[gzip.compress(CLEAN)], daemon=True).start()
    log = open_log(pipe)
    for _ in range(2):
        assert next(log.shares()[0].chunks()).read(log.columns).table.to_pydict() == TABLE


def test_standard_input_loads_nothing_heavy_and_leaves_nothing(tmp_path):
    script = """
import sys
from gbdtlr.logs.log import open_log
log = open_log("-")
table = next(log.shares()[0].chunks()).read(log.columns).table
print(table["x"][0], table["t"][0])
print(*{"pandas", "polars", "lightgbm"} & set(sys.modules))
"""
    done = subprocess.run(
        [sys.executable, "-c", script],
        input=b"x;t\n1,5;14102100\n;\n",
        capture_output=True,
        env={**os.environ, "TMPDIR": str(tmp_path)},
    )
    assert done.stdout.split() == [b"1,5", b"14102100"], done.stderr
    assert not list(tmp_path.iterdir())


def test_json_lines_keep_their_text(read, batches, write):
    path = write('{"id": 18446744073709551617, "c": 1005}\n\n{"C": "1005", "id": 1e3, "late": true}\n')
    assert read(path) == {"id": ["18446744073709551617", "1e3"], "c": ["1005"] * 2, "late": [None, "true"]}
    assert batches(path)[0].where(1).endswith("line 3")
    for bad, line in (('{"a": 1}\n{"a": \n', 2), ('[{"a": 1}]', 1)):
        with pytest.raises(GbdtlrError, match=f"line {line}: .*JSON"):
            read(write(bad))


def test_parquet(read, batches, write, tmp_path):
    frame = pd.DataFrame({"id": np.arange(1000, dtype=np.uint64) + 2**63, "day": ["a", "b"] * 500})
    frame.set_axis(np.arange(1000) ** 2).to_parquet(path := tmp_path / "log", row_group_size=100)
    assert read(path, chunk_bytes=500, chunk_rows=30) == frame.to_dict("list")
    assert batches(path, chunk_bytes=500, chunk_rows=30)[-1].where(9).endswith("log, row 1000")
    pq.write_to_dataset(pa.table(frame), tmp_path / "folder", ["day"])
    assert read(tmp_path / "folder")["day"] == sorted(frame["day"])
    with pytest.raises(GbdtlrError, match="truncated"):
        read(write(path.read_bytes()[:-50]))


def test_parquet_files_keep_their_own_types(read, tmp_path):
    pq.write_table(pa.table({"c": [1005]}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"C": ["x"]}), tmp_path / "b.parquet")
    assert read(tmp_path) == {"c": [1005, "x"]}


COLUMNS = {"click": [1, 0, 1], "site": ["a", None, "c"]}


@pytest.mark.parametrize(
    "make",
    [
        dict,
        pa.table,
        pa.record_batch,
        pl.DataFrame,
        lambda columns: pl.DataFrame(columns).cast({"site": pl.Categorical}),
        lambda columns: pd.DataFrame(columns, index=[7, 3, 5]),
        lambda columns: pd.DataFrame(columns).astype({"site": "category"}),
        lambda columns: pa.table(columns).to_reader(2),
        lambda columns: pa.table(columns).to_pylist(),
        lambda columns: {name: pl.Series(values) for name, values in columns.items()},
    ],
)
@pytest.mark.parametrize("chunk_rows", [1, 100])
def test_frames(read, make, chunk_rows):
    assert read(make(COLUMNS), chunk_rows=chunk_rows) == COLUMNS


def test_mixed_objects_become_text(read):
    frame = pd.DataFrame({0: [1005, "1005", None, 1005.0, np.nan, pd.NA, 2**64 + 1]})
    assert read(frame) == {"0": ["1005", "1005", None, "1005", None, None, str(2**64 + 1)]}


def test_arrays(read):
    assert read(np.array([[1, "a"], [2, None]], object)) == {"1": [1, 2], "2": ["a", None]}
    assert read(np.eye(2), known=["1", "2", "3"], optional=["1"]) == {"2": [1, 0], "3": [0, 1]}
    with pytest.raises(GbdtlrError, match="no column names"):
        read(np.eye(2), known=["site", "app"])


@pytest.mark.parametrize("source", [None, 7, np.ones(3), [], {"a": 1}, {"a": [1], "b": [1, 2]}, {"a": []}])
def test_what_is_not_a_table(read, source):
    with pytest.raises(GbdtlrError):
        read(source)


@pytest.mark.parametrize("make", [pa.table, pl.DataFrame])
def test_a_share_of_a_frame_carries_only_its_rows(make):
    frame = make({"x": np.arange(50_000), "text": [f"a fairly long text {i}" for i in range(50_000)]})
    share = open_log(frame, chunk_rows=25).shares()[1]
    assert len(pickle.dumps(share)) < 10_000
    assert next(share.chunks()).read(["x"]).where(6) == "row 107"


def test_uris_go_through_arrow_file_systems(read, write, tmp_path, monkeypatch):
    system = pyarrow.fs.SubTreeFileSystem(str(tmp_path), pyarrow.fs.LocalFileSystem())
    stand_in = types.SimpleNamespace(from_uri=lambda uri: (system, uri.partition("://")[2]))
    write(CLEAN, "bucket/logs/a.csv")
    write(gzip.compress(CLEAN), "bucket/logs/b.csv.gz")
    write(zipped(CLEAN), "bucket/logs/c.zip")
    pq.write_table(pa.table(TABLE), tmp_path / "bucket/logs/d.parquet")
    monkeypatch.setattr(pyarrow.fs, "FileSystem", stand_in)
    for uri in ("store://bucket/logs/a.csv", "store://bucket/logs/*.gz"):
        assert read(uri, chunk_bytes=1) == TABLE
    assert read("store://bucket/logs/")["site"] == ["a", "b"] * 4
    assert open_log("store://bucket").paths == ()
