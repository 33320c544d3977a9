import numpy as np
import pyarrow as pa
import pytest

from gbdtlr.logs.synthetic import COLUMNS, synthetic_log, write_synthetic


def generate(rows, **options):
    batches, chances = zip(*synthetic_log(rows, **options), strict=True)
    return pa.Table.from_batches(batches), np.concatenate(chances)


def entropy(p):
    return -(p * np.log(p) + (1 - p) * np.log1p(-p))


def test_shape():
    table, chance = generate(60_000)
    click, hour = table["click"].to_numpy(), table["hour"].to_numpy()
    assert len(COLUMNS) == table.num_columns == 24
    assert len(table["id"].unique()) == 60_000
    assert (hour[0], hour[-1]) == (14102100, 14103023)
    assert (np.diff(hour) >= 0).all()
    assert len(table["device_ip"].unique()) / 60_000 == pytest.approx(1 / 3, abs=0.03)
    assert table.group_by(["site_id", "site_domain"]).aggregate([]).num_rows == len(table["site_id"].unique())
    assert 0.87 < entropy(chance).mean() / entropy(chance.mean()) < 0.90
    assert click.mean() == pytest.approx(0.17, abs=0.01)
    for half in (chance < 0.15, chance >= 0.15):
        assert click[half].mean() == pytest.approx(chance[half].mean(), abs=0.01)


def test_rate():
    assert generate(20_000, rate=0.02)[1].mean() == pytest.approx(0.02, rel=0.05)


def test_the_next_day_is_the_same_world():
    log, _ = generate(20_000)
    assert log.equals(generate(20_000)[0])
    after, _ = generate(2000, first_day=10, days=1, population=20_000)
    other, _ = generate(2000, seed=1)

    def seen(table, name):
        return np.isin(table[name].to_pylist(), log[name].unique().to_pylist()).mean()

    assert after["hour"][0].as_py() == 14103100
    assert seen(after, "device_ip") > 0.6
    assert 0.7 < seen(after, "C17") < 1
    assert seen(after, "id") == seen(other, "device_ip") == 0


def test_written_file(read, tmp_path):
    write_synthetic(path := tmp_path / "log.csv", 100, seed=3)
    expected = generate(100, seed=3)[0].to_pydict()
    assert read(path) == {name.lower(): list(map(str, values)) for name, values in expected.items()}
    assert b'"' not in path.read_bytes()
