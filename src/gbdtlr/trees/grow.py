"""Growing cross-fitted forests with LightGBM. Each leaves one fold out, and all stop together."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gbdtlr.runtime.arrays import Doubles, Flags, Ints, Singles
from gbdtlr.runtime.errors import GbdtlrError, quoted, suggestion
from gbdtlr.runtime.threads import over_ranges
from gbdtlr.trees.forest import Forest
from gbdtlr.trees.from_lightgbm import from_lightgbm

_CHECK_EVERY = 5
_PATIENCE = 3  # checks
_LEAST_GAIN = 1e-4  # of the loss, for more trees to count as better
_OWN = "gbdtlr sets it itself"
_REFUSED = {
    **dict.fromkeys(("objective", "metric", "boosting", "num_class", "linear_tree", "sigmoid"), _OWN),
    **dict.fromkeys(("categorical_feature", "early_stopping_round", "boost_from_average"), _OWN),
    **dict.fromkeys(("is_unbalance", "scale_pos_weight"), "it would bend the probabilities; see --weight"),
    "num_iterations": "use --trees",
    "num_threads": "use --threads",
    "seed": "use --seed",
}


class Sample(NamedTuple):
    x: Singles  # [rows, features]
    label: Doubles
    weight: Doubles
    start: Doubles  # the margins that boosting starts from
    fold: Ints  # the forest that leaves each row out, or -1
    judges: Flags  # the rows that may decide when to stop


def main_names(params: Mapping[str, Any]) -> dict[str, Any]:
    """A user's LightGBM parameters under their main names, which win over any alias."""
    if not params:
        return {}
    from lightgbm.basic import _ConfigAliases

    main = {
        alias: name for name, aliases in _ConfigAliases._get_all_param_aliases().items() for alias in aliases
    }
    for name in params:
        if name not in main:
            raise GbdtlrError(f"LightGBM has no parameter {quoted(name)}.{suggestion(name, main)}")
        if main[name] in _REFUSED:
            raise GbdtlrError(f"The LightGBM parameter {quoted(name)} cannot be set: {_REFUSED[main[name]]}.")
    return {main[name]: value for name, value in params.items()}


def grow(
    sample: Sample,
    params: Mapping[str, Any],
    *,
    categorical: Sequence[int],
    forests: int,
    trees: int,
    stop_early: bool,
    threads: int,
    tick: Callable[[int], None],
) -> list[Forest]:
    """Forests of up to `trees` trees each. Their leaf values add to `sample.start`."""
    import lightgbm

    fixed = {"deterministic": True, "force_col_wise": True, "feature_pre_filter": False, "verbosity": -1}
    params = {**fixed, **params, "num_threads": threads}
    weight = None if (sample.weight == 1).all() else sample.weight
    try:
        whole = lightgbm.Dataset(
            sample.x,
            sample.label,
            weight=weight,
            init_score=sample.start,
            params=params,
            categorical_feature=list(categorical),
        ).construct()
        judges = [(sample.fold == fold) & sample.judges & stop_early for fold in range(forests)]
        # LightGBM's thread count is global, so every data set is built before the first booster lowers it.
        pairs = [
            (_subset(whole, sample.fold != fold), _subset(whole, judges[fold])) for fold in range(forests)
        ]
        params["num_threads"] = max(threads // forests, 1)
        boosters = []
        for fold, (rows, left_out) in enumerate(pairs):
            boosters.append(lightgbm.Booster(params | {"seed": params["seed"] + fold}, rows))
            if left_out:
                boosters[-1].add_valid(left_out, "fold")
        judged = [float(sample.weight[rows].sum()) for rows in judges]
        kept = _boost(boosters, judged, trees, threads, tick)
    except lightgbm.basic.LightGBMError as fault:
        raise GbdtlrError(
            f"LightGBM refused its parameters: {quoted(str(fault).partition(' at /')[0], 300)}"
        ) from None
    return [from_lightgbm(booster, kept) for booster in boosters]


def _subset(whole: Any, rows: Flags) -> Any:
    return whole.subset(np.flatnonzero(rows).tolist()).construct() if rows.any() else None


def _quieten(booster: Any) -> None:
    """LightGBM keeps a log level for each thread, and sets it only when it is given parameters."""
    import lightgbm

    params = {name: booster.params[name] for name in ("verbosity", "num_threads")}
    lightgbm.Dataset(np.zeros((1, 1)), params=params).construct()


def _boost(
    boosters: list[Any], judged: list[float], trees: int, threads: int, tick: Callable[[int], None]
) -> int:
    """Add trees until the loss on the folds left out stops falling. Returns how many to keep."""
    losses = np.zeros(len(boosters))
    best, kept = np.inf, trees
    for grown in range(0, trees, _CHECK_EVERY):
        rounds = min(_CHECK_EVERY, trees - grown)

        def work(at: int, _: int, rounds: int = rounds) -> None:
            _quieten(boosters[at])
            for _ in range(rounds):
                boosters[at].update()
            losses[at] = judged[at] and judged[at] * boosters[at].eval_valid()[0][2]

        over_ranges(work, len(boosters), 1, threads)
        tick(grown + rounds)
        if not any(judged) or losses.sum() < best * (1 - _LEAST_GAIN):
            best, kept = losses.sum(), grown + rounds
        elif grown + rounds - kept >= _PATIENCE * _CHECK_EVERY:
            break
    return kept
