"""The regression on the leaves: its batch fit, on the trees' sample. `head_pass` learns from the other rows.

A row teaches only the forest that left it out, so leaf weights are learned out of fold.
"""

import numpy as np

from gbdtlr.linear.batch import Convergence, Problem, solve
from gbdtlr.linear.design import Design
from gbdtlr.model.parts import Head, Objective
from gbdtlr.runtime.arrays import Flags, Ints, Singles, Slots
from gbdtlr.training.forests import Drawn
from gbdtlr.training.options import Recipe
from gbdtlr.trees.forest import Forest, offsets
from gbdtlr.trees.leaves import compile_forest, leaves

_BATCH_CELLS = 3_000_000  # rows times trees
_LEAF_PRIOR = 1e-4  # the variance of a leaf's weight about the tree's own value
_INTERCEPT_PRIOR = 0.02
_SCALE_PRIOR = 0.002  # the variance of the margin's weight about 1
_BLEND, _BLEND_PRIOR = 0.6, 0.2  # the trees' say, and its variance
_MOST_GAIN = 1.25
_FIXED, _FREE = 1e-12, 1e8
_COMPARED_ROWS = 2048  # on which the forests are set against each other


def batch_rows(drawn: Drawn, forests: list[Forest], held_from: int, recipe: Recipe) -> Flags:
    """Which rows of the sample the batch fit takes."""
    step = 1 if recipe.classic else len(drawn.label) * forests[0].n_trees // _BATCH_CELLS + 1
    return (drawn.block < held_from) & (np.arange(len(drawn.label)) % step == 0)


def fit_head(
    forests: list[Forest],
    drawn: Drawn,
    fold: Ints,
    support: Singles,
    objective: Objective,
    recipe: Recipe,
    threads: int,
) -> tuple[Head, Convergence]:
    """`fold` is each drawn row's forest. Leaf weights are shrunk toward the trees' own values, rescaled."""
    whole, rows = Forest.concatenate(forests), len(drawn.label)
    count = len(whole.leaf_values)
    slots = _own_leaves(forests, drawn.x, fold, threads)
    values = np.concatenate([np.zeros(3), whole.leaf_values, [0]])
    trees = Design(np.zeros((rows, 0)), slots, len(values), threads).times(values)
    # The third dense column is what the trees would change of the linear layer's answer, so its weight blends the two.
    change = trees + (recipe.start - 1) * drawn.margins
    design = Design(np.column_stack([np.ones(rows), drawn.margins, change]), slots, len(values), threads)
    centre = np.zeros(len(values))
    prior = _FIXED if "leaf-weights" in recipe.without else recipe.C or _LEAF_PRIOR
    priors = np.array([_FREE, _FIXED, _FIXED, prior, _FIXED])
    weight = drawn.weight
    if not recipe.classic and not recipe.revisit:
        # Later rows count for more: their history is nearer to what the model will be scored with.
        weight = weight * (drawn.block + 0.5) / (drawn.block.max() + 1)
    if not recipe.classic:
        centre[1:3], priors[:3] = (
            (1, _BLEND if whole.n_trees else 0),
            (_INTERCEPT_PRIOR, _SCALE_PRIOR, _BLEND_PRIOR),
        )
    groups, learned = np.array([0, 1, 2, *[3] * count, 4]), np.zeros(len(priors), bool)
    problem = Problem(design, drawn.label, weight, objective.base, objective.loss, centre, groups, learned)
    means, variances, _, convergence = solve(
        problem, priors, evidence_rounds=0, tolerance=1e-10 if recipe.classic else 1e-6
    )
    intercept, slope, scale = means[:3].tolist()
    extra = scale * (_averaging_gain(forests, drawn, recipe.start) - 1) if recipe.revisit else 0
    intercept -= extra * float(np.average(change, weights=weight)) if extra else 0
    scale += extra
    slope += scale * (recipe.start - 1)
    weights = means[3:-1] + scale * whole.leaf_values
    bounds = offsets([forest.n_trees for forest in forests])
    return Head(
        whole, bounds, weights, variances[3:-1], support, prior, intercept, slope, recipe.start
    ), convergence


def _own_leaves(forests: list[Forest], x: Singles, fold: Ints, threads: int) -> Slots:
    """[rows, trees]: each row's leaves in its own forest, as columns of the regression.

    Three dense columns come first, and a last column that is held at zero pads the smaller forests.
    """
    firsts = 3 + offsets([len(forest.leaf_values) for forest in forests])
    slots = np.full((len(x), max(forest.n_trees for forest in forests)), firsts[-1], np.uint32)
    for at, forest in enumerate(forests):
        own, columns = np.flatnonzero(fold == at), (firsts[at] + forest.leaf_offsets[:-1]).astype(np.uint32)
        slots[own, : forest.n_trees] = leaves(compile_forest(forest), x[own], threads) + columns
    return slots


def _averaging_gain(forests: list[Forest], drawn: Drawn, start: float) -> float:
    """How much more the forests' mean can be trusted than the lone forest that each row was fitted with.

    The fit shrinks a forest by its noise, and averaging removes the part on which they disagree. In a
    log in time order, most of their error is drift, which they share.
    """
    some = drawn.take(slice(None, None, len(drawn.label) // _COMPARED_ROWS + 1))
    if not forests[0].n_trees:
        return 1.0
    sums = [forest.raw_score(leaves(compile_forest(forest), some.x, 1))[:, 0] for forest in forests]
    changes = np.array(sums) + (start - 1) * some.margins
    return float(min(np.var(changes, axis=1).mean() / (np.var(np.mean(changes, axis=0)) + 1e-12), _MOST_GAIN))
