"""Why an update's log seems broken, judged against what the model has been used to. Each gives a reason, or None.

A new log may well be a slice of the old ones, such as one weekday, or carry on where they stopped.
"""

import numpy as np

from gbdtlr.columns.cells import MISSING_KEY
from gbdtlr.columns.rows import Rows
from gbdtlr.evaluation.metrics import Evaluation, Tally
from gbdtlr.features.plan import INTERCEPT, MAX_BINS
from gbdtlr.features.store import ROWS
from gbdtlr.model.fitted import Fitted
from gbdtlr.runtime.arrays import Doubles, Ints, Keys, count_distinct, sums
from gbdtlr.runtime.errors import quoted
from gbdtlr.training.profile import LEAST_ROWS, Compared, compared_sources, distance, spread

_JUMP = 1.5  # clicks over expected clicks, or the reverse
_SIGMAS = 5.0  # a change within this much sampling error is not one
_LEAST_SKILL = 0.4  # of the usual, while learning; and half of that without, since a frozen model goes stale
_MOVED = 0.5  # the share of a column's rows, beyond its usual drift
_RESCALED = 5.0
_FEW_IDS = 30  # so few integers may be ids, of any size
_SHORT_LIVED = 30  # rows a value; without times, such ids cannot be told from those of sessions


def jump(model: Fitted, old: Tally) -> str | None:
    found, expected, rows = old.means()
    if model.objective.clicks:
        noise = _SIGMAS * np.sqrt(expected * (1 - expected) / rows)
        jump = max(_JUMP, model.summary.profile.swing)
        jumped = not expected / jump <= found <= expected * jump and abs(found - expected) > noise
        what = f"click rate is {found:.3%}, where the model expects {expected:.3%}"
    else:
        jumped = abs(found - expected) > model.objective.spread * max(0.5, _SIGMAS / np.sqrt(rows))
        what = f"average label is {found:.4g}, where the model expects {expected:.4g}"
    return f"The log's {what}. Is the feed of labels broken?" if jumped else None


def lost_skill(model: Fitted, progressive: Evaluation, before: Evaluation, old: Tally) -> str | None:
    usual, (rate, _, rows), clicks = model.summary.usual_skill, old.means(), model.objective.clicks
    learning, frozen = progressive.skill, before.skill
    if not usual or usual < 0 or learning is None or frozen is None:
        return None
    noise = 1 / np.sqrt(3 * rows * rate * (1 - rate)) if clicks else 2 * np.sqrt(usual / rows)
    if min(learning, 2 * frozen) >= _LEAST_SKILL * usual or min(learning, frozen) >= usual - _SIGMAS * noise:
        return None
    name, now, then = ("AUC", (1 + frozen) / 2, (1 + usual) / 2) if clicks else ("R2", frozen, usual)
    return (
        f"The model's {name} on this log is {now:.3f}, where {then:.3f} is usual. Is column"
        f" {quoted(model.schema.label)} joined to the right rows?"
    )


def new_ids(model: Fitted, unseen: Ints, rows: int) -> str | None:
    schema = model.schema
    if rows < LEAST_ROWS // 2 or not model.summary.unseen:
        return None
    shares, usual = unseen / rows, np.array(model.summary.unseen)
    values = model.store.admitted[model.plan.own_fields(len(usual))]
    # An integer may honestly be new in every row, as a day number is.
    lasting = np.array([not codec.number for codec in schema.categories], bool) & (values > 64)
    lasting &= bool(schema.time) | (model.summary.rows > _SHORT_LIVED * values)
    alone = (shares > 0.8) & (usual < 0.2) & lasting
    if not alone.any() and not (len(shares) > 3 and np.median(shares - usual) > 0.3):
        return None
    worst = int(np.argmax(shares - usual + alone))
    return (
        f"In column {quoted(schema.categories[worst].name)}, {shares[worst]:.0%} of the log's values are"
        f" unseen, where {usual[worst]:.0%} is usual. Have the ids changed their form?"
    )


