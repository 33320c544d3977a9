"""The parts of a model, besides its schema, plan and store. All are plain data."""

import inspect
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import numpy as np

from gbdtlr.columns.rows import Rows
from gbdtlr.evaluation.metrics import Evaluation
from gbdtlr.evaluation.yardstick import Yardstick
from gbdtlr.features.terms import Term, beside_trees, net_of, term_offsets
from gbdtlr.features.tree_features import Baseline
from gbdtlr.linear.batch import Convergence
from gbdtlr.runtime.arrays import Doubles, Ints, Singles
from gbdtlr.runtime.losses import Loss
from gbdtlr.trees.forest import Forest


class Objective(msgspec.Struct, frozen=True):
    """How a log's labels and weights become those that are learned from, and margins become predictions."""

    loss: Loss
    average: float  # of the labels, as the log has them
    spread: float = 1.0  # amounts are learned as (label - average) / spread
    weight_scale: float = 1.0  # makes a weight of one carry one row's worth of evidence
    negatives_kept: float = 1.0
    terms: tuple[Term, ...] = ()
    shares: tuple[float, float] = (1.0, 1.0)  # of the two offsets that stand beside the trees

    @property
    def clicks(self) -> bool:
        return self.loss is Loss.LOG

    @property
    def base(self) -> float:
        """The margin of the average label."""
        return math.log(self.average / (1 - self.average)) if self.clicks else 0.0

    @property
    def link(self) -> tuple[float, float]:
        """(a, b): a prediction is the loss's mean at `a + b * margin`."""
        return (math.log(self.negatives_kept), 1.0) if self.clicks else (self.average, self.spread)

    def target(self, label: Any) -> Any:
        return label if self.clicks else (label - self.average) / self.spread

    def targets(self, rows: Rows) -> tuple[Doubles, Doubles]:
        return self.target(rows.label), rows.weight * self.weight_scale

    def offsets(self, rows: Rows) -> Doubles:
        return term_offsets(self.terms, rows.numbers)

    def beside_trees(self, offsets: Doubles) -> Doubles:
        return inspect.unwrap(beside_trees)(self.shares, offsets, slice(None))

    def net_targets(self, rows: Rows) -> tuple[Doubles, Doubles]:
        """For a learner that takes no offsets."""
        if not self.terms:
            return self.targets(rows)
        return inspect.unwrap(net_of)(
            self.offsets(rows).sum(axis=1), self.base, self.clicks, *self.targets(rows)
        )

    def baseline(self) -> Baseline:
        if not self.clicks:
            return Baseline(0.0, 4.0, 0.0, False)
        return Baseline(self.average, 1 / (self.average * (1 - self.average)), self.base, True)

    def yardstick(self, threshold: float | None = None) -> Yardstick:
        """The default threshold is the click rate: a row is called a click if it is likelier than most."""
        average = float(self.loss.mean(np.array(self.link[0] + self.link[1] * self.base)))
        return Yardstick(self.clicks, average, average if threshold is None else threshold)


@dataclass(frozen=True, eq=False)
class Head:
    """The forests, and the regression on their leaves and on the fields' margin.

    A row's log odds are `base + intercept + slope * margin`, plus its terms, plus the mean over the
    forests of the sum of its leaves' weights. The trees were boosted from `base + start * margin` and the terms.
    """

    forest: Forest  # all the forests, end to end
    bounds: Ints  # [forests + 1]: each one's trees
    means: Doubles  # [leaves]: their weights
    variances: Doubles  # [leaves]
    support: Singles  # [leaves]: the share of the training rows in each
    prior: float  # the variance of a leaf's weight before any row is seen; 0 holds them still
    intercept: float
    slope: float
    start: float

    @property
    def forests(self) -> int:
        return len(self.bounds) - 1


class Spread(msgspec.Struct, frozen=True):
    """The 5th, 50th and 95th percentiles of the sizes of a column's numbers, zeros aside."""

    low: float
    median: float
    high: float


class Profile(msgspec.Struct, frozen=True):
    """What the model has been used to, against which an update's log is judged."""

    skill: float | None = None  # a moving average over the updates
    drifts: dict[str, float] = {}  # by column: the furthest that its distribution has been from the whole
    spreads: dict[str, Spread] = {}
    swing: float = 1.0  # the factor by which a day's click rate has strayed from the whole log's


class Curve(msgspec.Struct, frozen=True):
    """The forests' mean loss, as a share of the average label's, by the number of trees in each."""

    trees: list[int]
    training: list[float]
    held_out: list[float]


def items_of(column: str) -> str:
    """Where `Summary.names` has the text of a bag's items."""
    return f"{column}\0items"


class Summary(msgspec.Struct, frozen=True):
    """What training found. Scoring needs none of it."""

    rows: int
    preset: str
    dropped: dict[str, str]  # column -> why
    notes: list[str]
    names: dict[str, dict[int, str]]  # column -> key -> text, for common values only
    gains: list[float]  # of the crosses, as shares of the loss
    curve: Curve
    convergence: Convergence
    unseen: list[float]  # for each category, the share of the validation rows whose value was new
    validation: Evaluation | None
    updates: int = 0
    factor_gain: float = 0.0  # the share of the linear layer's loss that the factors saved
    profile: Profile = Profile()

    @property
    def usual_skill(self) -> float | None:
        return self.validation.skill if self.validation and self.profile.skill is None else self.profile.skill


class Scored(NamedTuple):
    """Rows beside their predictions."""

    rows: Rows
    predictions: Doubles  # [rows, 3]: GBDT+LR, LR alone, trees alone
    unseen: Ints  # [categories]: the rows whose value the model did not know
