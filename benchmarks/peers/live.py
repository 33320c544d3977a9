"""Peers that learn as the test rows go by. Each takes frames with `seconds` and `label`, and gives test scores."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from peers.models import lightgbm_stopped

RATES = (0.1, 0.3, 1.0)


def vowpal_lines(frame, categorical, lists):
    """Each row's features, with a namespace for each column. A number is rounded on a log scale."""
    line = pd.Series("", frame.index)
    for at, name in enumerate(frame.columns.drop(["seconds", "label"])):
        if name in categorical:
            cells = (
                frame[name]
                .fillna("")
                .str.replace(r"[\s:]", "_", regex=True)
                .str.replace("|", " " if name in lists else "_")
            )
        else:
            cells = (3 * np.arcsinh(frame[name].astype(float))).round().astype(str).fillna("")
        line += f" |{chr(65 + at)} " + cells
    return line.to_numpy(object)


def vowpal_wabbit(whole, split, delay, categorical, lists, rate):
    """The test scores, and the seconds that their rows took. A delayed label comes as a second line."""
    from vowpalwabbit import Workspace

    lines, times, test = (
        vowpal_lines(whole, categorical, lists),
        whole.seconds.to_numpy(),
        np.arange(split, len(whole)),
    )
    labelled = np.where(whole.label, "1", "-1").astype(object) + lines
    known = np.minimum(
        np.searchsorted(times, times[test] - delay, "right"), np.searchsorted(times, times[test])
    )
    stream = np.insert(labelled[known[0] : known[-1]], known - known[0], lines[test])
    with tempfile.TemporaryDirectory() as folder:

        def run(rows, *options):
            Path(folder, "rows").write_text("\n".join(rows) + "\n")
            started, common = (
                time.perf_counter(),
                ["--quiet", "--loss_function=logistic", "-d", f"{folder}/rows"],
            )
            Workspace(arg_list=[*common, *options]).finish()
            return time.perf_counter() - started

        run(labelled[: known[0]], "-b", "22", "-l", str(rate), "-f", f"{folder}/model")
        run(stream, "-i", f"{folder}/model", "-p", f"{folder}/scores")
        margins = np.loadtxt(f"{folder}/scores")[known - known[0] + np.arange(len(test))]
        # With no delay one line both predicts and learns, which is the quickest that it can go.
        return 1 / (1 + np.exp(-margins)), run(
            labelled[test], "-i", f"{folder}/model", "-p", f"{folder}/scores"
        )


def vowpal_binding(whole, categorical, lists):
    """The seconds that it takes to predict and then learn each row from Python, with its text made beforehand."""
    from vowpalwabbit import Workspace

    workspace = Workspace(quiet=True, loss_function="logistic", b=22)
    lines = vowpal_lines(whole, categorical, lists)
    started = time.perf_counter()
    for line, label in zip(lines, whole.label.tolist(), strict=True):
        workspace.predict(line)
        workspace.learn(f"{2 * label - 1}{line}")
    return time.perf_counter() - started


def recency(frame, key, delay):
    """When the key was last and first seen, how often lately, and how its known labels ran."""
    codes = frame.groupby(key, dropna=False).ngroup().to_numpy()
    order, span = np.lexsort((frame.seconds, codes)), np.ptp(frame.seconds)
    times, label = frame.seconds.to_numpy()[order], frame.label.to_numpy()[order]
    line = codes[order] * 3.0 * (span + delay) + times - times.min()  # each key has a stretch of its own
    first, seen = np.searchsorted(codes[order], codes[order]), np.searchsorted(line, line)
    known, clicks = (
        np.minimum(np.searchsorted(line, line - delay, "right"), seen).clip(first),
        np.append(0, label.cumsum()),
    )
    columns = [np.where(seen > first, times - times[at], np.nan) for at in (seen - 1, first)] + [seen - first]
    columns += [np.where(known > first, label[known - 1], np.nan)]
    for share in (300, 15):
        columns.append(seen - np.searchsorted(line, line - span / share).clip(first))
    for count in (3, 16, 200, len(line)):
        start = (known - count).clip(first)
        columns.append((clicks[known] - clicks[start] + label.mean()) / (known - start + 1))
    return pd.DataFrame(np.column_stack(columns), order).sort_index().add_prefix("_".join(key))


def lightgbm_recency(whole, split, delay, categorical, keys, threads):
    """Ids with many values are left to their recency features."""
    few = [name for name in categorical if whole[name].nunique() < 500]
    plain = whole.drop(columns=["seconds", "label", *set(categorical) - set(few)])
    frame = pd.concat(
        [
            plain.astype(dict.fromkeys(plain.columns.difference(few), float)),
            *(recency(whole, key, delay) for key in keys),
        ],
        axis=1,
    )
    frame.columns = [name if name in few else f"x{at}" for at, name in enumerate(frame)]
    return lightgbm_stopped(frame[:split], whole.label.to_numpy()[:split], frame[split:], few, threads)
