"""What only a real process can show: signals, pipes, limits, imports and forks."""

import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

MAIN = "from gbdtlr.cli import main\nmain()"


def python(code, *args, env=None, **streams):
    return subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, args)],
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams,
        env=os.environ | (env or {}),
        text=True,
        timeout=300,
    )


def imported(*args):
    run = python(f"import atexit, sys\natexit.register(lambda: print(*sys.modules))\n{MAIN}", *args)
    assert run.returncode == 0, run.stderr
    return set(run.stdout.splitlines()[-1].split())


def test_help_imports_nothing_heavy():
    assert not imported("train", "--help") & {"numpy", "pyarrow", "numba", "lightgbm", "sklearn"}


def test_scoring_imports_no_trainer(small_model_path, small_log):
    assert not imported("predict", small_model_path, small_log) & {"lightgbm", "sklearn", "pandas", "polars"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_during_a_write_leaves_the_old_output(small_model_path, small_log, write, tmp_path, number):
    out, temporary = write("p\n0.5", "out/scores.csv"), tmp_path / "tmp"
    temporary.mkdir()
    code = f"""
        import os, signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        os.fsync = lambda _: signal.raise_signal({number})
        import gbdtlr.cli
        gbdtlr.cli.main()
    """
    arguments = ["predict", small_model_path, "-", "-o", out]
    run = python(code, *arguments, input=small_log.read_text(), env={"TMPDIR": str(temporary)})
    assert out.read_text() == "p\n0.5" and "Traceback" not in run.stderr
    if number != signal.SIGKILL:
        assert run.returncode == 128 + number
        assert list(out.parent.iterdir()) == [out] and not list(temporary.iterdir())


def test_a_full_disk_leaves_the_old_model(small_model_path, click_table, csv_text, write):
    model, log = write(small_model_path.read_bytes(), "out/m"), write(csv_text(click_table(seed=1)))
    limit = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))\n"
    run = python(
        limit + MAIN, "update", small_model_path, log, "-o", model, env={"PYTHONDONTWRITEBYTECODE": "1"}
    )
    assert run.returncode == 1 and run.stderr.splitlines()[-1].startswith("Error: Cannot write")
    assert model.read_bytes() == small_model_path.read_bytes() and list(model.parent.iterdir()) == [model]


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_a_closed_pipe_ends_quietly(small_model_path, small_log, command):
    reader, writer = os.pipe()
    os.close(reader)
    run = python(MAIN, command, small_model_path, small_log, stdout=writer, env={"PYTHONUNBUFFERED": ""})
    os.close(writer)
    assert run.returncode == 1 and "Error" not in run.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_standard_output_is_one_message(small_model_path, small_log):
    with Path("/dev/full").open("w") as full:
        run = python(MAIN, "evaluate", small_model_path, small_log, stdout=full, env={"PYTHONUNBUFFERED": ""})
    assert run.returncode == 1 and run.stderr.endswith("No space left on device\n")


def test_a_kernel_runs_where_no_folder_is_writable(write, tmp_path):
    write("from gbdtlr.runtime.jit import kernel\n@kernel\ndef double(x): return 2 * x", "doubling.py")
    blocked = write("", "__pycache__")  # a file stops even root from making the folder
    homes = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked / "home"))
    run = python(
        f"import sys; sys.path.append({str(tmp_path)!r}); import doubling; print(doubling.double(2))",
        env=homes,
    )
    assert (run.stdout, run.stderr) == ("4\n", "")


def test_scoring_and_training_after_a_fork(click_table, csv_text, write):
    code = """
        import os, signal, sys
        import gbdtlr

        def train():
            return gbdtlr.train(sys.argv[1], "click", trees=5, threads=2)

        model = train()
        expected = model.predict(sys.argv[1], threads=2)
        if child := os.fork():
            sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        signal.alarm(60)
        for found in (model, train()):
            assert (found.predict(sys.argv[1], threads=2) == expected).all()
    """
    run = python(code, write(csv_text(click_table(9000))))
    assert run.returncode == 0, run.stderr


def test_ids_send_no_control_characters_to_a_terminal(small_model_path, write):
    log = write("id,site,banner,price\na\x1b[2Jb,news,1005,1\n")
    screen, terminal = os.openpty()
    run = python(MAIN, "predict", small_model_path, log, stdout=terminal)
    assert run.returncode == 0, run.stderr
    shown = os.read(screen, 1000)
    os.close(screen)
    os.close(terminal)
    assert b"a\\x1b[2Jb," in shown
