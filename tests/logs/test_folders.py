"""Folders as Spark and table formats leave them, remote stores, and small files that hold a lot."""

import gzip
import logging
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gbdtlr
from gbdtlr.logs.log import open_log


@pytest.fixture
def partitions(write, tmp_path):
    for device, click in (("pc", 0), ("phone", 1)):
        rows = "".join(f"{click if row % 4 else 1 - click},s{row % 7}\n" for row in range(200))
        write("click,site\n" + rows, f"run=3/log/device={device}/part-0.csv")
    for junk in ("_temporary/0/part-9.csv", "_metadata", "device=pc/.part-0.csv.crc", "_SUCCESS"):
        write("junk\n1\n", f"run=3/log/{junk}")
    return tmp_path / "run=3/log"


@pytest.mark.parametrize("pattern", ["", "/*", "/*/*", "/**/*.csv", "/device=*/part-*"])
def test_partition_folders_are_columns_and_junk_is_passed_over(read, partitions, pattern):
    found = read(f"{partitions}{pattern}")
    assert list(found) == ["click", "site", "device"]
    assert found["device"] == ["pc"] * 200 + ["phone"] * 200


def test_one_partition_can_be_scored(partitions):
    model = gbdtlr.train(partitions, "click", trees=2)
    np.testing.assert_array_equal(model.predict(partitions / "device=phone"), model.predict(partitions)[200:])


@pytest.mark.parametrize(
    ("marker", "kind"),
    [
        ("_delta_log/0.json", "Delta"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/v1.metadata.json", "Iceberg"),
    ],
)
@pytest.mark.parametrize("pattern", ["", "/data/day=1", "/**/*.parquet"])
def test_a_table_format_is_refused(write, tmp_path, marker, kind, pattern):
    write("{}", marker)
    for name in "ab":
        pq.write_table(pa.table({"click": [1]}), write("", f"data/day=1/{name}.parquet"))
    with pytest.raises(gbdtlr.GbdtlrError, match=f"{kind} table"):
        open_log(f"{tmp_path}{pattern}")


def test_a_remote_star_stays_in_its_folder(s3, read):
    uri, system = s3
    for name in ("a.csv", "deeper/b.csv", "_temporary/c.csv"):
        with system.open_output_stream(f"logs/stars/{name}") as stream:
            stream.write(f"click,name\n1,{name}\n".encode())
    assert read(uri("stars/*.csv"))["name"] == ["a.csv"]
    assert read(uri("stars/**/*.csv"))["name"] == ["a.csv", "deeper/b.csv"]


@pytest.mark.parametrize("form", ["gzip", "parquet"])
def test_a_remote_file_takes_few_requests(s3, caplog, form):
    uri, system = s3
    numbers = np.random.default_rng(0).integers(2**60, size=(10, 110_000))
    with system.open_output_stream(f"logs/{form}") as stream:
        if form == "gzip":
            stream.write(gzip.compress(b"a\n" + "\n".join(map(str, numbers.ravel().tolist())).encode(), 1))
        else:
            pq.write_table(pa.table(list(numbers), list("abcdefghij")), stream)
    with caplog.at_level(logging.INFO, "werkzeug"):
        caplog.clear()
        chunks = list(open_log(uri(form)).chunks(["a"]))
    assert sum(chunk.read(["a"]).rows for chunk in chunks) == numbers[: 10 if form == "gzip" else 1].size
    assert 0 < len(caplog.records) <= 20
    assert form == "gzip" or chunks[0].parts[0].schema.names == ["a"]


def capped(code, *arguments):
    """Run with little memory and processor time to spare, once all is loaded."""
    start = """
import resource, sys, gbdtlr
model = gbdtlr.load(sys.argv[1])
row = {"site": "news", "banner": 1, "price": 1}
model.predict([row]), model.predict_one(row), gbdtlr.train
used = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (used + 2**30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(sum(resource.getrusage(0)[:2])) + 5,) * 2)
"""
    return subprocess.run([sys.executable, "-c", start + code, *arguments], capture_output=True, text=True)


def test_a_small_file_of_huge_repeated_text_is_refused(small_model_path, tmp_path):
    site = pa.DictionaryArray.from_arrays(np.zeros(20_000, np.int32), ["x" * 500_000])
    table = pa.table({"site": site, "banner": [1] * 20_000, "price": [1] * 20_000})
    pq.write_table(table, tmp_path / "log", compression="zstd", store_schema=False)
    done = capped("model.predict(sys.argv[2])", small_model_path, tmp_path / "log")
    assert "column 'site' repeats texts of 500,000 bytes" in done.stderr


def test_combining_marks_take_linear_time(small_model_path):
    code = """
marks = "a" + "\\u0301" * 200_000 + "\\u0316" * 200_000
row |= {"site": marks, marks: 1}
print(model.predict_one(row) == model.predict([row])[0])
"""
    assert capped(code, small_model_path).stdout == "True\n"
