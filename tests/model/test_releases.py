"""Models that each release saved, trained on synthetic rows, still open and give the scores that they gave."""

import json
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from scipy.special import logit

import gbdtlr
from gbdtlr.model.file import VERSION

FIXTURES = Path(__file__).with_name("fixtures")
RELEASED = [1]


@pytest.fixture(params=RELEASED)
def version(request):
    return request.param


@pytest.fixture(params=["timed", "untimed", "classic", "regression"])
def kind(request):
    return request.param


@pytest.fixture
def model(version, kind):
    return gbdtlr.load(FIXTURES / f"format-{version}-{kind}.gbdtlr")


@pytest.fixture
def rows(version):
    """Each holds its score under the name of each kind of model."""
    return list(map(json.loads, (FIXTURES / f"format-{version}.jsonl").read_text("utf-8").splitlines()))


def test_files_frames_and_dicts_score_as_they_did(model, version, kind, rows, write):
    expected, frame = pytest.approx([row[kind] for row in rows], abs=1e-9), pd.DataFrame(rows)
    forms = [
        FIXTURES / f"format-{version}.jsonl",
        write(frame.to_csv(index=False)),
        write(frame.to_csv(index=False, sep=";", decimal=","), "european.csv"),
        write(frame.to_parquet(), "log.parquet"),
        frame.astype({"when": "datetime64[s]"}),
        pl.DataFrame(rows),
    ]
    for form in forms:
        assert model.predict(form) == expected
    assert list(map(model.predict_one, rows)) == expected


def test_it_explains_its_scores(model, kind, rows):
    assert "site" in str(model.explain()) and "site" in model.report().html()
    score = rows[0][kind] if kind == "regression" else logit(rows[0][kind])
    assert model.explain(rows, row=0).score == pytest.approx(score)


def test_it_learns_and_is_saved_in_the_newest_format(model, kind, rows, tmp_path):
    model.save(path := tmp_path / "m")
    assert path.read_bytes()[8] == VERSION
    assert (gbdtlr.load(path).predict(rows) == model.predict(rows)).all()
    model.update(rows).save(path)
    loss = "rmse" if kind == "regression" else "log_loss"
    assert gbdtlr.load(path).evaluate(rows)[loss] < model.evaluate(rows)[loss]
