"""The library scores a row as Python does, or refuses it."""

import ctypes
import random
import shutil
import subprocess
import threading
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gbdtlr import GbdtlrError
from gbdtlr.export.status import BAD_ARGUMENT, BAD_CELL, BAD_UTF8, OK, TOO_LONG

ODD = [
    *"[]{}\"'\\,;|:.-+eE0 9/%",
    *("", "NA", "nan", "inf", "1e999", "1,234", "1.234,5", "1,234.5", "6.23613E+18", "9" * 40, "true"),
    *("\\u00e9", "\\ud83d", "e\u0301", "\u0301", "\u1112\u1161", "\u00a0", "\u3000", "😀", "北京", "٣", "İ"),
    *("2024-03-09", "1709251200", "31/Feb/2024:00:00:00 +0000", "x" * 1100, "1 " * 700),
]
BROKEN = [
    b"\xff",
    b"\xc3",
    b"\xe2\x82",
    b"\xf0\x9f\x98",
    b"\xc0\xaf",
    b"\xed\xa0\x80",
    b"\x80",
    b"\xf4\x90\x80\x80",
]


def spoilt(rows, count, pieces):
    """Rows as bytes, each with a cell that has been cut and spliced."""
    draw = random.Random(0)
    for row in draw.choices(rows, k=count):
        row, at = [cell.encode() for cell in row], draw.randrange(len(row))
        text = row[at].decode()
        start, stop = sorted(draw.choices([0, len(text), *range(len(text))], k=2))
        start, stop = (0, len(text)) if draw.random() < 0.3 else (start, stop)
        middle = [
            p if isinstance(p, bytes) else p.encode() for p in draw.choices(pieces, k=draw.randrange(3))
        ]
        row[at] = b"".join([text[:start].encode(), *middle, text[stop:].encode()])
        yield row


def changed(library, row, name, cell):
    return [cell if column == name else own for column, own in zip(library.columns, row, strict=True)]


def in_python(model, library, rows):
    return model.predict([dict(zip(library.columns, row, strict=True)) for row in rows]).tolist()


def test_the_model_has_every_kind_of_part(model):
    fitted, codecs = model._fitted, {codec.name: codec for codec in model._fitted.schema.columns}
    assert {codec.bag for codec in codecs.values()} == {None, "list", "text", "vector"}
    assert len(fitted.objective.terms) == 2
    assert fitted.pairs and fitted.live and any(codec.link for codec in codecs.values())
    assert codecs["joined"].age and codecs["at (hour of day)"].pattern and codecs["price"].decimal == ","
    assert codecs["level"].lenient and codecs["device"].exact == "digits" and codecs["town"].words


@pytest.mark.parametrize("count", [0, 1, 127, 129, 2000])
def test_scores_equal_predicts(model, library, rows, log, count):
    status, scores = library.predict(rows[:count])
    assert status == OK
    assert scores == pytest.approx(model.predict(log[10_000:])[:count], rel=1e-12)


def test_threads_with_small_stacks_agree(library, rows):
    expected, usual = library.predict(rows)[1], threading.stack_size(64 << 10)
    try:
        with ThreadPoolExecutor(16) as pool:
            found = list(pool.map(lambda start: library.predict(rows[start:])[1], range(0, 2000, 50)))
    finally:
        threading.stack_size(usual)
    assert found == [expected[start:] for start in range(0, 2000, 50)]


def test_null_is_missing(model, library, rows):
    given = [changed(library, rows[0], name, None) for name in library.columns] + [[None] * len(rows[0])]
    assert library.predict(given) == (OK, pytest.approx(in_python(model, library, given), rel=1e-12))


