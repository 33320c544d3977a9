import hashlib
import json
import struct

import numpy as np
import pytest

import gbdtlr
from gbdtlr import GbdtlrError
from gbdtlr.model import file

PREFIX = struct.Struct("<8sIIQ32s8x")
EXTREMES = [0, 1, -1, 2, 5, 64, 1000, 2**31 - 1, -(2**31), 0x7F800000, 0x7FF00000]


def opened(path):
    data = path.read_bytes()
    end = PREFIX.size + PREFIX.unpack_from(data)[2]
    return json.loads(data[PREFIX.size : end]), bytearray(data[end:])


def sealed(header, arrays, version=file.VERSION):
    """A file with the right checksum."""
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 64)
    body = text + arrays
    return (
        PREFIX.pack(b"\x89GBDTLR\n", version, len(text), 64 + len(body), hashlib.sha256(body).digest()) + body
    )


def places(node):
    """Each (container, key) of a JSON tree."""
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def mutated(path, random):
    header, arrays = opened(path)
    if random.random() < 0.4:
        spots = list(places(header | {"summary": {}} if random.random() < 0.8 else header))
        node, key = spots[random.integers(len(spots))]
        near = [node[key] + step for step in (-64, -1, 1, 64)] if type(node[key]) is int else []
        values = [*near, *near, *EXTREMES[:3], 2**63, 1e300, 1e-300, None, True, False, "", "site", []]
        node[key] = values[random.integers(len(values))]
    else:
        starts = sorted({start for start, _ in header["arrays"].values()} | {len(arrays)})
        at = random.integers(len(starts) - 1)
        words = np.frombuffer(arrays, "<i4")[starts[at] // 4 : starts[at + 1] // 4]
        words[random.integers(min(len(words), random.choice([16, 10**6])))] = random.choice(EXTREMES)
    return sealed(header, arrays)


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
        ("layout.fields", 0, 5),
        ("layout.features", 0, 99),
        ("layout.features", 1, 1000),
        ("layout.binnings", 0, 1000),
        ("head.bounds", 2, 1000),
        ("history.entries", 3, 0x7F800000),
    ],
)
def test_an_index_out_of_range_is_refused(small_model_path, write, array, word, value):
    header, arrays = opened(small_model_path)
    struct.pack_into("<i", arrays, header["arrays"][array][0] + 4 * word, value)
    with pytest.raises(GbdtlrError, match=r"damaged.*see (its|their)"):
        gbdtlr.load(write(sealed(header, arrays)))


def test_a_mutated_file_is_refused_or_scores(small_model_path, click_table, write):
    """With NUMBA_BOUNDSCHECK=1 and an empty NUMBA_CACHE_DIR, this also checks each index in the kernels."""
    random, table, scored = np.random.default_rng(0), click_table(50), 0
    for _ in range(300):
        try:
            model = gbdtlr.load(write(mutated(small_model_path, random)))
            scores = [*model.predict(table), model.predict_one({name: table[name][0] for name in table})]
        except GbdtlrError:
            continue
        assert all(0 < score < 1 for score in scores)
        scored += 1
    assert 30 < scored < 270


def test_rare_ids_are_not_stored(click_table, tmp_path):
    devices = ["common-device" if at % 2 else f"rare-device-{at // 10}" for at in range(500)]
    accounts = [987654321000 + at // 5 for at in range(500)]
    table = click_table() | {"device": devices, "account": accounts}
    gbdtlr.train(table, "click", trees=5).save(tmp_path / "m")
    data = (tmp_path / "m").read_bytes()
    assert b"common-device" in data
    for raw in (b"rare-device", b"987654321", struct.pack("<q", accounts[0]), table["id"][0].encode()):
        assert raw not in data
