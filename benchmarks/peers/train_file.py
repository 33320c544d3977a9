"""One peer, from a CSV file to a model, in a process of its own. `training.py` runs this.

It prints when the model was ready, and then the test NE, which is not timed.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gbdtlr.runtime.threads import usable_cores


def read(path, categorical, roles, kind):
    """The features and the labels. PyArrow reads them several times as fast as pandas would."""
    options = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(categorical, kind))
    table = pyarrow.csv.read_csv(path, convert_options=options)
    features = table.drop_columns(list(roles.values()))
    if "time" in roles:
        features = features.append_column("hour_of_day", pa.array(table[roles["time"]].to_numpy() % 100))
    return features, table[roles["label"]].to_numpy()


def with_trees(fit, train_path, categorical, roles):
    def frame(path):
        features, labels = read(path, categorical, roles, pa.dictionary(pa.int32(), pa.string()))
        return features.to_pandas(self_destruct=True, split_blocks=True), labels

    import models as peers

    train, labels = frame(train_path)
    predict = fit(peers, train, labels)

    def test(path):
        rows, truth = frame(path)
        return predict(peers.coded(train, rows, categorical)[1]), truth

    return test, labels.mean()


def lightgbm(*log):
    return with_trees(
        lambda peers, *data: peers.boost(*data, 100, usable_cores(), num_leaves=64).predict, *log
    )


def classic(*log):
    return with_trees(lambda peers, *data: peers.fit_classic(*data, usable_cores()), *log)


def write_vowpal(path, text, categorical, roles):
    """A CSV file as Vowpal Wabbit's text, with a namespace for each column. Gives the labels."""
    features, labels = read(path, categorical, roles, pa.string())
    cells = [pa.array(2 * labels - 1).cast(pa.string())]
    for at, column in enumerate(features.columns):
        cells += [f"|f{at}", column.cast(pa.string())]
    lines = pa.table({"line": pc.binary_join_element_wise(*cells, " ")})
    pyarrow.csv.write_csv(lines, text, pyarrow.csv.WriteOptions(include_header=False, quoting_style="none"))
    return labels


def vowpal_wabbit(train_path, categorical, roles):
    from vowpalwabbit import Workspace

    folder = tempfile.TemporaryDirectory()

    def run(path, *options):
        labels = write_vowpal(path, text := Path(folder.name, "rows.vw"), categorical, roles)
        Workspace(arg_list=["-d", str(text), "--quiet", "--loss_function=logistic", *options]).finish()
        return labels

    labels = run(train_path, "-b", "24", "-l", "0.1", "-f", f"{folder.name}/model")

    def test(path):
        truth = run(path, "-t", "-i", f"{folder.name}/model", "-p", f"{folder.name}/scores")
        return 1 / (1 + np.exp(-np.loadtxt(f"{folder.name}/scores"))), truth

    return test, labels.mean()


if __name__ == "__main__":
    name, train_path, test_path, categorical, roles = json.loads(sys.argv[1])
    test, rate = globals()[name](train_path, categorical, roles)
    ready = time.time()
    from models import normalised_entropy

    scores, truth = test(test_path)
    print(json.dumps({"ready": ready, "ne": normalised_entropy(truth, scores, rate)}))