@pytest.mark.parametrize(
    ("name", "cell", "same"),
    [
        ("town", unicodedata.normalize("NFD", "BESANÇON "), "Besançon"),
        ("town", unicodedata.normalize("NFD", "서울"), "서울"),
        ("ad.tags", '["t\\u0031", "t2"]', "['t1', 't2']"),
        ("price", "1.010,50", "1010,5"),
        ("at", "9/mar/2024:1:02:03 Z", "2024-03-09 01:02:03"),
    ],
)
def test_other_spellings_of_a_value(model, library, rows, name, cell, same):
    given = [changed(library, rows[0], name, text) for text in (cell, same, None)]
    status, (one, other, missing) = library.predict(given)
    assert status == OK and one == other != missing
    assert one == pytest.approx(in_python(model, library, given)[0], rel=1e-12)


@pytest.mark.parametrize(
    ("name", "cell", "status"),
    [
        ("price", "cheap", BAD_CELL),
        ("at", "noon", BAD_CELL),
        ("at", "٠٩/Mar/2024:01:02:03 +0000", BAD_CELL),
        ("device", "6.23613E+18", BAD_CELL),
        ("query", "[1, 2]", BAD_CELL),
        ("ad.tags", str([1] * 100_001), BAD_CELL),
        ("ad.title", "x" * (2 << 20), TOO_LONG),
        ("ad.title", "e" + "\u0301" * 64, TOO_LONG),
        *(("town", cell, BAD_UTF8) for cell in BROKEN),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_a_bad_row_gets_nan_and_spares_the_others(library, rows, name, cell, status):
    given, expected = rows[:300], library.predict(rows[:300])[1]
    given[150], expected[150] = changed(library, rows[150], name, cell), np.nan
    found = library.predict(given)
    assert found[0] == status
    np.testing.assert_array_equal(found[1], expected)


def test_rows_that_fit_only_one_at_a_time(model, library, rows):
    given = [changed(library, row, "ad.title", "long words " * 40_000) for row in rows[:5]]
    assert library.predict(given) == (OK, pytest.approx(in_python(model, library, given), rel=1e-12))


def test_bad_arguments(exported):
    code, out = ctypes.CDLL(exported.library), (ctypes.c_double * 1)(7)
    cells = (ctypes.c_char_p * len(exported.columns))()
    for arguments in ((None, 1, out), (cells, -1, out), (cells, 1, None)):
        assert code.gbdtlr_predict(*arguments) == BAD_ARGUMENT
    assert code.gbdtlr_predict(None, 0, None) == OK and out[0] == 7
    code.gbdtlr_column.restype = ctypes.c_char_p
    assert code.gbdtlr_column(-1) is code.gbdtlr_column(len(cells)) is None


def test_a_spoilt_row_is_never_scored_otherwise(model, library, rows):
    scored = []
    for row in spoilt(rows, 1500, ODD):
        status, (score,) = library.predict([row])
        assert np.isnan(score) == (status != OK)
        if status == OK:
            scored.append(([cell.decode() for cell in row], score))
    assert len(scored) > 700
    for row, score in scored:
        try:
            assert score == pytest.approx(in_python(model, library, [row])[0], rel=1e-12), row
        except GbdtlrError as fault:
            pytest.fail(f"{row} was scored, but: {fault}")


@pytest.mark.parametrize("checker", ["AddressSanitizer", "valgrind"])
def test_malformed_cells_break_no_memory(c_caller, library, rows, checker):
    """The sanitizer sees the library's allocations and copies, and valgrind each of its loads and stores."""
    if checker == "valgrind" and not shutil.which(checker):
        pytest.skip("It needs valgrind.")
    command = (
        [shutil.which(checker), "-q", "--leak-check=full", c_caller()]
        if checker == "valgrind"
        else [c_caller("-fsanitize=address")]
    )
    given = [*spoilt(rows, 1500, ODD + BROKEN), [b"short"]]
    done = subprocess.run(
        command, input=b"\n".join([b"", *map(b"\t".join, given)]), capture_output=True, env={}
    )
    assert not done.stderr
    status, scores = library.predict([[*row, *[None] * len(rows[0])][: len(rows[0])] for row in given])
    assert done.returncode == status != OK
    np.testing.assert_array_equal(np.array(done.stdout.split(), float), scores)
