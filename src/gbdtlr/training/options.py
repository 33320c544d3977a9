"""What a user can ask of training, and the counts that follow from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gbdtlr.columns.schema import Task
from gbdtlr.runtime.errors import GbdtlrError, quoted
from gbdtlr.trees.grow import main_names

Progress = Callable[[str, int, int | None], None]  # stage, done, total

_SMALL_LOG = 400_000  # rows; up to here, accuracy decides every count
_REVISITED_CELLS = 25_000_000  # rows times columns; such a log is held in memory
_LEAST_REVISITED = 32  # rows: a block each
_FEW_EVENTS = 500
_TREE_ROWS = 250_000
_LIGHTGBM_NAMES = {
    "leaves": "num_leaves",
    "depth": "max_depth",
    "learning_rate": "learning_rate",
    "min_leaf_size": "min_data_in_leaf",
    "subsample": "bagging_fraction",
    "feature_fraction": "feature_fraction",
}
_RANGES: dict[str, tuple[float, float]] = {
    "trees": (1, 20_000),
    "leaves": (2, 4096),
    "depth": (1, 64),
    "min_leaf_size": (1, 2**31 - 1),
    "seed": (0, 2**31 - 100),
    "learning_rate": (1e-6, 10.0),
    "subsample": (1e-3, 1.0),
    "feature_fraction": (1e-3, 1.0),
    "C": (1e-9, 1e9),
    "negatives_kept": (1e-9, 1.0),
}


def silent(stage: str, done: int, total: int | None) -> None:
    """Report no progress."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of `gbdtlr train`. What is None is chosen from the data."""

    label: str
    task: Task = "classification"
    positive: object = None
    time: str | None = None
    time_format: str | None = None
    id: str | None = None
    weight: str | None = None
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    ignore: Sequence[str] = ()
    keep: Sequence[str] = ()
    negatives_kept: float = 1.0
    preset: str = "default"
    trees: int | None = None
    leaves: int | None = None
    depth: int | None = None
    learning_rate: float | None = None
    min_leaf_size: int | None = None
    subsample: float | None = None
    feature_fraction: float | None = None
    C: float | None = None
    lightgbm: Mapping[str, Any] = field(default_factory=dict)
    seed: int = 0
    without: Sequence[str] = ()  # stages to leave out, to measure what each is worth

    def __post_init__(self) -> None:
        for name in ("categorical", "numeric", "ignore", "keep", "without"):
            given = getattr(self, name) or ()
            object.__setattr__(self, name, (given,) if isinstance(given, str) else tuple(map(str, given)))
        for name in ("label", "time", "id", "weight"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, str(getattr(self, name)))
        for name, (low, high) in _RANGES.items():
            value, whole = getattr(self, name), isinstance(low, int)
            if value is not None and (
                isinstance(value, str) or not low <= value <= high or (whole and value % 1)
            ):
                flag = name if name == "C" else name.replace("_", "-")
                kind = "a whole number" if whole else "a number"
                raise GbdtlrError(f"--{flag} takes {kind} from {low} to {high}, not {value!r}.")
        choices = {
            "task": ("classification", "regression"),
            "preset": ("default", "classic"),
            "without": STAGES,
        }
        for name, known in choices.items():
            for value in self.without if name == "without" else [getattr(self, name)]:
                if value not in known:
                    raise GbdtlrError(f"--{name} takes {' or '.join(known)}, not {quoted(value)}.")
        if self.task == "regression" and (self.positive is not None or self.negatives_kept != 1):
            raise GbdtlrError("--positive and --negatives-kept are for clicks, not for --task regression.")
        object.__setattr__(self, "lightgbm", main_names(self.lightgbm))


STAGES = ("crosses", "history", "revisit", "margin", "folds", "evidence", "leaf-weights")


@dataclass(frozen=True)
class Recipe:
    """The counts of one run. Presets and sizes of log share the pipeline and differ only in these."""

    classic: bool
    without: frozenset[str]
    plan_rows: int  # sampled to choose crosses and penalties
    rounds: int  # of learning the penalties
    crosses: int  # at most
    least_gain: float  # of a cross, as a share of the loss
    revisit: bool  # a small log with no order in time is gone over again
    tree_rows: int  # sampled to grow the trees
    forests: int
    trees: int
    stop_early: bool
    start: float  # the share of the linear margin that boosting starts from
    lightgbm: dict[str, Any]
    C: float | None

    @classmethod
    def of(cls, options: Options, rows: int, columns: int, average: float) -> "Recipe":
        classic, small = options.preset == "classic", rows <= _SMALL_LOG
        params: dict[str, Any]
        if classic:
            params = {"num_leaves": 64, "learning_rate": 0.01, "feature_fraction": 0.9}
            params |= {"bagging_fraction": 0.8, "bagging_freq": 5}
        else:
            # More rows bear larger trees and longer steps, until speed matters more. A mask holds 64 leaves.
            params = {"num_leaves": 64 if small and rows > 50_000 else 32}
            params |= {"learning_rate": min(max(rows**0.5 / 3000, 0.08), 0.2)}
            params |= {"feature_fraction": 0.7, "feature_fraction_bynode": 0.4, "bagging_freq": 1}
            params |= {"min_data_in_leaf": min(20, max(rows // 40, 2)), "lambda_l2": 20}
            params |= {"max_bin": 63, "bin_construct_sample_cnt": 20_000}
        chosen = {name: getattr(options, own) for own, name in _LIGHTGBM_NAMES.items()}
        params |= {name: value for name, value in chosen.items() if value is not None} | dict(
            options.lightgbm
        )
        without = frozenset(("crosses", "history", "margin", "folds") if classic else options.without)
        # Trees gain from rebuilding half of the margin, given enough clicks and a small log.
        events = rows * (min(average, 1 - average) if options.task == "classification" else 0.5)
        rebuild = small and events >= _FEW_EVENTS
        return cls(
            classic=classic,
            without=without,
            plan_rows=min(250_000, 6_000_000 // columns),
            rounds=6 if small else 4,
            crosses=0 if "crosses" in without else 32 if small else 24,
            least_gain=2e-5 if small else 2e-4,
            revisit=_LEAST_REVISITED <= rows <= _REVISITED_CELLS // columns
            and not options.time
            and not without & {"history", "revisit", "folds"},
            tree_rows=min(1_000_000 if classic else _TREE_ROWS, 30_000_000 // columns),
            forests=1 if "folds" in without else 4,
            trees=options.trees or (100 if "folds" in without else 600 if small else 100),
            stop_early=not options.trees and "folds" not in without,
            start=0.0 if "margin" in without else 0.5 if rebuild else 1.0,
            lightgbm=params | {"seed": int(options.seed)},
            C=options.C or (0.05 if classic else None),
        )
