"""The export's files and refusals, and the two callers."""

import json
import os
import re
import shlex
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gbdtlr
from gbdtlr.export import export, writing

ROOT = Path(__file__).parents[2]


def expected_scores(test_rows):
    return [float(line.rpartition("\t")[2]) for line in Path(test_rows).read_text("utf-8").splitlines()[1:]]


def test_the_test_rows_hold_predicts_scores(model, exported):
    frame = pd.read_csv(exported.test_rows, sep="\t", dtype=str, quoting=3, keep_default_na=False)
    assert list(frame) == [*exported.columns, "gbdtlr_score"]
    scores = expected_scores(exported.test_rows)
    assert model.predict(frame).tolist() == scores and len(set(scores)) > 150


def test_a_live_model_says_that_it_is_frozen(exported):
    assert "exported frozen" in exported.notes[0] and "exported frozen" in exported.header.read_text()


def test_the_library_shows_three_symbols_and_needs_only_libc(exported):
    symbols, needs = (
        subprocess.check_output([*command, exported.library], text=True)
        for command in (["nm", "-D", "--defined-only", "-j"], ["readelf", "-d"])
    )
    assert symbols.split() == ["gbdtlr_column", "gbdtlr_columns", "gbdtlr_predict"]
    assert set(re.findall(r"NEEDED.*\[(\w+)", needs)) <= {"libc", "libm"}


def test_the_c_caller_needs_no_environment(c_caller, exported):
    header, _, rows = exported.test_rows.read_bytes().partition(b"\n")
    found = subprocess.check_output(c_caller("-O2"), input=header + b"\n" + rows * 30, env={})
    np.testing.assert_allclose(
        np.array(found.split(), float), expected_scores(exported.test_rows) * 30, 1e-12
    )


def test_the_java_caller(exported):
    version = shutil.which("javac") and subprocess.check_output(["javac", "-version"], text=True)
    if not (version or "").startswith("javac 17"):
        pytest.skip("It needs JDK 17.")
    options = "--add-modules", "jdk.incubator.foreign", "--enable-native-access=ALL-UNNAMED"
    command = "java", *options, ROOT / "examples/Score.java", exported.library
    found = subprocess.check_output(command, input=exported.test_rows.read_bytes())
    np.testing.assert_allclose(np.array(found.split(), float), expected_scores(exported.test_rows), 1e-12)


def test_the_page_runs_and_replaces_an_earlier_export(cli, click_table, exported, tmp_path, monkeypatch):
    """Its model predicts amounts, has no bags, and has a name that would end a comment in C."""
    monkeypatch.chdir(tmp_path)
    table = click_table()
    table["=*/ #error \x1b"] = table.pop("site")
    gbdtlr.train(table, "price", task="regression", id="id", trees=10).save("ctr.gbdtlr")
    shutil.copytree(exported.library.parent, "native")
    Path("examples").symlink_to(ROOT / "examples")
    first, *rest = re.search(r"```sh\n(.*?)```", (ROOT / "docs/export.md").read_text(), re.DOTALL)[
        1
    ].splitlines()
    done = cli(*shlex.split(first)[1:], "--cpu", "native", "--json")
    assert done.code == 0, done.err
    assert set(json.loads(done.out)["columns"]) == {"banner", "click", "=*/ #error \x1b"}
    found = subprocess.check_output(["sh", "-ec", "\n".join(rest)])
    np.testing.assert_allclose(np.array(found.split(), float), expected_scores("native/test_rows.tsv"), 1e-12)
    assert "#error" not in Path("native/gbdtlr.h").read_text()
    assert "'=*/ #error \\x1b" in Path("native/test_rows.tsv").read_text("utf-8")
    assert sorted(path.name for path in Path("native").iterdir()) == [
        "gbdtlr.h",
        "libgbdtlr.so",
        "test_rows.tsv",
    ]


def test_a_library_that_scores_otherwise_is_not_written(model, exported, tmp_path, monkeypatch):
    plan = model._fitted.plan
    other = replace(model._fitted, plan=replace(plan, blend=plan.blend * 1.001))
    monkeypatch.setattr(writing, "build", lambda *_: exported.library)
    with pytest.raises(gbdtlr.GbdtlrError, match="does not give the model's scores"):
        export(other, tmp_path / "native")
    assert not (tmp_path / "native").exists()


def test_with_no_linker_it_says_what_to_install(cli, small_model_path, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.fspath(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    done = cli("export", small_model_path, "-o", tmp_path / "native")
    assert done.code == 1 and "apt install gcc" in done.err


@pytest.mark.parametrize("cpu", ["pentium9", "a */ b"])
def test_an_unknown_cpu(cli, small_model_path, tmp_path, cpu):
    done = cli("export", small_model_path, "-o", tmp_path / "native", "--cpu", cpu)
    assert done.code == 1 and f"It knows no '{cpu}'" in done.err


@pytest.mark.parametrize("name", ["native", "native/libgbdtlr.so", "native/gbdtlr.h", "native/test_rows.tsv"])
def test_other_files_are_not_replaced(cli, small_model_path, write, tmp_path, name):
    path = write("mine", name)
    done = cli("export", small_model_path, "-o", tmp_path / "native")
    assert done.code == 1 and "exists, and is not" in done.err and path.read_text() == "mine"
