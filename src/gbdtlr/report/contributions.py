"""Breaking a score into a baseline and one contribution for each column of the log.

The trees are split along each row's path (Saabas 2014): a node's feature is credited with the change
in the tree's mean weight from the node to the child. A cross is shared equally among its columns.
What the trees take from the linear layer goes back to the columns behind it.
"""

import inspect
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from gbdtlr.columns.rows import Rows
from gbdtlr.factors.ratings import rate
from gbdtlr.factors.table import locate
from gbdtlr.features.plan import CODE, FACTORS, INTERCEPT, MARGIN, NUMBER, RATE, SHARE
from gbdtlr.features.terms import term_offsets
from gbdtlr.linear.learner import MEAN, VARIANCE
from gbdtlr.linear.moderation import moderated
from gbdtlr.model.fitted import Fitted
from gbdtlr.model.parts import Head
from gbdtlr.runtime.arrays import Doubles, Singles
from gbdtlr.trees.forest import owners

_TINY = 1e-12  # keeps shares defined where every part is zero
_CHUNK_CELLS = 2_000_000  # rows times trees


class Attribution:
    """`baseline + of(rows).sum(axis=1)` is each row's log odds, or its amount for a regression model."""

    def __init__(self, model: Fitted) -> None:
        self.model, self.columns = model, model.schema.inputs
        head, objective, kinds = model.head, model.objective, model.plan.features["kind"]
        self._places = {codec.name: at for at, codec in enumerate(model.schema.columns)}
        self._fields, self._features = _shares(model, self._places)
        self._owners = _owners(model)
        self._margin = kinds == MARGIN
        self._credits, roots, steps = _credits(head)
        self._trend = _trend(head, steps, self._margin[head.forest.feature])
        intercept = model.trace(Rows.blank(model.schema))[0].indices[0, INTERCEPT]
        self._intercept = float(model.plan.blend[0] * model.store.entries["beliefs"][intercept, MEAN])
        margin = objective.base + head.intercept + head.slope * self._intercept + roots
        self.baseline = objective.link[0] + objective.link[1] * margin

    def of(self, rows: Rows) -> Doubles:
        """[rows, columns]."""
        return self.to_columns(self.by_codec(rows))

    def to_columns(self, parts: Doubles) -> Doubles:
        """A derived column's part goes to the log's columns that it comes from."""
        return parts @ self._owners

    def field_shares(self, sizes: Doubles) -> Doubles:
        """Something that each field has, shared among the log's columns."""
        return self.to_columns(sizes @ self._fields)

    def feature_shares(self, sizes: Doubles) -> Doubles:
        """The same for the trees' features."""
        return self.to_columns(sizes @ self._features)

    def by_codec(self, rows: Rows) -> Doubles:
        """[rows, the schema's columns], so that the hour of day is apart from the weekday."""
        chunks = rows.size * self.model.head.forest.n_trees // _CHUNK_CELLS + 1
        return np.concatenate(
            [self._of(rows.take(at)) for at in np.array_split(np.arange(rows.size), chunks)]
        )

    def _of(self, rows: Rows) -> Doubles:
        model, (x, trace) = self.model, self.model.trace(rows)
        beliefs, baseline = model.store.entries["beliefs"], model.objective.baseline()
        means, variances = (
            np.hstack(
                [beliefs[x.indices, part], x.bags.sums(beliefs[x.bags.items, part] * x.bags.values**power)]
            )
            for part, power in ((MEAN, 1), (VARIANCE, 2))
        )
        uncertainty, linear = _normalised(variances @ self._fields), means @ self._fields
        if baseline.clicks:
            logits, variance = baseline.base + means.sum(axis=1), variances.sum(axis=1, dtype=np.float64)
            linear *= inspect.unwrap(moderated)(logits, variance)[1][:, None]
        # The rest of the margin is the pull toward even odds, which uncertain weights cause.
        linear = model.plan.blend[0] * linear + self._factors(rows, trace.features)
        linear += uncertainty * (trace.margins - self._intercept - linear.sum(axis=1))[:, None]

        leaves = trace.leaves
        reached = csr_array(
            (np.ones(leaves.size), leaves.ravel(), np.arange(rows.size + 1) * leaves.shape[1]),
            shape=(rows.size, self._credits.shape[0]),
        )
        trees = (reached @ self._credits).toarray()
        # Sharing by signed part would blow up where the parts cancel. So only the trees' trend in the
        # margin follows the signs, and what is left goes by size.
        off_trend = trees[:, self._margin].sum(axis=1) - self._trend * linear.sum(axis=1)
        parts = (model.head.slope + self._trend) * linear + trees @ self._features
        parts += off_trend[:, None] * _normalised(np.abs(linear))
        for term in model.objective.terms:
            column = self._places[model.schema.numbers[term.number].name]
            parts[:, column] += model.objective.beside_trees(term_offsets((term,), rows.numbers))
        return model.objective.link[1] * parts

    def _factors(self, rows: Rows, features: Singles) -> Doubles:
        """[rows, codecs]. A pair's margin is shared equally, but for each value's own bias."""
        model, parts = self.model, np.zeros((rows.size, len(self._places)))
        margins = features[:, model.plan.features["kind"] == FACTORS]
        for pair, ratings in enumerate(rate(rows, model.plan.paired, rows.label, rows.weight)):
            names, positions = model.pairs[pair], locate(model.factors, ratings)
            biases = model.factors.entries["vectors"][positions, [0, 1]]
            first, second = biases.T if ratings.sizes is None else (0, 0)
            for name, lead in zip(names, (first - second, second - first), strict=True):
                parts[:, self._places[name]] += model.plan.blend[1 + pair] * (margins[:, pair] + lead) / 2
        return parts


