import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gbdtlr.features.fields import BINNING, make_fields, quantile_binning
from gbdtlr.features.table import Table, encode
from gbdtlr.runtime.hashing import mixed


def some_keys(start, stop):
    return mixed(np.arange(start, stop, dtype=np.uint64)) | np.uint64(1)


def admit(table, keys):
    slots = table.admit(keys, np.zeros(len(keys), np.uint32))
    table.entries["usage"][slots] += 1
    return table.entries["code"][slots]


@given(st.integers(0, 999), st.integers(1, 300), st.integers(1, 400))
def test_rows_share_a_slot_exactly_where_they_share_a_cell(seed, rows, values):
    rng = np.random.default_rng(seed)
    keys = rng.integers(values, size=(rows, 4)).astype(np.uint64)
    numbers = np.where(rng.random((rows, 1)) < 0.1, np.nan, rng.normal(size=(rows, 1))).astype(np.float32)
    binning = quantile_binning(0, np.sort(numbers[~np.isnan(numbers)]), 8)
    atoms = [(), (0,), (1,), (2,), (3,), (4,), (0, 1), (1, 0, 4), (0, 1, 2, 3)]
    coded = encode(np.array([binning], BINNING), make_fields(atoms, np.ones(len(atoms))), keys, numbers)
    bins = np.where(np.isnan(numbers[:, 0]), -1, np.searchsorted(binning[1], numbers[:, 0]))
    cells = np.column_stack([keys.astype(int), bins])
    twin = {}
    expected = [
        [twin.setdefault((f, *row[list(a)]), len(twin)) for f, a in enumerate(atoms)] for row in cells
    ]
    assert coded.slots.tolist() == expected
    assert coded.fields.tolist() == [cell[0] for cell in twin]


def test_codes_never_move_as_the_table_grows():
    table = Table(np.ones(1))
    first = admit(table, some_keys(0, 100))
    admit(table, some_keys(100, 50_000))
    reopened = Table(np.ones(1), table.packed(), table.codes)
    assert admit(reopened, some_keys(0, 100)).tolist() == first.tolist() == list(range(1, 101))
    assert admit(reopened, some_keys(60_000, 60_001)).tolist() == [50_001]


def test_the_table_stays_bounded_and_keeps_what_is_used():
    table, regulars = Table(np.ones(1), limit=2000), some_keys(0, 200)
    for day in range(1, 60):
        codes = admit(table, regulars)
        admit(table, some_keys(1000 * day, 1000 * day + 700))
        assert len(table.entries) < 6000
    assert codes.tolist() == list(range(1, 201))
    assert 1000 <= np.count_nonzero(table.packed()["key"]) <= 2000
