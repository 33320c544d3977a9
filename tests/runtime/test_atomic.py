import os
import stat

import pytest

from gbdtlr import GbdtlrError
from gbdtlr.runtime.atomic import check_output, replacing


def test_an_interrupted_write_changes_nothing(write, tmp_path):
    path = write("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as stream:
        stream.write(b"new")
        raise KeyboardInterrupt
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_a_link_and_its_file_mode_survive(write, tmp_path):
    path, link = write("old"), tmp_path / "link"
    path.chmod(0o600)
    link.symlink_to(path)
    with replacing(link) as stream:
        stream.write(b"new")
    assert link.is_symlink() and path.read_text() == "new" and stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_pipe_is_written_in_place(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with replacing(pipe) as stream:
            stream.write(b"new")
        assert reader.read() == b"new"


def test_bad_outputs(write, tmp_path):
    log = write("rows")
    (tmp_path / "soft").symlink_to(log)
    (tmp_path / "hard").hardlink_to(log)
    (tmp_path / "loop").symlink_to("loop")
    cases = dict.fromkeys(["./log.csv", "soft", "hard"], "also an input")
    cases |= {
        ".": "is a folder",
        "new/": "is a folder",
        "new/m": "does not exist",
        "loop/m": "does not exist",
    }
    for name, message in cases.items():
        with pytest.raises(GbdtlrError, match=message):
            check_output(f"{tmp_path}/{name}", None, [log])
