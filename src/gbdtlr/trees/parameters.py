"""The LightGBM parameters that a user may set."""

import re
from collections.abc import Mapping
from typing import Any

from gbdtlr.runtime.errors import GbdtlrError, quoted, suggestion

_OWN = "gbdtlr sets it itself"
_BY_FEATURE = "it goes by feature, and the trees' features are not the log's columns"
_ELSEWHERE = "the trees grow on this machine's cores"
_REFUSED = {
    **dict.fromkeys(("deterministic", "force_row_wise", "force_col_wise"), _OWN),
    **dict.fromkeys(("objective", "metric", "boosting", "num_class", "linear_tree", "sigmoid"), _OWN),
    **dict.fromkeys(("categorical_feature", "early_stopping_round", "boost_from_average"), _OWN),
    **dict.fromkeys(("is_unbalance", "scale_pos_weight"), "it would bend the probabilities; see `--weight`"),
    **dict.fromkeys(("interaction_constraints", "feature_contri", "max_bin_by_feature"), _BY_FEATURE),
    **dict.fromkeys(("cegb_penalty_feature_lazy", "cegb_penalty_feature_coupled"), _BY_FEATURE),
    **dict.fromkeys(("forcedsplits_filename", "forcedbins_filename", "parser_config_file"), _BY_FEATURE),
    **dict.fromkeys(("tree_learner", "num_machines", "machines", "machine_list_filename"), _ELSEWHERE),
    **dict.fromkeys(("device_type", "num_gpu"), _ELSEWHERE),
    "bagging_by_query": "the trees are given no queries",
    "monotone_constraints": "use `--monotone`, which holds for the whole score",
    "monotone_constraints_method": "`--monotone` needs the basic one, and another can crash",
    "num_iterations": "use `--trees`",
    "num_threads": "use `--threads`",
    "seed": "use `--seed`",
}
_PLAIN = re.compile(r"[\w.+-]+")


def main_names(params: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters under their main names, which win over any alias."""
    from gbdtlr.runtime.private import lightgbm_names  # it imports Numba, which `--help` must not wait for

    main = lightgbm_names() if params else {}
    for name in params:
        if name not in main:
            raise GbdtlrError(f"LightGBM has no parameter {quoted(name)}.{suggestion(name, main)}")
        if main[name] in _REFUSED:
            raise GbdtlrError(f"The LightGBM parameter {quoted(name)} cannot be set: {_REFUSED[main[name]]}.")
        if not _PLAIN.fullmatch(str(params[name])):  # LightGBM would read what follows a space as another one
            raise GbdtlrError(
                f"The LightGBM parameter {quoted(name)} takes one value, not {quoted(params[name])}."
            )
    return {main[name]: value for name, value in params.items()}
