import pandas as pd

from gbdtlr.logs.demo import DAYS, write_demo


def test_a_day_is_the_same_alone_as_among_others(tmp_path):
    write_demo(whole := tmp_path / "whole.csv", 5000, range(DAYS + 1))
    write_demo(last := tmp_path / "last.csv", 5000, [DAYS])
    log, day = pd.read_csv(whole), pd.read_csv(last)
    assert len(log) == 5500 and log.id.is_unique and log.time.is_monotonic_increasing
    assert day.equals(log[5000:].reset_index(drop=True))
    assert 0.05 < log.click.mean() < 0.2