def centred(parts: Doubles, weight: Doubles) -> Doubles:
    return parts - np.average(parts, 0, weight)


def spread(parts: Doubles, weight: Doubles) -> Any:
    """A column's importance: the mean distance of its contributions from their mean."""
    return np.average(np.abs(centred(parts, weight)), 0, weight)


def _normalised(sizes: Doubles) -> Doubles:
    return (sizes + _TINY) / (sizes + _TINY).sum(axis=1, keepdims=True)


def _owners(model: Fitted) -> csr_array:
    """[codecs, columns]: the share that each of the log's columns has in each of the schema's."""
    schema = model.schema
    inputs = {name: at for at, name in enumerate(schema.inputs)}
    read = [[inputs[name] for name in (codec.column, codec.other) if name] for codec in schema.columns]
    sizes = np.array(list(map(len, read)))
    return csr_array(
        (np.repeat(1 / sizes, sizes), np.concatenate(read), np.append(0, sizes.cumsum())),
        (len(read), len(inputs)),
    )


def _shares(model: Fitted, places: dict[str, int]) -> tuple[Doubles, Doubles]:
    """[fields, codecs] and [features, codecs]: each one's share in each field and tree feature."""
    numbers, plan = model.schema.numbers, model.plan
    fields, features = (np.zeros((len(part), len(places))) for part in (plan.fields, plan.features))
    for field in range(len(fields)):
        names = model.field_columns(field)
        for name in names:
            fields[field, places[name]] += 1 / len(names)
    for at, (kind, source) in enumerate(plan.features.tolist()):
        if kind == NUMBER:
            features[at, places[numbers[source].name]] = 1
        elif kind in (RATE, SHARE, CODE):
            features[at] = fields[source]
        elif kind == FACTORS:
            features[at, [places[name] for name in model.pairs[source]]] = 1 / 2
    return fields, features


def _credits(head: Head) -> tuple[csr_array, float, Doubles]:
    """[leaves, features] credits, the sum of the trees' means, and each node's mean step from left to right."""
    forest, nodes, leaves = head.forest, len(head.forest.feature), len(head.means)
    # Nodes and leaves are numbered together here, nodes first.
    tree, parents = owners(forest.node_offsets), np.full(nodes + leaves, -1)
    left, right = (
        np.where(child < 0, nodes + forest.leaf_offsets[tree] + ~child, forest.node_offsets[tree] + child)
        for child in (forest.left, forest.right)
    )
    parents[left] = parents[right] = np.arange(nodes)
    levels = [np.stack([np.arange(leaves), nodes + np.arange(leaves)])]
    while levels[-1].size:
        leaf, at = levels[-1]
        levels.append(np.stack([leaf, parents[at]])[:, parents[at] >= 0])
    leaf, at = np.concatenate(levels, axis=1)  # each leaf, beside itself and each of its ancestors
    support = head.support.astype(np.float64) + _TINY
    mass = np.bincount(at, support[leaf], len(parents))
    means = np.bincount(at, (support * head.means)[leaf], len(parents)) / mass / head.forests
    leaf, at = leaf[parents[at] >= 0], at[parents[at] >= 0]
    credits = csr_array(
        (means[at] - means[parents[at]], (leaf, forest.feature[parents[at]])),
        shape=(leaves, forest.n_features),
    )
    return credits, float(means[parents < 0].sum()), mass[:nodes] * (means[right] - means[left])


def _trend(head: Head, steps: Doubles, on_margin: np.ndarray) -> float:
    """The slope of a line through the staircase that the splits on the margin add up to."""
    cuts, at = np.unique(head.forest.cuts[head.forest.cut_offsets[:-1][on_margin]], return_inverse=True)
    if len(cuts) < 3:
        return 0.0
    rises = np.bincount(at, steps[on_margin])
    return float(np.polyfit(cuts, np.cumsum(rises) - rises / 2, 1)[0])
