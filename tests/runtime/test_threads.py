import os

import pytest

from gbdtlr.runtime.threads import over_ranges, usable_cores


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000\n"}, 8),
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
    ],
)
def test_a_quota_caps_the_cores(write, tmp_path, monkeypatch, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    for name, text in files.items():
        write(text, name)
    assert usable_cores(tmp_path) == cores


@pytest.mark.parametrize("threads", [1, 2])
def test_nested_ranges_end_and_keep_their_bounds(threads):
    seen = []
    over_ranges(lambda *_: over_ranges(lambda *span: seen.append(span), 5, 3, threads), 4, 1, threads)
    assert sorted(seen) == [(0, 3)] * 4 + [(3, 5)] * 4
