"""On a real local Spark, whose one Python worker is used again for each task."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gbdtlr.spark

sql = pytest.importorskip("pyspark.sql", reason="`make ends` installs it")

LOCAL = {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
THROUGH_CONNECT = """
import sys, gbdtlr.spark
from pyspark.sql import SparkSession
settings = {"spark.connect.grpc.binding.address": "127.0.0.1", "spark.ui.enabled": "false"}
with SparkSession.builder.config(map=settings).remote("local[1]").getOrCreate() as spark:
    scored = gbdtlr.spark.predict(gbdtlr.load(sys.argv[1]), spark.read.csv(sys.argv[2], header=True))
    print(*(row.prediction for row in scored.collect()))
"""


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.sql.session.timeZone": "Asia/Tokyo",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "64",
    }
    builder = sql.SparkSession.builder.master("local[1]").config(map=settings)
    with mock.patch.dict(os.environ, LOCAL), builder.getOrCreate() as session:
        yield session


def assert_equal_scores(scored, key, expected):
    found = {row[key]: row["prediction"] for row in scored.collect()}
    assert found == expected and len(set(found.values())) > 3


@pytest.mark.parametrize("types", ["", "id string, site string, banner int, price decimal(8,2), click int"])
def test_scores_equal_predicts(spark, small_model, small_log, click_table, types):
    frame = (spark.read.schema(types) if types else spark.read).csv(str(small_log), header=True)
    expected = dict(zip(click_table()["id"], small_model.predict(small_log), strict=True))
    assert_equal_scores(gbdtlr.spark.predict(small_model, frame.repartition(3)), "id", expected)


def test_records_lists_text_and_vectors(spark, shop, shop_model, nest, tmp_path):
    rows = [nest(row) | {"n": n} for n, row in enumerate(shop(200, seed=1).to_dict("records"))]
    rows[0]["user"], rows[1]["ad"]["tags"] = None, None
    pq.write_table(pa.Table.from_pylist(rows), path := tmp_path / "log.parquet")
    nested, expected = spark.read.parquet(str(path)), dict(enumerate(shop_model.predict(rows)))
    flat = nested.select("*", nested.user.id.alias("user.id"), nested.user.seen.alias("user.seen"))
    for frame in (nested, flat.drop("user"), nested.withColumn("user", sql.functions.to_json("user"))):
        assert_equal_scores(gbdtlr.spark.predict(shop_model, frame), "n", expected)


def test_sparks_own_vectors_and_variants(spark, shop, shop_model, nest):
    from pyspark.ml.linalg import Vectors

    rows = [nest(row) | {"n": n} for n, row in enumerate(shop(20, seed=1).to_dict("records"))]
    vectors = [None, Vectors.sparse(12, {3: 1.0}), *(Vectors.dense(row["query"]) for row in rows[2:])]
    rows[0]["query"], rows[1]["query"] = None, vectors[1].toArray().tolist()
    cells = [(json.dumps(row["user"]), json.dumps(row["ad"]), vectors[row["n"]], row["n"]) for row in rows]
    frame = spark.createDataFrame(cells, ["user", "ad", "query", "n"]).coalesce(1)
    if hasattr(sql.functions, "parse_json"):  # since version 4
        frame = frame.withColumn("user", sql.functions.parse_json("user"))
    scored = gbdtlr.spark.predict(shop_model, frame)
    assert_equal_scores(scored, "n", dict(enumerate(shop_model.predict(rows))))
    assert [row.query for row in scored.collect()] == vectors


def test_times_and_long_ids_beside_nulls(spark, tmp_path):
    random = np.random.default_rng(0)
    hours, users = np.sort(random.integers(500, size=3000)), random.integers(8, size=3000)
    log = {
        "at": pd.to_datetime(1.7e9 + 3600 * hours, unit="s", utc=True).as_unit("us"),
        "user": pa.array(2**62 + users, mask=users == 7),
        "click": random.random(3000) < 0.1 + 0.3 * (users % 2) + 0.4 * (hours % 24 < 8),
        "n": np.arange(3000),
    }
    pq.write_table(pa.table(log), path := tmp_path / "log.parquet")
    model = gbdtlr.train(path, "click", time="at", id="n", trees=5)
    scored = gbdtlr.spark.predict(model, spark.read.parquet(str(path)))
    assert_equal_scores(scored, "n", dict(enumerate(model.predict(path))))


def test_other_columns_pass_through(spark, small_model):
    frame = spark.sql(
        "select 'news' Site, 1005 banner, 2.5 price, 1 `a.b`, 2 twin, 3 twin, map('k', array(1)) m, '{1: 2' j"
    )
    scored = gbdtlr.spark.predict(small_model, frame, output="p.click")
    score = small_model.predict_one({"site": "news", "banner": 1005, "price": 2.5})
    assert scored.dtypes == [*frame.dtypes, ("p.click", "double")]
    assert tuple(scored.first()) == (*frame.first(), score)
    assert gbdtlr.spark.predict(small_model, frame.where("price < 0")).collect() == []


class Counted(gbdtlr.Model):
    """Leaves a line in a file whenever it is unpickled."""

    def __reduce__(self):
        return eval, (
            "[print(file=open(path, 'a'), flush=True), model][1]",
            {"path": self.path, "model": gbdtlr.Model(self._fitted)},
        )


def test_the_model_is_sent_once(spark, small_model, small_log, write):
    model = Counted(small_model._fitted)
    model.path = os.fspath(loads := write("", "loads"))
    frame = spark.read.csv(str(small_log), header=True).repartition(4)
    assert len(gbdtlr.spark.predict(model, frame).collect()) == 500
    assert loads.read_text() == "\n"


def test_spark_connect(small_model, small_model_path, small_log, tmp_path):
    pytest.importorskip("grpc", reason="`make newest` installs it")
    command = [sys.executable, "-c", THROUGH_CONNECT, small_model_path, small_log]
    scores = subprocess.check_output(command, cwd=tmp_path, env=os.environ | LOCAL).split()
    assert list(map(float, scores)) == small_model.predict(small_log).tolist()


def test_the_pages_example_runs(spark, small_model, small_log, tmp_path, monkeypatch):
    page = Path(__file__).parents[1].joinpath("docs/spark-mlflow.md").read_text("utf-8")
    code = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0]
    monkeypatch.chdir(tmp_path)
    small_model.save("ctr.gbdtlr")
    # The JVM's working folder is not this one.
    code = code.replace("next-day.csv", str(small_log)).replace('"scores"', repr(str(tmp_path / "scores")))
    exec(code, {"spark": spark})
    assert pq.read_table("scores")["prediction"].to_pylist() == small_model.predict(small_log).tolist()


def test_faults_are_named(spark, small_model):
    frame = spark.sql("select 'news' site, 1005 banner, 'cheap' price")
    with pytest.raises(gbdtlr.GbdtlrError, match=r"no column 'price'. Did you mean 'prise'"):
        gbdtlr.spark.predict(small_model, frame.withColumnRenamed("price", "prise"))
    with pytest.raises(gbdtlr.GbdtlrError, match="both named 'site'"):
        gbdtlr.spark.predict(small_model, frame.select("*", "site"))
    with pytest.raises(gbdtlr.GbdtlrError, match=r"already has a column 'Site'. Name another with output="):
        gbdtlr.spark.predict(small_model, frame, "Site")
    with pytest.raises(Exception, match="column 'price' holds 'cheap'"):
        gbdtlr.spark.predict(small_model, frame).collect()
