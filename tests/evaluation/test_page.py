import re
import shlex
from pathlib import Path


def test_the_page_on_evaluation_runs_in_order(cli, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/evaluation.md").read_text("utf-8")
    code, command = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    assert cli("demo", "--rows", 3000).code == 0
    monkeypatch.chdir("gbdtlr-demo")
    exec(code, names := {})
    assert f"{names['found']['gauc']:.4f} ±" in cli(*shlex.split(command)[1:]).out
