"""The one loop, which training, backtests and `Live` all run.

Rows come in time order. When the time moves on, the rows of the last instant count as seen, and each label
whose delay has passed is learned. Only then are the rows of the new instant scored. The trees teach the
fields nothing, so a few rows go through `follow` together, and then through `finish`.
"""

from typing import Any, NamedTuple

import numpy as np

from gbdtlr.features.index import home
from gbdtlr.features.plan import fill_keys, fill_sources, fill_values, item_key
from gbdtlr.features.store import LABELS, ROWS, WEIGHT
from gbdtlr.features.terms import beside_trees, fill_offsets, net_of
from gbdtlr.features.tree_features import Baseline, fill_features
from gbdtlr.linear.design import Sparse
from gbdtlr.linear.learner import MEAN, VARIANCE, learn_row
from gbdtlr.live import recency
from gbdtlr.live.guards import is_believed, is_wild, judge_feed, note_label, stand_in
from gbdtlr.live.state import State, position
from gbdtlr.model.live_stage import BELIEF, LEARNED_AT, PRIOR, SOUND, TRACK_FEATURES, WEIGHT_COLUMNS, WITHHELD
from gbdtlr.model.scoring import link
from gbdtlr.runtime.arrays import Doubles, Ints, Keys, Positions, Records, Singles
from gbdtlr.runtime.bags import Bags, row_items
from gbdtlr.runtime.jit import scanner, uncounted_kernel
from gbdtlr.runtime.memory import prefetch
from gbdtlr.trees.leaves import LeafTable, find_leaves

# The share of its way back to its prior that a variance regains with each label, so that learning never stops.
_FORGETTING = 1e-3
_SHIFT_DRIFT = 1e-6  # the variance that a row adds to the intercept, which so follows the last few thousand
_LEVEL_STEP = 0.03  # of the moving average of the regression's predictions, which must be as quick as it is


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


@uncounted_kernel
def follow(setup: Setup, state: State, traffic: Traffic, room: Room, shown: bool) -> int:
    """Fill in the room's features and margins. Rows that are not `shown` are forgotten at once.

    Gives the number of rows done, which falls short if the state needs room.
    """
    clock, queue, weights = state.clock[0], state.queue, state.weights.entries
    first, done = clock.end, _enqueue(setup, state, traffic, room, shown)
    fill_offsets(setup.terms, traffic.numbers, room.offsets)
    for row in range(done):
        believed = is_believed(clock, queue.impressions, setup.longest_leap, traffic.time[row], shown)
        if believed and traffic.time[row] > clock.now:
            _advance(setup, state, traffic.time[row])
        at, one = first + row, slice(row, row + 1)
        inputs = _inputs(state, at), traffic.numbers[one], traffic.factors[one]
        fill_features(
            setup.features,
            setup.blend,
            setup.baseline,
            weights,
            weights[:, BELIEF:],
            inputs[0],
            inputs[1],
            inputs[2],
            room.features[one],
            room.margins[one],
        )
        for track in range(len(setup.tracks)):
            entry, place = (
                state.recency.entries[queue.tracked[at, track]],
                len(setup.features) + track * TRACK_FEATURES,
            )
            recency.describe(entry, clock.traffic, clock.active, setup.rates, room.features, row, place)
        impression = queue.impressions[at]
        impression.offset = room.offsets[row, 0] + room.offsets[row, 1]
        room.margins[row] += beside_trees(setup.shares, room.offsets, row)
        impression.time, impression.label, impression.weight = (
            clock.now,
            traffic.label[row],
            traffic.weight[row],
        )
        impression.margin, impression.forest, impression.id = room.margins[row], -1, 0
        impression.score, impression.request, impression.verdict = 0, 0, SOUND if believed else WITHHELD
        room.matured[row] = clock.open
        clock.end += shown
    return done


@scanner
def _inputs(state: State, at: int) -> Sparse:
    queue = state.queue
    return Sparse(queue.indices[at : at + 1], Bags(queue.bounds[at : at + 1], queue.items, queue.values))


