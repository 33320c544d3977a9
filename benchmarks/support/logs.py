"""Synthetic logs of several shapes, each with a test file. They are written once and then reused."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from gbdtlr.logs.synthetic import write_synthetic

FOLDER = Path(tempfile.gettempdir(), "gbdtlr-benchmarks")
TEST_ROWS = 400_000
_CHUNK = 100_000
# About the numbers of distinct ids in Criteo's 26 columns.
_CRITEO_IDS = [1460, 583, 10**7, 2 * 10**6, 305, 24, 12517, 633, 3, 93145, 5683, 8 * 10**6, 3194]
_CRITEO_IDS += [27, 14992, 5 * 10**6, 10, 5652, 2173, 4, 7 * 10**6, 18, 15, 286181, 105, 142572]


class Log(NamedTuple):
    train: Path
    test: Path
    categorical: list[str]
    roles: dict[str, str]  # label, and time and id if it has them


def make(shape, rows, folder=FOLDER):
    folder.mkdir(parents=True, exist_ok=True)
    train, test = (folder / f"{shape}-{rows}-{part}.csv" for part in ("train", "test"))
    if shape == "avazu":
        if not test.exists():
            write_synthetic(train, rows)
            write_synthetic(test, TEST_ROWS, days=1, first_day=10, population=rows)
        with train.open() as stream:
            names = stream.readline().strip().split(",")
        return Log(train, test, names[3:], {"label": "click", "time": "hour", "id": "id"})
    if not test.exists():
        _write(train, SHAPES[shape], rows, seed=1)
        _write(test, SHAPES[shape], TEST_ROWS // 4, seed=2)
    return Log(train, test, [f"C{at + 1}" for at in range(_CATEGORIES.get(shape, 0))], {"label": "label"})


def _write(path, shape, rows, seed):
    draw = np.random.default_rng(seed)
    with path.open("wb") as stream:
        for start in range(0, rows, _CHUNK):
            columns, logits = shape(draw, np.random.default_rng(0), min(_CHUNK, rows - start))
            labels = (draw.random(len(logits)) < 1 / (1 + np.exp(-logits))).astype(int)
            options = pyarrow.csv.WriteOptions(include_header=not start, quoting_style="none")
            pyarrow.csv.write_csv(pa.table({"label": labels, **columns}), stream, options)


def _effects(world, values, singles, pairs):
    """Smooth effects of some columns of standard normals, and interactions of some pairs."""
    logits = np.zeros(values.shape[1])
    for at in world.choice(len(values), singles, replace=False):
        logits += world.normal(0, 0.35) * np.tanh(world.uniform(0.5, 2) * values[at] + world.normal(0, 0.7))
    for first, second in world.integers(len(values), size=(pairs, 2)):
        logits += world.normal(0, 0.5) * np.tanh(values[first]) * (values[second] > world.normal(0, 0.7))
    return logits


def _criteo(draw, world, rows):
    """13 skewed counts with gaps, and 26 Zipf-distributed hex ids."""
    latent = draw.normal(size=(13, rows)) * 0.8 + draw.normal(size=rows) * 0.6
    logits, columns, ids = _effects(world, latent, 10, 6) - 1.3, {}, []
    for at, values in enumerate(latent):
        counts = np.exp(world.uniform(0, 5) + world.uniform(0.8, 2) * values).astype(int)
        columns[f"I{at + 1}"] = pa.array(counts, mask=draw.random(rows) < world.choice([0, 0.2, 0.45]))
    table = world.normal(size=1 << 20)
    for at, size in enumerate(_CRITEO_IDS):
        ids.append(
            ((size + 1.0) ** draw.random(rows)).astype(np.int64) * 2654435761 + 40503 * at & 0xFFFFFFFF
        )
        logits += world.uniform(0, 0.25) * table[ids[-1] >> 12]
        text = np.frombuffer(ids[-1].astype(">u4").tobytes().hex().encode(), "S8")
        columns[f"C{at + 1}"] = pa.array(text).cast(pa.string())
    for first, second in world.integers(26, size=(4, 2)):
        logits += 0.2 * table[(ids[first] * 31 + ids[second]) % len(table)]
    return columns, logits


def _numeric(draw, world, rows):
    """300 correlated numbers, of which about 60 matter."""
    factors = draw.normal(size=(20, rows))
    values = 0.85 * draw.normal(size=(300, rows)) + 0.5 * factors[world.integers(20, size=300)]
    return {f"x{at}": column.round(3) for at, column in enumerate(values)}, _effects(
        world, values, 40, 15
    ) - 1.5


def _wide(draw, world, rows):
    """250 Zipf-distributed integer ids and 250 numbers, of which one each matters."""
    columns = {f"C{at + 1}": draw.zipf(1.5, rows) % 10 ** (1 + at % 5) for at in range(250)}
    columns |= {f"x{at}": draw.normal(size=rows).round(3) for at in range(250)}
    return columns, columns["x0"] + (columns["C1"] == 1) - 2


SHAPES = {"criteo": _criteo, "numeric": _numeric, "wide": _wide}
_CATEGORIES = {"criteo": 26, "wide": 250}
