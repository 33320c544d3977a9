"""A model of each file format, trained on synthetic rows, still opens and gives the scores that it gave."""

import json
from pathlib import Path

import pytest

import gbdtlr
from gbdtlr.model.file import VERSION


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_saved_model_still_scores_explains_and_learns(version):
    path = Path(__file__).with_name("fixtures") / f"format-{version}.gbdtlr"
    rows = list(map(json.loads, path.with_suffix(".jsonl").read_text("utf-8").splitlines()))
    model = gbdtlr.load(path)
    assert model.predict(rows) == pytest.approx([row["score"] for row in rows], rel=1e-9)
    assert "site x ad" in str(model.explain())
    assert model.update(rows).summary.rows == model.summary.rows + len(rows)
