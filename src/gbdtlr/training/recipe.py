"""The settings of one run. Presets and sizes of log share the pipeline, and differ only in these."""

from dataclasses import dataclass, field, replace
from typing import Any

from gbdtlr.training.options import Options
from gbdtlr.training.order import Ordered

FIXED, FREE = 1e-12, 1e8  # prior variances that hold a weight still, and that leave it to the data
_SMALL_LOG = 400_000  # rows; up to here, accuracy decides every setting
_PERMUTED_CELLS = 25_000_000  # rows times columns; such a log is held in memory
_TREE_CELLS = 30_000_000  # rows times columns, in the trees' sample
_MANY_COLUMNS = 200  # past these, the trees take most of the time
_LEAST_PERMUTED = 32  # rows: a block each
_ENOUGH_EVENTS = 500  # for the trees to rebuild a part of the margin
_LIGHTGBM_NAMES = {
    "leaves": "num_leaves",
    "depth": "max_depth",
    "learning_rate": "learning_rate",
    "min_leaf_size": "min_data_in_leaf",
    "subsample": "bagging_fraction",
    "feature_fraction": "feature_fraction",
}


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The defaults are for a small log."""

    # The linear layer
    evidence_rounds: int = 6  # of learning the penalties
    crosses: int = 32  # at most
    least_gain: float = 2e-5  # of a cross, as a share of the loss
    rescale_weights: bool = True  # to the evidence that they carry; else they trade against the penalty
    C: float | None = None  # one prior variance for all weights, in place of the learned ones
    permute: bool = True  # learn the history in several orders
    sweeps: int = 20  # of a fit of the factors; with 0 there are none
    # The trees
    histories: int = 80  # fields whose past rates and shares they see
    ordinal: bool = False  # they see each category as its rank in sorted order, not as a set of values
    start: float = 0.5  # the share of the linear margin that boosting starts from; with 0 they do not see it
    tree_rows: int = 250_000  # sampled to grow them
    bin_rows: int = 30_000  # of those, on which their features are cut into bins
    forests: int = 4
    blind: int = 2  # the last so many never see the rows held back, and they alone decide when to stop
    trees: int = 600
    stop_early: bool = True
    leaves: int = 64  # which a mask can hold
    lightgbm: dict[str, Any] = field(default_factory=dict)
    # As `start`, of a monotone term. They can only steepen it, and it may be flat in places.
    trend: float = 0.5
    directions: dict[int, int] = field(default_factory=dict)  # 1 or -1, by feature, where they are monotone
    # The head. Each pair is a weight's prior mean and variance.
    intercept: tuple[float, float] = (0, 0.02)
    slope: tuple[float, float] = (1, 0.002)  # on the linear margin
    blend: tuple[float, float] = (0.6, 0.2)  # the trees' say against that margin
    leaf_prior: float = 1e-4  # the variance of a leaf's weight about its tree's value
    leaf_rows: int = 1_000_000  # a longer log keeps an even sample of up to twice so many
    batch_cells: int = 3_000_000  # rows times trees, in the batch fit
    tolerance: float = 1e-6  # of that fit, in loss a row
    favour_recent: bool = True  # later rows count for more, their history being nearer to a served model's


# The settings that change past `_SMALL_LOG` rows, where time starts to matter.
_LARGE: dict[str, Any] = {
    "evidence_rounds": 4,  # a full sample settles the penalties sooner
    "crosses": 24,  # each costs a look-up in every row
    "least_gain": 2e-4,  # the sample is a small part of the log, and its weakest crosses would not repay that
    "sweeps": 14,  # values with more rows settle sooner
    "trees": 100,  # they see only a sample, so more would add little
    "leaves": 32,  # twice as many trees then fit in one vector of masks
    "start": 1.0,  # the margin has learned from far more rows than the trees see, so they leave it whole
}
# Those that change for a log of many columns and many cells, where a tree takes long whatever the rows.
_WIDE: dict[str, Any] = {
    "leaves": 32,
    "start": 1.0,  # rebuilding the margin would take most of the trees
    "histories": 24,  # of so many fields, only the strongest say more than the margin does
    "bin_rows": 5000,  # which is 80 to a bin
}
# A split has as many features to choose from, but a tree builds half as many histograms.
_WIDE_TREES = {"feature_fraction": 0.35, "feature_fraction_bynode": 0.8}
_CLASSIC = Recipe(
    crosses=0,
    sweeps=0,
    rescale_weights=False,
    C=0.05,
    permute=False,
    histories=0,
    ordinal=True,
    start=0,
    tree_rows=1_000_000,
    bin_rows=200_000,
    forests=1,
    blind=1,
    trees=100,
    stop_early=False,
    lightgbm={"learning_rate": 0.01, "feature_fraction": 0.9, "bagging_fraction": 0.8, "bagging_freq": 5},
    intercept=(0, FREE),
    slope=(0, FIXED),
    blend=(0, FIXED),
    leaf_rows=2**62,
    batch_cells=2**62,
    tolerance=1e-10,
    favour_recent=False,
)
PRESETS = {"default": Recipe(), "classic": _CLASSIC}


def sample_rows(ordered: Ordered) -> int:
    """The size of the sample on which roles, crosses and penalties are chosen. An item costs half of a column."""
    return min(250_000, 12_000_000 // (len(ordered.schema.columns) + ordered.width))


def choose_recipe(options: Options, ordered: Ordered) -> Recipe:
    """The preset, fitted to the log's size, with the user's settings on top."""
    recipe, rows, average = PRESETS[options.preset], ordered.rows, ordered.average
    if options.preset == "default":
        events = rows * (min(average, 1 - average) if options.task == "classification" else 0.5)
        recipe = _sized(recipe, rows, events)
        if len(ordered.schema.columns) > _MANY_COLUMNS and rows * ordered.width > _PERMUTED_CELLS:
            recipe = replace(recipe, **_WIDE, lightgbm=recipe.lightgbm | _WIDE_TREES)
    return replace(
        recipe,
        tree_rows=min(recipe.tree_rows, _TREE_CELLS // len(ordered.schema.columns)),
        permute=recipe.permute
        and not options.time
        and _LEAST_PERMUTED <= rows <= _PERMUTED_CELLS // ordered.width,
        trees=options.trees or recipe.trees,
        stop_early=recipe.stop_early and not options.trees,
        lightgbm={"num_leaves": recipe.leaves}
        | recipe.lightgbm
        | _given(options)
        | {"seed": int(options.seed)},
        C=options.C or recipe.C,
    )


def live_recipe(recipe: Recipe, options: Options, *, steady: bool) -> Recipe:
    """For a live model's own trees, which have more to find than the frozen ones, and run once for each row.

    Two forests halve that time. In a `steady` log there is too little else to gain, to make up for their noise.
    """
    finer = {"num_leaves": 32, "learning_rate": min(recipe.lightgbm["learning_rate"], 0.1)} | _given(options)
    sizes: Any = {
        **({} if steady else {"forests": 2, "blind": 1}),
        "tree_rows": min(2 * recipe.tree_rows, 400_000),
        "trees": options.trees or 200,
    }
    return replace(recipe, start=1.0, lightgbm=recipe.lightgbm | finer, **sizes)


def _given(options: Options) -> dict[str, Any]:
    """The user's settings, under LightGBM's names."""
    chosen = {name: getattr(options, own) for own, name in _LIGHTGBM_NAMES.items()}
    return {name: value for name, value in chosen.items() if value is not None} | dict(options.lightgbm or {})


def _sized(recipe: Recipe, rows: int, events: float) -> Recipe:
    """More rows bear larger trees and longer steps, and with few clicks the trees cannot rebuild the margin."""
    lightgbm = {
        "learning_rate": min(max(rows**0.5 / 3000, 0.08), 0.2),
        "min_data_in_leaf": min(20, max(rows // 40, 2)),
        **{"feature_fraction": 0.7, "feature_fraction_bynode": 0.4, "bagging_freq": 1, "lambda_l2": 20},
        "max_bin": 63,
    }
    recipe = replace(
        recipe,
        lightgbm=lightgbm,
        leaves=64 if rows > 50_000 else 32,
        start=recipe.start if events >= _ENOUGH_EVENTS else 1.0,
        trend=recipe.trend if events >= _ENOUGH_EVENTS else 1.0,
    )
    return recipe if rows <= _SMALL_LOG else replace(recipe, **_LARGE)
