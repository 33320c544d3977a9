"""Giving each click to an impression, in DuckDB, which spills to disk. It is given only keys and times.

A click belongs to the latest impression with its key that is not after it. Rows with one key and one time
are one impression, logged more than once.
"""

import contextlib
import tempfile
from collections.abc import Iterator
from typing import Any

import duckdb
import msgspec
import numpy as np
import pyarrow as pa

from gbdtlr.logs.buffers import from_numpy
from gbdtlr.runtime.arrays import Doubles, Ints, Keys
from gbdtlr.runtime.errors import GbdtlrError, quoted

QUANTILES = (0.5, 0.9, 0.99, 1.0)
_SETTINGS: dict[str, Any] = {
    **dict.fromkeys(
        ["autoinstall_known_extensions", "autoload_known_extensions", "preserve_insertion_order"], False
    ),
    "memory_limit": "1500MB",  # with the reader's chunks, the whole join then fits in 4 GB
}
_MATCH = """
create table met as select * from shown semi join clicks using (key) where key != 0;
create table matched as
select c.key, m.time as shown, c.time - m.time as delay, c.key in (select key from met) as known
from clicks c asof left join (select distinct key, time from met) m on c.key = m.key and c.time >= m.time;
create table firsts as select key, shown as time, min(delay) as delay from matched where shown is not null group by all
"""
_COUNT = """
select count(*), count(*) filter (delay <= $1), count(*) filter (delay > $1),
       count(*) filter (known and shown is null), count(*) filter (not known) from matched
"""


class Clicks(msgspec.Struct, frozen=True):
    """What became of them. All but the first add up to the first."""

    total: int
    counted: int
    repeated: int  # on an impression that already has one
    late: int
    early: int  # before any impression with their key
    unmatched: int
    delays: dict[str, float]  # quantiles of the time to an impression's first click, late ones included


class Attribution:
    def __init__(self, database: Any) -> None:
        self._database = database
        for table in ("shown", "clicks"):
            database.execute(f"create table {table} (row bigint, key ubigint, time double)")

    def add(self, table: str, first_row: int, keys: Keys, times: Doubles) -> None:
        columns = np.arange(first_row, first_row + len(keys)), keys, times
        self._database.from_arrow(
            pa.table(list(map(from_numpy, columns)), ["row", "key", "time"])
        ).insert_into(table)

    def match(self, window: float) -> tuple[Ints, Clicks]:
        """The rows of the impressions that were clicked in time, and the fate of all the clicks."""
        ask = self._database.execute
        ask(_MATCH)
        total, in_time, *lost = ask(_COUNT, [window]).fetchone()
        counted, delays = ask(
            "select count(*) filter (delay <= $1), quantile_disc(delay, $2) from firsts",
            [window, list(QUANTILES)],
        ).fetchone()
        rows = ask(
            "select row from met join firsts using (key, time) where delay <= $1", [window]
        ).fetchnumpy()["row"]
        named = {f"{share:.0%}": delay for share, delay in zip(QUANTILES, delays or (), strict=False)}
        return rows, Clicks(total, counted, in_time - counted, *lost, named)  # type: ignore[call-arg]


@contextlib.contextmanager
def attribution(threads: int) -> Iterator[Attribution]:
    with tempfile.TemporaryDirectory(prefix="gbdtlr-") as folder:
        try:
            with duckdb.connect(
                config={**_SETTINGS, "temp_directory": folder, "threads": threads}
            ) as database:
                database.execute("set enable_progress_bar = false")
                yield Attribution(database)
        except (duckdb.IOException, duckdb.OutOfMemoryException) as fault:
            raise GbdtlrError(
                f"The join ran out of room: {quoted(fault, 200)} Set TMPDIR to a folder with more."
            ) from fault