@scanner
def _enqueue(setup: Setup, state: State, traffic: Traffic, room: Room, shown: bool) -> int:
    """Write past the queue's end where the rows' keys are, for as many rows as there is room for."""
    queue, weights, tracked, bags, first = (
        state.queue,
        state.weights,
        state.recency,
        traffic.bags,
        state.clock[0].end,
    )
    size, width = min(len(traffic.keys), len(queue.indices) - first), room.keys.shape[1]
    fill_sources(setup.binnings, traffic.keys, traffic.numbers, room.sources)
    fill_keys(setup.fields, room.sources[:size], room.keys)
    fill_keys(setup.tracks, room.sources[:size], room.track_keys)
    fill_values(setup.scalings, setup.centres, bags, room.values)
    for row in range(size):
        for field in range(width):
            prefetch(weights.slots, home(room.keys[row, field], len(weights.slots)))
        for track in range(len(setup.tracks)):
            prefetch(tracked.slots, home(room.track_keys[row, track], len(tracked.slots)))
    item = queue.bounds[first - 1, -1] if first and len(setup.scalings) else 0
    for row in range(size):
        at, items = first + row, len(row_items(bags, row))
        full = weights.size[0] + width + items > len(weights.keys) or tracked.size[0] + len(
            setup.tracks
        ) > len(tracked.keys)
        if (
            full
            or item + items > len(queue.items)
            or (shown and max(weights.size[0], tracked.size[0]) >= setup.most_keys)
        ):
            return row
        for field in range(width):
            queue.indices[at, field] = _weight(state, room.keys[row, field], field, shown)
        for track in range(len(setup.tracks)):
            queue.tracked[at, track] = found = position(tracked, room.track_keys[row, track], 0, shown)
            prefetch(tracked.entries, np.uint64(found))
        for bag in range(len(setup.scalings)):
            queue.bounds[at, bag] = item
            for one in range(bags.bounds[row, bag], bags.bounds[row, bag + 1]):
                queue.items[item] = _weight(state, item_key(width + bag, bags.items[one]), width + bag, shown)
                queue.values[item], item = room.values[one], item + 1
            queue.bounds[at, bag + 1] = item
    return size


@scanner
def _weight(state: State, key: Any, field: int, shown: bool) -> int:
    entries, size = state.weights.entries, state.weights.size[0]
    found = position(state.weights, key, field, shown)
    if found == size:
        entries[found, BELIEF + VARIANCE] = entries[found, PRIOR] = entries[field, PRIOR]
    prefetch(entries, np.uint64(WEIGHT_COLUMNS * found))
    return found


@uncounted_kernel
def _advance(setup: Setup, state: State, time: float) -> None:
    """Move on to a later instant."""
    clock, queue = state.clock[0], state.queue
    seen, gap = 0.0, min(time - clock.now, setup.longest_gap)
    for at in range(clock.unseen, clock.end):
        seen += queue.impressions[at].weight
        for track in range(len(setup.tracks)):
            recency.see(
                state.recency.entries[queue.tracked[at, track]],
                clock.active,
                queue.impressions[at].weight,
                setup.rates,
            )
    for pace in range(len(setup.rates)):
        clock.traffic[pace] = (clock.traffic[pace] + seen) * np.exp(setup.rates[pace] * gap)
    clock.active += gap
    clock.now, clock.unseen = time, clock.end
    while clock.open < clock.end and queue.impressions[clock.open].time + setup.delay <= time:
        if queue.impressions[clock.open].weight:
            _close(setup, state, clock.open)
        clock.open += 1


@scanner
def _close(setup: Setup, state: State, at: int) -> None:
    """Learn an impression's label or, if the feed is in doubt, a stand-in for it, from which no leaf learns."""
    clock, impression, baseline = state.clock[0], state.queue.impressions[at], setup.baseline
    expected = 1 / (1 + np.exp(-baseline.base - impression.margin)) if baseline.clicks else impression.margin
    reported, weight, number = impression.label != setup.unreported, impression.weight, clock.dropped + at
    verdict = judge_feed(clock, setup.patience, expected if baseline.clicks else clock.reported, reported)
    verdict = WITHHELD if is_wild(clock, setup.patience, impression.label) else verdict
    impression.verdict = max(impression.verdict, verdict)
    clock.withheld += verdict == WITHHELD
    clock.level += _LEVEL_STEP * (expected - clock.level)
    if verdict == SOUND:
        label = heard = impression.label
        note_label(clock, number, label, reported)
    else:
        label, heard = stand_in(clock, number, expected, baseline.clicks)
        impression.weight = 0
    _learn_fields(setup, state, at, label, weight)
    information = expected * (1 - expected) if baseline.clicks else 1.0
    for track in range(len(setup.tracks)):
        entry = state.recency.entries[state.queue.tracked[at, track]]
        recency.hear(entry, clock.active, heard, label - expected, information, weight)


