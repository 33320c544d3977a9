"""What the loop's kernels take, besides the state that they change."""

from typing import Any, NamedTuple

from gbdtlr.features.tree_features import Baseline
from gbdtlr.runtime.arrays import Doubles, Ints, Keys, Positions, Records, Singles
from gbdtlr.runtime.bags import Bags
from gbdtlr.runtime.jit import scanner
from gbdtlr.trees.leaves import LeafTable


class Setup(NamedTuple):
    """What `follow` reads and never changes."""

    binnings: Records
    fields: Records
    scalings: Records
    centres: Singles
    tracks: Records
    features: Records
    blend: Doubles
    baseline: Baseline
    terms: Records
    shares: tuple[float, float]
    rates: Doubles  # as for `recency.see`
    delay: float
    longest_gap: float
    longest_leap: float  # of the time, that is believed at once
    patience: float
    forgetting: float
    unreported: float  # the label of an impression of which nothing is heard
    most_keys: int


class Trees(NamedTuple):
    """What `finish` reads and never changes."""

    table: LeafTable
    first_leaves: Ints  # [trees]
    bounds: Ints  # [forests + 1]
    constants: tuple[float, ...]  # as in `Weights`
    prior: float


class Traffic(NamedTuple):
    """Some rows. Labels and weights are as the objective's targets."""

    keys: Keys
    numbers: Singles
    bags: Bags
    factors: Singles
    time: Doubles
    label: Doubles
    weight: Doubles


class Room(NamedTuple):
    """For the rows that go through together."""

    sources: Keys
    keys: Keys  # [rows, fields]
    track_keys: Keys
    values: Singles  # [their items], and perhaps earlier ones
    features: Singles
    margins: Doubles  # the terms' offsets included
    offsets: Doubles
    matured: Ints  # the end of the impressions whose labels each row may use
    leaves: Positions
    scratch: Any
    taught: Positions  # [1, trees of a forest + 1]
    no_bags: Bags


@scanner
def some(traffic: Traffic, start: int, stop: int) -> Traffic:
    keys, numbers, bags, factors, time, label, weight = traffic
    rows, own = slice(start, stop), Bags(bags.bounds[start:stop], bags.items, bags.values)
    return Traffic(keys[rows], numbers[rows], own, factors[rows], time[rows], label[rows], weight[rows])