def changed_columns(model: Fitted, sample: Rows) -> tuple[str | None, dict[str, float]]:
    """And how far each column has moved."""
    if sample.size < LEAST_ROWS:
        return None, {}
    values, reasons, moved = model.plan.source_values(sample), [_rescaled(model, sample)], {}
    for column in compared_sources(model.schema, model.plan, model.store.admitted):
        distinct, at = np.unique(values[:, column.source], return_inverse=True)
        shares = sums(at, sample.trials) / sample.trials.sum()
        moved[column.name] = distance(shares, _old_shares(model, column, distinct))
        reasons.append(
            _shifted(model, column, distinct, shares)
            or _moved(model, column, sample, distinct, moved[column.name])
        )
    return next(filter(None, reasons), None), moved


def _old_shares(model: Fitted, column: Compared, values: Keys) -> Doubles:
    intercept = model.trace(Rows.blank(model.schema))[0].indices[0, INTERCEPT]
    rows = model.store.entries["counts"][intercept, ROWS]
    found = model.counts(column.field, values)[:, ROWS]
    return found.astype(np.float64) / max(float(rows), 1)


def _rescaled(model: Fitted, sample: Rows) -> str | None:
    for codec, _, numbers in sample.columns(model.schema):
        old = model.summary.profile.spreads.get(codec.name)
        if numbers is None or codec.clock or not old or not (new := spread(numbers)) or new.low == new.high:
            continue
        if codec.category and count_distinct(numbers) < _FEW_IDS:
            continue
        if not min(old.low, old.median / _RESCALED) <= new.median <= max(old.high, old.median * _RESCALED):
            return (
                f"Column {quoted(codec.name)} is typically {new.median:.4g} in this log, where {old.median:.4g} is"
                " usual. Has its unit changed?"
            )
    return None


def _shifted(model: Fitted, column: Compared, values: Keys, shares: Doubles) -> str | None:
    """Whether a column of integers has the usual distribution, but one higher or lower."""
    integers = column.source < len(model.schema.categories) and model.sources[column.source].number
    same = _old_shares(model, column, values)
    if not integers or len(values) < 2 or same.all():
        return None
    far, unseen = distance(shares, same), shares[same == 0].sum()
    for word, step in (("lower", -1), ("higher", 1)):
        restored = np.where(values == MISSING_KEY, values, values - np.array(step).astype(np.uint64))
        old = _old_shares(model, column, restored)
        near = distance(shares, old)
        fits = np.count_nonzero(old) >= np.count_nonzero(same) and near < min(far - 0.01, 0.25)
        if fits and (unseen > 0.01 or far > 3 * near + 0.1):
            return f"The values of column {quoted(column.name)} are all one {word} than usual."
    return None


def _moved(model: Fitted, column: Compared, sample: Rows, values: Keys, moved: float) -> str | None:
    profile, binned = model.summary.profile, column.source >= len(model.schema.categories)
    usual = profile.drifts.get(column.name)
    if moved <= (usual or 0) + _MOVED:
        return None
    missing = values.tolist() == [MAX_BINS if binned else MISSING_KEY]
    if not missing and _is_calendar(
        model, column, sample, values, known=usual is not None and bool(model.schema.time)
    ):
        return None
    return (
        f"Column {quoted(column.name)} is {'empty' if missing else 'not distributed as usual'}:"
        f" {moved:.0%} of its values would have to change to match what the model has seen."
    )


def _is_calendar(model: Fitted, column: Compared, sample: Rows, values: Keys, *, known: bool) -> bool:
    """Whether it may be a date, or a part of one: it carries on upward, or has one or two values in this log.

    `known` says that training has seen how the column moves with time, so that only a new value is excused.
    """
    codec = model.sources[column.source]
    if codec.time_format and not codec.age:
        return True
    if codec.number:
        numbers = sample.numbers[:, model.schema.numbers.index(codec)]
        old, new = model.summary.profile.spreads.get(codec.name), spread(numbers)
        if old and new and old.high <= new.low and new.high <= 1.5 * old.high and codec.category:
            return True
        if not codec.category or count_distinct(numbers) > 2:
            return False
    few = len(values) <= 2 and len(values) < model.store.admitted[column.field] + (len(values) == 1)
    return few and not (known and _old_shares(model, column, values).all())
