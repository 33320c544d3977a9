import os
import runpy
import struct
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import gbdtlr
from gbdtlr import GbdtlrError
from gbdtlr.model import file

DAMAGE = Path(__file__).with_name("damage.py")
PREFIX, opened, sealed = map(runpy.run_path(DAMAGE).get, ("PREFIX", "opened", "sealed"))


def test_a_seed_gives_one_file_on_any_threads(click_table, tmp_path):
    def saved(**options):
        gbdtlr.train(click_table(5000), "click", trees=10, **options).save(tmp_path / "m")
        return (tmp_path / "m").read_bytes()

    assert saved(threads=1) == saved(threads=2) != saved(seed=1)


@pytest.mark.parametrize("mapped", [False, True])
def test_a_loaded_model_saves_the_same_bytes(small_model_path, tmp_path, mapped):
    file.save(file.load(small_model_path, mapped=mapped), tmp_path / "m")
    assert (tmp_path / "m").read_bytes() == small_model_path.read_bytes()


def test_truncated_files(small_model_path, write):
    data = small_model_path.read_bytes()
    for size in (3, 63, 64, 200, len(data) - 1):
        with pytest.raises(GbdtlrError, match="is truncated"):
            gbdtlr.load(write(data[:size]))


def test_any_altered_byte_is_noticed(small_model_path, write):
    data = small_model_path.read_bytes()
    for at in (*range(64), *range(64, len(data), len(data) // 50), len(data) - 1):
        with pytest.raises(GbdtlrError, match="model"):
            gbdtlr.load(write(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]))


def test_what_is_not_a_readable_model(small_model_path, small_log, write, tmp_path):
    huge = PREFIX.pack(b"\x89GBDTLR\n", file.VERSION, 64, 3 << 30, b"")
    for path, message in [
        (write(sealed(*opened(small_model_path), file.VERSION + 1), "newer"), "newer.*Upgrade"),
        (write(huge, "huge"), "limit of 2 GiB"),
        (write(b"", "empty"), "not a gbdtlr model"),
        (small_log, "not a gbdtlr model"),
        (tmp_path, "Cannot read"),
        (tmp_path / "absent", "Cannot read"),
    ]:
        with pytest.raises(GbdtlrError, match=message):
            gbdtlr.load(path)


@pytest.mark.parametrize(
    ("array", "word", "value"),
    [
        ("forest.feature", 0, 1000),
        ("forest.left", 0, 0),
        ("plan.fields", 0, 5),
        ("plan.features", 0, 99),
        ("plan.features", 1, 1000),
        ("plan.binnings", 0, 1000),
        ("head.bounds", 2, 1000),
        ("entries.beliefs", 3, 0x7F800000),
        ("store.slots", 2, 10**6),
    ],
)
def test_an_index_out_of_range_is_refused(small_model_path, write, array, word, value):
    header, arrays = opened(small_model_path)
    struct.pack_into("<i", arrays, header["arrays"][array]["offset"] + 4 * word, value)
    with pytest.raises(GbdtlrError, match=r"damaged.*see (its|their)"):
        gbdtlr.load(write(sealed(header, arrays)))


def test_no_damaged_file_makes_a_kernel_read_out_of_bounds(tmp_path):
    """Numba checks bounds only in kernels that it compiles afresh, so this needs a process and a cache of its own."""
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_OPT": "0", "NUMBA_CACHE_DIR": str(tmp_path)}
    run = subprocess.run([sys.executable, DAMAGE, tmp_path], env=checked, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert all(30 < int(scored) < 270 for scored in run.stdout.split()), run.stdout


def test_a_further_array_of_the_store_is_saved_and_kept_by_updates(small_model, click_table, tmp_path):
    model = small_model._fitted
    extra = np.full((len(model.store.entries["counts"]), 3), 7, np.float32)
    file.save(
        replace(model, store=replace(model.store, entries=model.store.entries | {"extra": extra})),
        tmp_path / "m",
    )
    entries = (
        gbdtlr.load(tmp_path / "m")
        .update(click_table(seed=1) | {"banner": list(range(500))}, force=True)
        ._fitted.store.entries
    )
    assert len(entries["extra"]) > len(extra) and (entries["extra"] == 7).all()


def test_rare_ids_are_not_stored(click_table, tmp_path):
    devices = ["common-device" if at % 2 else f"rare-device-{at // 10}" for at in range(500)]
    accounts = [987654321000 + at // 5 for at in range(500)]
    table = click_table() | {"device": devices, "account": accounts}
    gbdtlr.train(table, "click", trees=5).save(tmp_path / "m")
    data = (tmp_path / "m").read_bytes()
    assert b"common-device" in data
    for raw in (b"rare-device", b"987654321", struct.pack("<q", accounts[0]), table["id"][0].encode()):
        assert raw not in data
