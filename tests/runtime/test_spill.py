import os
import tempfile
from pathlib import Path

import numpy as np
import pytest

from gbdtlr import GbdtlrError
from gbdtlr.runtime.spill import Spill


def test_values_past_the_budget_go_to_files_that_are_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    store, value = Spill(1000), (np.arange(100), np.zeros(0), "text")
    assert store.hold(value) is value and not list(tmp_path.iterdir())
    spilled = store.hold(value)
    np.testing.assert_equal(spilled.load(), value)
    store.close()
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux's list of mapped files")
@pytest.mark.parametrize("closed_first", [False, True])
def test_files_go_even_where_a_mapped_one_cannot_be_deleted(tmp_path, monkeypatch, closed_first):
    def as_on_windows(path, *, dir_fd=None, unlink=os.unlink):
        inode = str(os.stat(path, dir_fd=dir_fd).st_ino)
        maps = (line.split() for line in Path("/proc/self/maps").read_text().splitlines())
        if any(words[4] == inode and str(tmp_path) in words[-1] for words in maps):
            raise PermissionError(path)
        unlink(path, dir_fd=dir_fd)

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(os, "unlink", as_on_windows)
    store = Spill(0)
    loaded = store.hold(np.arange(100)).load()
    if closed_first:
        store.close()
        del store
    assert loaded.sum() == 4950 and len(list(tmp_path.glob("*/*"))) == 1
    del loaded
    assert not list(tmp_path.glob("*" if closed_first else "*/*"))


def test_an_unusable_folder_names_the_remedy(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with pytest.raises(GbdtlrError, match="Set TMPDIR"):
        Spill(0).hold(np.arange(100))
