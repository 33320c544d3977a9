"""Model files that are damaged but have the right checksum. As a script, it loads and scores many."""

import hashlib
import json
import struct
import sys
from dataclasses import replace
from pathlib import Path

import numba
import numpy as np

import gbdtlr
from gbdtlr.factors.priors import Side
from gbdtlr.factors.table import stored
from gbdtlr.model import file

PREFIX = struct.Struct("<8sIIQ32s8x")
EXTREMES = [0, 1, -1, 2, 5, 64, 1000, 2**31 - 1, -(2**31), 0x7F800000, 0x7FF00000]
FIXTURES = Path(__file__).with_name("fixtures")


def opened(path):
    data = path.read_bytes()
    end = PREFIX.size + PREFIX.unpack_from(data)[2]
    return json.loads(data[PREFIX.size : end]), bytearray(data[end:])


def sealed(header, arrays, version=file.VERSION):
    text = json.dumps(header).encode()
    body = text + b" " * (-len(text) % 64) + arrays
    sizes = len(body) - len(arrays), 64 + len(body)
    return PREFIX.pack(b"\x89GBDTLR\n", version, *sizes, hashlib.sha256(body).digest()) + body


def places(node):
    """Each (container, key) of a JSON tree."""
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def mutated(path, version, random):
    header, arrays = opened(path)
    if random.random() < 0.4:
        spots = list(places(header | {"summary": {}} if random.random() < 0.8 else header))
        node, key = spots[random.integers(len(spots))]
        near = [node[key] + step for step in (-64, -1, 1, 64)] if type(node[key]) is int else []
        values = [*near, *near, *EXTREMES[:3], 2**63, 1e300, 1e-300, None, True, False, "", "site", "O", []]
        node[key] = values[random.integers(len(values))]
    else:
        offsets = {array[0 if version == 1 else "offset"] for array in header["arrays"].values()}
        starts = sorted(offsets | {len(arrays)})
        at = random.integers(len(starts) - 1)
        words = np.frombuffer(arrays, "<i4")[starts[at] // 4 : starts[at + 1] // 4]
        words[random.integers(min(len(words), random.choice([16, 10**6])))] = random.choice(EXTREMES)
    return sealed(header, arrays, version)


def count_scored(path, version, target, rows):
    """Each damaged copy must be refused, or give probabilities."""
    random, scored = np.random.default_rng(0), 0
    for _ in range(300):
        target.write_bytes(mutated(path, version, random))
        try:
            model = gbdtlr.load(target)
            scores = [*model.predict(rows), model.predict_one(rows[0])]
            if model._fitted.live:
                live = model.live()
                scores += [live.predict_one(row | {"at": 400 + at}, id=at) for at, row in enumerate(rows)]
        except gbdtlr.GbdtlrError:
            continue
        assert all(0 < score < 1 for score in scores)
        scored += 1
    return scored


def with_factors(model):
    """So that their arrays are damaged too."""
    sides = [
        Side(np.array([key], np.uint64), np.ones(1), np.full((1, 32), 0.1), np.full(32, 0.1))
        for key in (3, 5)
    ]
    plan = replace(model.plan, paired=np.array([0, 1]), blend=np.array([0.5, 0.5]))
    return gbdtlr.Model(replace(model, plan=plan, factors=stored(sides)))


def with_bags(path):
    """Save a live model that has each kind of bag and link, and give some of its rows."""
    random = np.random.default_rng(0)
    rows = [
        {
            "y": row % 2,
            "at": row,
            "k": row % 13,
            "c": f"t{row % 5}",
            "l": [f"t{at}" for at in random.integers(5, size=row % 4)],
        }
        | {
            "t": f"t{row % 3} b{row % 7}",
            "u": random.normal(size=3).tolist(),
            "v": random.normal(size=3).tolist(),
        }
        for row in range(400)
    ]
    gbdtlr.train(rows, "y", text="t", time="at", live=9, trees=3).save(path)
    return rows[:20]


if __name__ == "__main__":
    assert numba.config.BOUNDSCHECK
    folder, first = Path(sys.argv[1]), FIXTURES / "format-1-timed.gbdtlr"
    with_factors(gbdtlr.load(first)._fitted).save(folder / "newest")
    rows = list(map(json.loads, (FIXTURES / "format-1.jsonl").read_text("utf-8").splitlines()))
    assert count_scored(folder / "bags", file.VERSION, folder / "damaged", with_bags(folder / "bags"))
    print(
        count_scored(first, 1, folder / "damaged", rows),
        count_scored(folder / "newest", file.VERSION, folder / "damaged", rows),
    )
