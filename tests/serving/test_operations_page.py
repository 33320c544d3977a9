"""The code in docs/operations.md runs as it stands, but for its port."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from gbdtlr.logs.demo import DAYS, write_demo
from gbdtlr.serving.server import bind

PAGE = (Path(__file__).parents[2] / "docs" / "operations.md").read_text()


def blocks(language, text=PAGE):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL))


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("jq")), reason="needs curl and jq")
@pytest.mark.parametrize("loop", ["daily", "live"])
def test_the_loop(tmp_path, loop):
    (folder := tmp_path / "gbdtlr-demo").mkdir()
    for name, days in (("days.csv", range(DAYS)), ("next-day.csv", [DAYS])):
        write_demo(folder / name, 20_000, days)
    log = tmp_path / "log"
    section = PAGE.partition(f"\n## The {loop} loop")[2].partition("\n## ")[0]
    with bind("127.0.0.1", 0) as free:
        script = re.sub(r"\b8000\b", str(free.getsockname()[1]), blocks("sh", section))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with log.open("wb") as stream:
        shell = subprocess.Popen(
            ["bash", "-euo", "pipefail", "-c", script],
            cwd=folder,
            env=os.environ | {"PATH": path, "TMPDIR": str(tmp_path), "no_proxy": "127.0.0.1"},
            stdout=stream,
            stderr=stream,
            start_new_session=True,
        )
    try:
        assert shell.wait(400) == 0, log.read_text()
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    swap, back = re.findall(r"Swapped version (\w+) for (\w+)", log.read_text())
    assert back[0] == swap[1] and (back[1] == swap[0]) == (loop == "daily")  # a snapshot is a new version


def test_the_python_client(server, model, rows):
    names = {}
    exec(blocks("python"), names)
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    assert names["score"](columns, f"127.0.0.1:{server.port}").tolist() == model.predict(rows).tolist()
