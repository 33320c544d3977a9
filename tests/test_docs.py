"""The commands and code in the docs run as they stand. The page on serving has tests of its own."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from gbdtlr.cli import app

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", ["README.md", "docs/guide.md", "docs/report.md"])
def test_a_pages_examples_run(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("demo", "--rows", 3000).code == 0
    monkeypatch.chdir("gbdtlr-demo")
    lines = [shlex.split(line, comments=True) for block in blocks(page, "sh") for line in block.splitlines()]
    commands = [words[1:] for words in lines if words[:1] == ["gbdtlr"] and words[1] != "serve"]
    assert commands
    for command in commands:
        done = cli(*command)
        assert done.code == 0, done.err
    exec("\n".join(blocks(page, "python")), {})


def test_the_page_on_live_models_runs_in_order(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("demo", "--rows", 3000).code == 0
    monkeypatch.chdir("gbdtlr-demo")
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


def test_the_reference_names_every_option():
    text = (ROOT / "docs/reference.md").read_text("utf-8")
    for command in typer.main.get_command(app).commands.values():
        for name in (parameter.opts[0] for parameter in command.params):
            assert not name.startswith("-") or re.search(rf"{name}\b", text), name


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]+)#?([^)]*)\)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text("utf-8"), re.MULTILINE)
                assert anchor in [heading.lower().replace(" ", "-").replace(",", "") for heading in headings]
