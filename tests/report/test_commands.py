import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from gbdtlr import GbdtlrError
from gbdtlr.cli import app

TRAIN = "train days.csv --label click --time time --ignore amount,note --trees 3 --threads 1 -o new.gbdtlr"


@pytest.fixture
def folder(tmp_path, monkeypatch, days, later, models):
    monkeypatch.chdir(tmp_path)
    days.to_csv("days.csv", index=False)
    later.to_csv("later.csv", index=False)
    later.drop(columns="price").to_csv("short.csv", index=False)
    models["default"].save("old.gbdtlr")
    return tmp_path


def run(command):
    return CliRunner().invoke(app, command.split(), catch_exceptions=False).stdout


def test_train_reports_on_the_rows_held_back(folder):
    found = json.loads(run(f"{TRAIN} --by 设备,slot,price --report page.html --json"))
    values = {name: {part["value"] for part in by["slices"]} for name, by in found["by"].items()}
    assert values["设备"] == {"手机", "平板", "smart TV", "desktop", "(missing)"}
    assert values["slot"] == {"-1", "0", "1", "2", "3", "4"}
    assert "(missing)" in values["price"] and len(values["price"]) == 11
    assert sum(part["rows"] for part in found["over_time"]) == found["validation"]["rows"]
    assert f"{found['validation']['ne']:.4f}" in (folder / "page.html").read_text(encoding="utf-8")


def test_train_and_evaluate_print_the_same_segments(folder):
    trained = run(f"{TRAIN} --test later.csv --by note")
    assert trained[trained.index("\nnote ") : trained.index("\nSaved")] in run(
        "evaluate new.gbdtlr later.csv --by note"
    )
    assert max(map(len, trained.splitlines())) <= 100


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{TRAIN} --report days.csv", "also an input"),
        (f"{TRAIN} --report new.gbdtlr", "also an input"),
        (f"{TRAIN} --test later.csv --report later.csv", "also an input"),
        (f"{TRAIN} --test short.csv", "test log cannot be scored.*price"),
        (f"{TRAIN} --by note", "needs a separate log"),
        (f"{TRAIN} --by sloot", "Did you mean 'slot'"),
        ("evaluate old.gbdtlr later.csv --report old.gbdtlr", "also an input"),
        ("explain old.gbdtlr --row 1", "needs a log"),
    ],
)
def test_mistakes_are_refused_before_any_work(folder, command, message):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(GbdtlrError, match=message):
        run(command)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_explain_counts_rows_from_one(folder, models, later):
    model = models["default"]
    found = json.loads(run("explain old.gbdtlr later.csv --row 1 --json"))
    assert found["prediction"] == pytest.approx(model.predict(later)[0])
    assert run("explain old.gbdtlr").strip() == str(model.explain())


@pytest.mark.parametrize(
    ("command", "unwanted"), [("--help", "numpy"), ("evaluate old.gbdtlr later.csv --by note", "matplotlib")]
)
def test_commands_import_only_what_they_need(folder, command, unwanted):
    args = [sys.executable, "-X", "importtime", "-m", "gbdtlr", *command.split()]
    imported = subprocess.run(args, capture_output=True, text=True, check=True).stderr
    assert "gbdtlr.cli" in imported
    assert unwanted not in imported
