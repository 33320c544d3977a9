"""A row given as a dict is read as a table of that row is, or refused as the table would be."""

import numpy as np
import pytest

from gbdtlr.columns.codec import Codec
from gbdtlr.columns.dicts import Speller
from gbdtlr.columns.schema import Schema
from gbdtlr.columns.spelt_rows import RowReader, read_rows
from gbdtlr.runtime.errors import GbdtlrError

COLUMNS = (
    Codec("user", category=True, exact="digits"),
    Codec("level", number=True, category=True, lenient=True),
    Codec("price", number=True, lenient=True, decimal=","),
    Codec("joined", number=True, time_format="iso", age=True, lenient=True),
)
SCHEMA = Schema(COLUMNS, (), "click", time="at", time_format="iso")
ROW = {
    "at": "2024-03-01",
    "user": "6236131234567890123",
    "level": "3",
    "price": "1,5",
    "joined": "2024-01-01",
}


@pytest.mark.parametrize(
    ("change", "quick"),
    [
        ({}, True),
        ({"at": ""}, True),
        ({"level": "none given", "price": "1.234,5", "joined": "never"}, True),
        ({"at": "noon"}, False),
        ({"user": "6.23613E+18"}, False),
        ({"level": "1,234.5"}, False),
        ({"level": "1,5"}, False),
        ({"price": "1,234.5"}, False),
    ],
)
def test_the_quick_reader_takes_only_what_a_table_reads_alike(change, quick):
    speller, reader, row = Speller(SCHEMA), RowReader.of(SCHEMA, 1), ROW | change
    assert (read_rows(reader, reader.whole, speller.one(row), 0, 1, True) >= 0) == quick
    try:
        table = speller.read([row], None, str)
    except GbdtlrError:
        assert not quick
    else:
        alike = np.array_equal(table.numbers, reader.rows.numbers, equal_nan=True)
        assert (alike and (table.keys == reader.rows.keys).all()) or not quick
