"""The commands and code in the docs run as they stand. The page on serving has tests of its own."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
from scipy.special import logit

import gbdtlr
from gbdtlr.cli import app

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def table(page, first_heading):
    """The cells of a page's table."""
    text = (ROOT / page).read_text("utf-8").partition(f"\n| {first_heading} |")[2].partition("\n\n")[0]
    return [
        [cell.strip(" `") for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in text.splitlines()[2:]
    ]


@pytest.fixture(scope="module")
def small_demo(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    assert cli("demo", "--rows", 3000, "-o", folder).code == 0
    return folder


@pytest.fixture
def in_demo(small_demo, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(small_demo, tmp_path / "gbdtlr-demo"))


@pytest.mark.parametrize("page", ["README.md", "docs/guide.md", "docs/report.md"])
def test_a_pages_examples_run(page, cli, in_demo):
    lines = [shlex.split(line, comments=True) for block in blocks(page, "sh") for line in block.splitlines()]
    commands = [words[1:] for words in lines if words[:1] == ["gbdtlr"] and words[1] != "serve"]
    assert commands
    for command in commands:
        done = cli(*command)
        assert done.code == 0, done.err
    exec("\n".join(blocks(page, "python")), {})


def test_the_page_on_live_models_runs_in_order(cli, in_demo):
    names = {}
    for language, block in re.findall(
        r"```(\w+)\n(.*?)```", (ROOT / "docs/live.md").read_text("utf-8"), re.DOTALL
    ):
        if language == "python":
            exec(block, names)
        else:
            assert (done := cli(*shlex.split(block)[1:])).code == 0, done.err
    replayed = names["pd"].read_csv("replayed.csv").click
    assert names["score"] == pytest.approx(replayed.iloc[-1], rel=1e-9)


def test_the_page_on_evaluation_runs_in_order(cli, in_demo):
    (code,), (command,) = (blocks("docs/evaluation.md", language) for language in ("python", "sh"))
    exec(code, names := {})
    assert f"{names['found']['gauc']:.4f} ±" in cli(*shlex.split(command)[1:]).out


def test_the_demo_shows_each_stage_at_work_and_gives_the_worked_row(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    demo = json.loads(cli("demo", "-o", ".", "--json").out)
    alone = demo["test"]["models"]["LR alone"]
    assert alone["gain"] > 0.01 and alone["gain_interval"][0] > 0
    assert demo["factors"]["pairs"] == [["user_id", "product"]] and "list" in demo["columns"]["tags"]

    page, past, day = "docs/method.md", pd.read_csv("days.csv"), pd.read_csv("next-day.csv")
    text = (ROOT / page).read_text("utf-8")
    for column in ("user_id", "product"):
        own = past.click[past[column] == day[column][7]]
        assert f"{own.sum():,} of {len(own):,}" in text
    train, explain = (shlex.split(block)[1:] for block in blocks(page, "sh"))
    assert cli(*train).code == 0
    leaves = [(day.eval(tests), float(weight), ours) for _, tests, weight, ours in table(page, "tree")]
    intercept = float(re.search(r"intercept of (\S+),", text)[1])
    by_hand = intercept + sum(inside * weight for inside, weight, _ in leaves)
    np.testing.assert_allclose(by_hand, logit(gbdtlr.load("tiny.gbdtlr").predict(day)), atol=0.02)
    assert all(inside[7] == int(ours) for inside, _, ours in leaves)

    found = json.loads(cli(*explain, "--json").out)
    parts = {part["column"]: part["contribution"] for part in found["contributions"]}
    stated = {name: float(part) for name, _, part in table(page, "column")}
    real = {name: parts.pop(name) for name in stated if name in parts}
    real |= {"baseline": found["baseline"], "the other nine": sum(parts.values()), "total": found["score"]}
    assert stated == pytest.approx(real, abs=0.25)  # another release of LightGBM may grow other trees


def test_the_reference_names_every_option():
    text = (ROOT / "docs/reference.md").read_text("utf-8")
    for command in typer.main.get_command(app).commands.values():
        for name in (parameter.opts[0] for parameter in command.params):
            assert not name.startswith("-") or re.search(rf"{name}\b", text), name


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]+)#?([^)]*)\)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text("utf-8"), re.MULTILINE)
                assert anchor in [heading.lower().replace(" ", "-").replace(",", "") for heading in headings]
