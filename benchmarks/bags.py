"""What 20 items and 10 words add to the time of scoring a row, on a synthetic log."""

import numpy as np
import pyarrow as pa
from support.measuring import heading, row, timed

import gbdtlr
from gbdtlr.logs.synthetic import synthetic_log

ROWS, TIMED_ROWS, ITEMS, WORDS = 100_000, 5000, 20, 10
SHAPES = {"Avazu's 21 inputs": slice(3, None), "6 of them": slice(3, 15, 2)}


def logs(inputs):
    """The same rows without a list and a text, and with them. Both say something of the label."""
    random, table = np.random.default_rng(0), pa.Table.from_batches(batch for batch, _ in synthetic_log(ROWS))
    plain = table.select(["click", *table.column_names[inputs]]).to_pandas().astype(str)
    clicks = table["click"].to_numpy()[:, None]
    items, words = (
        random.integers(5000, size=(ROWS, count)) // (1 + (random.random((ROWS, count)) < 0.1) * clicks)
        for count in (ITEMS, WORDS)
    )
    vocabulary = np.array(
        ["".join(letters) for letters in random.choice(list("abcdefghiklmnoprstu"), (5000, 6))]
    )
    lists = [[f"i{item}" for item in own] for own in items.tolist()]
    return plain, plain.assign(seen=lists, title=list(map(" ".join, vocabulary[words].tolist())))


def scorers(log):
    """For dicts, and for a table."""
    model, rows, table = gbdtlr.train(log, "click"), log[:TIMED_ROWS].to_dict("records"), pa.table(log)
    return (lambda: list(map(model.predict_one, rows))), lambda: model.predict(table, threads=1)


def main():
    heading("microseconds a row", "predict_one", "with them", "ratio", "in a table", "with them", "ratio")
    for name, inputs in SHAPES.items():
        cells = []
        for pair in zip(
            *map(scorers, logs(inputs)), strict=True
        ):  # in turn, so that both meet the same noise
            plain, full = np.min(
                [[1e6 * seconds / len(scores) for scores, seconds in map(timed, pair)] for _ in range(20)],
                axis=0,
            )
            cells += [plain, full, full / plain]
        row(name, *(f"{cell:.1f}" for cell in cells))


if __name__ == "__main__":
    main()
