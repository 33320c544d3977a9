"""Leaves as rules, in the user's names and values. A rule selects exactly the rows of its leaf."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import msgspec
import numpy as np

from gbdtlr.columns.cells import MISSING_KEY
from gbdtlr.columns.rows import Rows
from gbdtlr.features.plan import CODE, FACTORS, NUMBER, RATE, SHARE
from gbdtlr.model.fitted import Fitted
from gbdtlr.report.values import field_title, literal, stored_texts
from gbdtlr.runtime.arrays import Doubles, Flags
from gbdtlr.runtime.wording import BLANK
from gbdtlr.trees.forest import owners

_CANDIDATES = 400  # leaves searched for rules that differ
_READABLE = 3  # conditions
_MOST_LISTED = 6  # values, in a run of codes that could be given by its ends instead
_ZERO = 2e-35  # LightGBM splits at zero with a cut just to one side of it


class Rule(msgspec.Struct, frozen=True):
    conditions: list[str]  # all of them hold
    support: float  # the share of the training rows
    effect: float  # what the leaf adds to the log odds, or to the amount
    tree: int
    leaf: int


class _Scale(NamedTuple):
    """How a feature is spoken of."""

    subject: str
    shown: Callable[[float], float] = float
    stored: Callable[[float], float] = float  # the inverse
    unit: str = ""
    whole: bool = False


def strongest(model: Fitted, count: int) -> list[Rule]:
    """The leaves that move scores most, readable ones first. One stands for all of its features and sign."""
    head, forest = model.head, model.head.forest
    trees, paths = owners(forest.leaf_offsets), functools.cache(forest.leaf_paths)
    found: dict[tuple[frozenset[int], bool], tuple[int, int]] = {}
    for at in np.argsort(-np.square(head.means) * head.support, kind="stable")[:_CANDIDATES].tolist():
        tree = int(trees[at])
        leaf = at - int(forest.leaf_offsets[tree])
        if features := frozenset(forest.feature[node] for node, _ in paths(tree)[leaf]):
            found.setdefault((features, head.means[at] > 0), (tree, leaf))
    writer, kinds = RuleWriter(model), sorted(found, key=lambda kind: max(len(kind[0]), _READABLE))
    return [writer.rule(*found[kind]) for kind in kinds[:count]]


class RuleWriter:
    def __init__(self, model: Fitted) -> None:
        self._model, self._forest = model, model.head.forest
        self._names: dict[int, dict[int, str]] = {}

    def rule(self, tree: int, leaf: int) -> Rule:
        head, steps = self._model.head, dict[int, list[tuple[int, bool]]]()
        for node, left in self._forest.leaf_paths(tree)[leaf]:
            steps.setdefault(int(self._forest.feature[node]), []).append((node, left))
        at = self._forest.leaf_offsets[tree] + leaf
        effect = float(self._model.objective.link[1] * head.means[at] / head.forests)
        return Rule(
            [self._condition(*item) for item in steps.items()], float(head.support[at]), effect, tree, leaf
        )

    def _condition(self, feature: int, steps: list[tuple[int, bool]]) -> str:
        """One condition for all of a path's splits on a feature."""
        forest, (kind, source) = self._forest, self._model.plan.features[feature].tolist()

        def passes(values: Doubles) -> Flags:
            sides = [
                (np.searchsorted(forest.node_cuts(node), values) % 2 == 0) == left for node, left in steps
            ]
            return np.all(sides, axis=0)

        tops = np.unique(np.concatenate([[np.inf], *(forest.node_cuts(node) for node, _ in steps)]))
        changes = np.flatnonzero(np.diff(passes(tops), prepend=False, append=False))
        spans = np.append(-np.inf, tops)[changes].reshape(-1, 2).tolist()  # each is (above, up to]
        if kind == CODE:
            codes = np.arange(1, min(self._model.store.admitted[source], 2**24) + 1)
            others = bool(passes(np.array([np.inf]))[0])  # an unseen value has an infinite code
            listed = codes[passes(codes.astype(float)) != others].tolist()
            names = self._code_names(feature, source)
            if len(spans) > 1 or (0 < len(listed) <= _MOST_LISTED and names.keys() >= set(listed)):
                values = ", ".join(names.get(code, f"#{code}") for code in listed)
                tests = ("= {}", "≠ {}") if len(listed) == 1 else ("in {{{}}}", "not in {{{}}}")
                return f"{self._model.field_name(source)} {tests[others].format(values)}"
        scale = self._scale(kind, source)
        options = [_span(scale, low, high) for low, high in spans]
        if kind == NUMBER:
            missing = all(forest.missing_left[node] == left for node, left in steps)
            if missing != passes(np.zeros(1))[0]:  # otherwise a missing number goes where 0 does
                if not missing and spans == [[-np.inf, np.inf]]:
                    return f"{scale.subject} is not missing"
                if not missing:
                    return f"{_any_of(options)} and {scale.subject} is not missing"
                options.append(f"{scale.subject} is missing")
        return _any_of(options)

    def _scale(self, kind: int, source: int) -> _Scale:
        model, objective = self._model, self._model.objective
        if kind == NUMBER:
            column = model.schema.numbers[source]
            return _Scale(column.name, whole=column.category or column.link in ("size", "shares"))
        name, (shift, spread) = field_title(model, source), objective.link
        if kind in (RATE, SHARE) and source in model.plan.bag_fields:
            name = f"the items of {name}"
        if kind == CODE:
            return _Scale(f"code of {name}", whole=True)
        if kind == SHARE or (kind == RATE and objective.clicks):
            subject = f"past {'share' if kind == SHARE else 'click rate'} of {name}"
            return _Scale(subject, lambda x: 100 * x, lambda x: x / 100, "%")
        estimate = (
            f"factors' estimate for {' x '.join(model.pairs[source])}" if kind == FACTORS else "LR's estimate"
        )
        if objective.clicks:
            shift += objective.base
            return _Scale(
                estimate,
                lambda x: 100 / (1 + math.exp(-shift - x)),
                lambda x: math.log(x / (100 - x)) - shift if x < 100 else math.inf,
                "%",
            )
        subject = f"past mean of {name}" if kind == RATE else estimate
        return _Scale(subject, lambda x: shift + spread * x, lambda x: (x - shift) / spread)

    def _code_names(self, feature: int, field: int) -> dict[int, str]:
        """The text of a category's codes, found by looking up the values whose text the model kept."""
        if feature not in self._names:
            schema = self._model.schema
            known = stored_texts(self._model, self._model.field_name(field))
            texts = {key: literal(text) for key, text in known.items()} | {int(MISSING_KEY): BLANK}
            keys = np.repeat(np.array(list(texts), np.uint64)[:, None], len(schema.categories), axis=1)
            rows = Rows.blank(schema, len(keys))._replace(keys=keys)
            codes = self._model.trace(rows)[1].features[:, feature].tolist()
            pairs = zip(codes, texts.values(), strict=True)
            self._names[feature] = {int(code): text for code, text in pairs if math.isfinite(code)}
        return self._names[feature]


