"""How much of the gap to the true probabilities factors close, on a synthetic log with known vectors."""

import argparse
import contextlib
import resource
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from support.ablations import without
from support.measuring import apart, heading, row, timed

import gbdtlr

RANK, TEST_ROWS, BATCH = 8, 500_000, 500_000


def batches(rows, users, items, seed):
    """Each batch, with its true probabilities. Popularity is uneven, and says nothing of tastes."""
    world, random = np.random.default_rng(0), np.random.default_rng(seed)
    vectors = [world.normal(0, (2 / RANK) ** 0.25, (count, RANK)) for count in (users, items)]
    biases = [world.normal(0, 0.4, count) for count in (users, items, 6)]
    shares = [world.lognormal(0, 0.8, count) for count in (users, items)]
    for start in range(0, rows, BATCH):
        size = min(BATCH, rows - start)
        user, item = (random.choice(len(share), size, p=share / share.sum()) for share in shares)
        slot = random.integers(6, size=size)
        odds = (vectors[0][user] * vectors[1][item]).sum(axis=1) + biases[0][user] + biases[1][item]
        chance = 1 / (1 + np.exp(1 - odds - biases[2][slot]))
        click = (random.random(size) < chance).astype(np.int8)
        yield pa.table({"user": user, "item": item, "slot": slot, "click": click}), chance


def trained(path, test, factors):
    with contextlib.nullcontext() if factors else without("factors"):
        model, seconds = timed(gbdtlr.train, path, "click")
    return model.evaluate(test)["log_loss"], seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--users", type=int, default=50_000)
    parser.add_argument("--items", type=int, default=10_000)
    args = parser.parse_args()
    ((test, chance),) = batches(TEST_ROWS, args.users, args.items, 2)
    truth = -np.log(np.where(test["click"].to_numpy(), chance, 1 - chance)).mean()
    with tempfile.TemporaryDirectory() as folder:
        with pq.ParquetWriter(path := Path(folder) / "log.parquet", test.schema) as writer:
            for batch, _ in batches(args.rows, args.users, args.items, 1):
                writer.write_table(batch)
        plain, ours = (apart(trained, path, test, factors) for factors in (False, True))
    heading("model", "log loss", "seconds", "peak GB")
    for name, (loss, seconds, peak) in (("without factors", plain), ("with factors", ours)):
        row(name, f"{loss:.4f}", f"{seconds:.1f}", f"{peak:.2f}")
    closed = (plain[0] - ours[0]) / (plain[0] - truth)
    print(f"\nThe true probabilities give {truth:.4f}; {closed:.1%} of the gap is closed.")


if __name__ == "__main__":
    main()
