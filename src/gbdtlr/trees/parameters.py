"""The LightGBM parameters that a user may set."""

from collections.abc import Mapping
from typing import Any

from gbdtlr.runtime.errors import GbdtlrError, quoted, suggestion

_OWN = "gbdtlr sets it itself"
_REFUSED = {
    **dict.fromkeys(("deterministic", "force_row_wise", "force_col_wise"), _OWN),
    **dict.fromkeys(("objective", "metric", "boosting", "num_class", "linear_tree", "sigmoid"), _OWN),
    **dict.fromkeys(("categorical_feature", "early_stopping_round", "boost_from_average"), _OWN),
    **dict.fromkeys(("is_unbalance", "scale_pos_weight"), "it would bend the probabilities; see `--weight`"),
    "num_iterations": "use `--trees`",
    "num_threads": "use `--threads`",
    "seed": "use `--seed`",
}


def main_names(params: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters under their main names, which win over any alias."""
    from gbdtlr.runtime.private import lightgbm_names  # it imports Numba, which `--help` must not wait for

    main = lightgbm_names() if params else {}
    for name in params:
        if name not in main:
            raise GbdtlrError(f"LightGBM has no parameter {quoted(name)}.{suggestion(name, main)}")
        if main[name] in _REFUSED:
            raise GbdtlrError(f"The LightGBM parameter {quoted(name)} cannot be set: {_REFUSED[main[name]]}.")
    return {main[name]: value for name, value in params.items()}