def _any_of(options: list[str]) -> str:
    return options[0] if len(options) == 1 else f"({' or '.join(options)})"


def _span(scale: _Scale, low: float, high: float) -> str:
    """Values above `low`, up to and including `high`."""
    if scale.whole and all(abs(cut) < 2**24 or math.isinf(cut) for cut in (low, high)):
        first, last = np.floor(low) + 1, np.floor(high)
        if first == last:
            return f"{scale.subject} = {first:.0f}"
        (below, bottom), (within, top) = (False, f"{first + 0:.0f}"), (True, f"{last + 0:.0f}")
    else:
        (below, bottom), (within, top) = _bound(scale, low), _bound(scale, high)
    if high == math.inf:
        return f"{scale.subject} {'>' if below else '≥'} {bottom}"
    start = "" if low == -math.inf else f"{bottom} {'<' if below else '≤'} "
    return f"{start}{scale.subject} {'≤' if within else '<'} {top}"


def _bound(scale: _Scale, cut: float) -> tuple[bool, str]:
    """The shortest number that parts 32-bit floats where the cut does, and whether it lies on the lower side."""
    if math.isinf(cut) or abs(cut) > float(np.finfo(np.float32).max):
        return cut < 0, "inf" if cut > 0 else "-inf"
    if abs(cut) < _ZERO:
        return cut >= 0, "the average" if scale.shown(0) else f"0{scale.unit}"
    near = np.float32(cut)
    under = near if float(near) <= cut else np.nextafter(near, np.float32(-np.inf))
    sides = [(True, under), (False, np.nextafter(under, np.float32(np.inf)))]
    for digits, (lower, edge) in itertools.product(range(1, 18), sides):
        text = np.format_float_positional(scale.shown(float(edge)), digits, fractional=False, trim="-")
        if np.float32(scale.stored(float(text))) == edge:
            return lower, text + scale.unit
    return True, f"{scale.shown(cut)}{scale.unit}"
