import tempfile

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


def test_an_unusable_folder_names_the_remedy(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with pytest.raises(GbdtlrError, match="Set TMPDIR"):
        Spill(0).hold(np.arange(100))
