"""Growing cross-fitted forests with LightGBM. Each leaves one fold out, and all stop together."""

import contextlib
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from gbdtlr.runtime.arrays import Doubles, Ints, Singles
from gbdtlr.runtime.errors import GbdtlrError, quoted
from gbdtlr.trees.forest import Forest
from gbdtlr.trees.libraries.from_lightgbm import from_lightgbm
from gbdtlr.trees.monotone import ordered

_CHECK_EVERY = 5
_PATIENCE = 1.19  # trees times the learning rate, without a gain
_LEAST_GAIN = 1e-4  # of the loss, for more trees to count as better
_ONE_AT_A_TIME = threading.Lock()
_WIDE = 200  # features; past this, a row's histograms outgrow the cache


class Pool(NamedTuple):
    """All the rows that any forest uses. They are binned only once."""

    x: list[Singles]  # [rows, features], end to end
    label: Doubles
    weight: Doubles
    start: Doubles  # the margins that boosting starts from
    typical: Singles  # some rows, on which the bins are chosen


class Split(NamedTuple):
    """One forest's rows in the pool."""

    training: Ints
    voters: Ints  # whose loss, if there are any, decides when to stop


def grow(
    pool: Pool,
    splits: Sequence[Split],
    params: Mapping[str, Any],
    *,
    categorical: Sequence[int],
    directions: Mapping[int, int],
    trees: int,
    threads: int,
    tick: Callable[[int], None],
) -> list[Forest]:
    """A forest of up to `trees` trees for each split, whose leaf values add to the pool's `start`.

    `directions` has 1 or -1 for each feature in which the trees must be monotone.
    """
    import lightgbm

    forests, features = len(splits), pool.typical.shape[1]
    dense = {"enable_bundle": False, "is_enable_sparse": False, "feature_pre_filter": False}
    params = {"verbosity": -1, **dense, **params, "num_threads": max(threads // forests, 1)}
    # Left to itself LightGBM times both ways of building histograms, and the model would depend on the winner.
    params |= {"deterministic": True, "force_col_wise" if features > _WIDE else "force_row_wise": True}

    if directions:
        params["monotone_constraints"] = [directions.get(feature, 0) for feature in range(features)]

    def booster(binned: Any, fold: int) -> tuple[Any, float]:
        rows, voters = (binned.subset(own.tolist(), params) for own in splits[fold])
        made = lightgbm.Booster(params | {"seed": params["seed"] + fold}, rows)
        if weight := float(pool.weight[splits[fold].voters].sum()):
            made.add_valid(voters, "fold")
        return made, weight

    # LightGBM's thread count is global and must not change while a tree grows, hence the lock. Its log
    # level is set by thread, so a forest stays on the thread that made it. The threads are new because
    # OpenMP hangs in one that it used before a fork.
    with _ONE_AT_A_TIME, contextlib.ExitStack() as stack:
        own = [stack.enter_context(ThreadPoolExecutor(1)) for _ in range(min(threads, forests))]
        lanes = [own[fold % len(own)] for fold in range(forests)]
        try:
            binned = (
                own[0].submit(_binned, pool, params | {"num_threads": threads}, list(categorical)).result()
            )
            started = [lane.submit(booster, binned, fold) for fold, lane in enumerate(lanes)]
            boosters, weights = map(list, zip(*(task.result() for task in started), strict=True))
            kept = _boost(boosters, lanes, weights, trees, _PATIENCE / float(params["learning_rate"]), tick)
        except lightgbm.basic.LightGBMError as fault:
            reason = quoted(str(fault).partition(" at /")[0], 300)
            raise GbdtlrError(f"LightGBM refused its parameters: {reason}") from None
        return (
            own[0]
            .submit(lambda: [ordered(from_lightgbm(made, kept), directions) for made in boosters])
            .result()
        )


def _binned(pool: Pool, params: dict[str, Any], categorical: list[int]) -> Any:
    import lightgbm

    options: Any = {"params": params, "categorical_feature": categorical}
    bins = lightgbm.Dataset(pool.typical, **options)
    weight = None if (pool.weight == 1).all() else pool.weight
    return lightgbm.Dataset(pool.x, pool.label, bins, weight, init_score=pool.start, **options).construct()


def _boost(
    boosters: list[Any],
    lanes: list[ThreadPoolExecutor],
    weights: list[float],
    trees: int,
    patience: float,
    tick: Callable[[int], None],
) -> int:
    """Add trees until the loss on the folds left out stops falling. Returns how many to keep.

    A forest that has no vote grows only the trees that are sure to be kept.
    """
    sizes, voting = [0] * len(boosters), [bool(weight) or not any(weights) for weight in weights]

    def advance(at: int, size: int) -> float:
        for _ in range(size - sizes[at]):
            boosters[at].update()
        sizes[at] = max(size, sizes[at])
        return weights[at] and weights[at] * boosters[at].eval_valid()[0][2]

    def loss_at(tried: int, kept: int) -> float:
        steps = [lane.submit(advance, at, tried if voting[at] else kept) for at, lane in enumerate(lanes)]
        return sum(step.result() for step in steps)

    best, kept = np.inf, 0
    for grown in range(0, trees, _CHECK_EVERY):
        loss = loss_at(tried := min(grown + _CHECK_EVERY, trees), kept)
        tick(tried)
        if not any(weights) or loss < best * (1 - _LEAST_GAIN) or not kept:
            best, kept = loss, tried
        elif tried - kept >= patience:
            break
    loss_at(kept, kept)
    return kept
