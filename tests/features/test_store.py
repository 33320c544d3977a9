import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gbdtlr.columns.rows import Rows
from gbdtlr.features.plan import BINNING, FEATURE, Plan, make_fields, quantile_binning
from gbdtlr.features.store import CODE_COLUMN, ROWS, GrowingStore, Store
from gbdtlr.runtime.bags import Bags
from gbdtlr.runtime.hashing import mixed

EMPTY = Store.empty(beliefs=[[0, 1]])


def some_keys(start, stop):
    return mixed(np.arange(start, stop, dtype=np.uint64)) | np.uint64(1)


def admit(store, keys):
    positions = store.admit(keys, np.zeros(len(keys), np.uint32))
    store.entries["counts"][positions, ROWS] += 1
    return store.entries["counts"][positions, CODE_COLUMN]


@given(st.integers(0, 999), st.integers(1, 300), st.integers(1, 400))
def test_rows_share_a_position_exactly_where_they_share_a_cell(seed, rows, values):
    rng = np.random.default_rng(seed)
    keys = rng.integers(values, size=(rows, 4)).astype(np.uint64)
    numbers = np.where(rng.random((rows, 1)) < 0.1, np.nan, rng.normal(size=(rows, 1))).astype(np.float32)
    lists = [rng.choice(values, rng.integers(min(values, 4)), replace=False) for _ in range(rows)]
    ends, items = np.cumsum([0, *map(len, lists)]), np.concatenate(lists).astype(np.uint64)
    bags = Bags(np.column_stack([ends[:-1], ends[1:]]), items, np.ones(len(items), np.float32))
    binning = quantile_binning(0, np.sort(numbers[~np.isnan(numbers)]), 8)
    sources = [(), (0,), (1,), (2,), (3,), (4,), (0, 1), (1, 0, 4), (0, 1, 2, 3)]
    plan = Plan(np.array([binning], BINNING), make_fields([*sources, (5,)], 1), np.empty(0, FEATURE), 0)
    encoded = plan.encode(Rows.of(keys, numbers)._replace(bags=bags))
    bins = np.where(np.isnan(numbers[:, 0]), -1, np.searchsorted(binning[1], numbers[:, 0]))
    cells = np.column_stack([keys.astype(int), bins])
    twin = {}
    expected = [
        [twin.setdefault((f, *row[list(s)]), len(twin)) for f, s in enumerate(sources)] for row in cells
    ]
    assert encoded.x.indices.tolist() == expected
    assert encoded.x.bags.items.tolist() == [
        twin.setdefault((len(sources), item), len(twin)) for item in items
    ]
    assert encoded.fields.tolist() == [cell[0] for cell in twin]


def test_codes_never_move_as_the_store_grows():
    store = GrowingStore(EMPTY)
    first = admit(store, some_keys(0, 100))
    admit(store, some_keys(100, 50_000))
    reopened = GrowingStore(store.frozen())
    assert admit(reopened, some_keys(0, 100)).tolist() == first.tolist() == list(range(1, 101))
    assert admit(reopened, some_keys(60_000, 60_001)).tolist() == [50_001]


def test_the_store_stays_bounded_and_keeps_what_is_used():
    store, regulars = GrowingStore(EMPTY, limit=2000), some_keys(0, 200)
    for day in range(1, 60):
        store.evict()
        codes = admit(store, regulars)
        admit(store, some_keys(1000 * day, 1000 * day + 700))
        assert len(store.entries["counts"]) < 6000
    assert codes.tolist() == list(range(1, 201))
    assert 1000 <= np.count_nonzero(store.frozen().keys()) <= 2000


def test_a_further_array_follows_its_keys():
    store = GrowingStore(Store.empty(beliefs=[[0, 1]], last_seen=[[-1, -1, -1]]), limit=500)
    regulars = some_keys(0, 50)
    admit(store, regulars)
    for day in range(1, 9):
        store.evict()
        admit(store, some_keys(1000 * day, 1000 * day + 400))
        admit(store, regulars)
        positions = store.admit(regulars, np.zeros(50, np.uint32))
        assert (store.entries["last_seen"][positions] == (day - 1 or -1)).all()
        store.entries["last_seen"][positions] = day
    frozen, asked = store.frozen(), some_keys(49, 51)
    assert frozen.entries["last_seen"][frozen.locate(asked, np.zeros(2, np.uint32)), 0].tolist() == [8, -1]
