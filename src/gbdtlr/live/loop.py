"""The one loop, which training, backtests and `Live` all run.

Rows come in time order. When the time moves on, the rows of the last instant count as seen, and each label
whose delay has passed is learned. Only then are the rows of the new instant scored. The trees teach the
fields nothing, so a few rows go through `follow` together, and then through `leaves.finish`.
"""

from typing import Any

import numpy as np

from gbdtlr.features.index import home
from gbdtlr.features.plan import fill_keys, fill_sources, fill_values, item_key
from gbdtlr.features.store import LABELS, ROWS, WEIGHT
from gbdtlr.features.terms import beside_trees, fill_offsets, net_of
from gbdtlr.features.tree_features import fill_features
from gbdtlr.linear.design import Sparse
from gbdtlr.linear.learner import VARIANCE, learn_row
from gbdtlr.live import recency
from gbdtlr.live.guards import is_believed, is_wild, judge_feed, note_label, stand_in
from gbdtlr.live.parts import Room, Setup, Traffic
from gbdtlr.live.state import State, position
from gbdtlr.model.live_stage import BELIEF, LEARNED_AT, PRIOR, SOUND, TRACK_FEATURES, WEIGHT_COLUMNS, WITHHELD
from gbdtlr.runtime.bags import Bags, row_items
from gbdtlr.runtime.jit import scanner, uncounted_kernel
from gbdtlr.runtime.memory import prefetch

_LEVEL_STEP = 0.03  # of the moving average of the regression's predictions, which must be as quick as it is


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
        entries[key, BELIEF + VARIANCE] += setup.forgetting * (
            entries[key, PRIOR] - entries[key, BELIEF + VARIANCE]
        )
        entries[key, LEARNED_AT] = state.clock[0].active
    learn_row(entries[:, BELIEF:], x, 0, baseline.base + offset, label, weight, baseline.clicks)