@scanner
def _learn_fields(setup: Setup, state: State, at: int, label: float, weight: float) -> None:
    entries, x, baseline = state.weights.entries, _inputs(state, at), setup.baseline
    width, items, offset = x.indices.shape[1], row_items(x.bags, 0), state.queue.impressions[at].offset
    net_label, net_weight = (
        net_of(offset, baseline.base, baseline.clicks, label, weight) if offset else (label, weight)
    )
    for one in range(width + len(items)):
        key = x.indices[0, one] if one < width else x.bags.items[items.start + one - width]
        entries[key, WEIGHT] += net_weight
        entries[key, LABELS] += net_weight * net_label
        entries[key, ROWS] += 1
        entries[key, BELIEF + VARIANCE] += _FORGETTING * (
            entries[key, PRIOR] - entries[key, BELIEF + VARIANCE]
        )
        entries[key, LEARNED_AT] = state.clock[0].active
    learn_row(entries[:, BELIEF:], x, 0, baseline.base + offset, label, weight, baseline.clicks)


@uncounted_kernel
def finish(trees: Trees, clicks: bool, state: State, room: Room, first: int, out: Doubles) -> None:
    """Score the rows that `follow` has put in the queue from `first` on. Each forest learns from its turn of them."""
    clock, queue, beliefs, forests = state.clock[0], state.queue, state.leaves, len(trees.bounds) - 1
    find_leaves(trees.table, room.features[: len(out)], room.leaves, room.scratch)
    for row in range(len(out)):
        _learn_leaves(trees, clicks, state, room, room.matured[row])
        total, forest = 0.0, (clock.dropped + first + row) % forests
        for tree in range(len(trees.first_leaves)):
            total += beliefs[np.uint64(trees.first_leaves[tree] + room.leaves[row, tree]), MEAN]
        for tree in range(trees.bounds[forest], trees.bounds[forest + 1]):
            queue.leaves[first + row, tree - trees.bounds[forest]] = room.leaves[row, tree]
        queue.impressions[first + row].forest = forest
        margin = (
            trees.constants[0] + trees.constants[1] * room.margins[row] + total / forests + beliefs[-1, MEAN]
        )
        out[row] = queue.impressions[first + row].score = link(trees.constants, clicks, margin)


@scanner
def _learn_leaves(trees: Trees, clicks: bool, state: State, room: Room, stop: int) -> None:
    clock, beliefs, taught = state.clock[0], state.leaves, room.taught
    for at in range(clock.untaught, stop):
        impression = state.queue.impressions[at]
        if impression.forest < 0 or not impression.weight:
            continue
        first, count = (
            trees.bounds[impression.forest],
            trees.bounds[impression.forest + 1] - trees.bounds[impression.forest],
        )
        for tree in range(count):
            taught[0, tree] = leaf = trees.first_leaves[first + tree] + state.queue.leaves[at, tree]
            beliefs[leaf, VARIANCE] += _FORGETTING * (trees.prior - beliefs[leaf, VARIANCE])
        taught[0, count] = len(beliefs) - 1
        beliefs[-1, VARIANCE] += _SHIFT_DRIFT
        offset = trees.constants[3] + trees.constants[0] + trees.constants[1] * impression.margin
        learn_row(
            beliefs,
            Sparse(taught[:, : count + 1], room.no_bags),
            0,
            offset,
            impression.label,
            impression.weight,
            clicks,
        )
    clock.untaught = max(clock.untaught, stop)
