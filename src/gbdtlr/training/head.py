"""The regression on the leaves: a batch fit on the trees' sample, then the leaf pass over the other rows.

A row teaches only the forest that left it out, so leaf weights are learned out of fold.
"""

from dataclasses import dataclass

import numpy as np

from gbdtlr.linear.batch import Convergence, Problem, solve
from gbdtlr.linear.design import Design, Sparse
from gbdtlr.model.parts import Head, Scored
from gbdtlr.runtime.arrays import Ints, Singles
from gbdtlr.runtime.executor import Task
from gbdtlr.training.blocks import Sample
from gbdtlr.training.forests import Grown
from gbdtlr.training.leaf_pass import LeafPass, Step
from gbdtlr.training.recipe import FIXED
from gbdtlr.trees.forest import Forest, offsets
from gbdtlr.trees.leaves import compile_forest, leaves

_DENSE = 3  # the regression's dense columns: the intercept, the margin, and the trees' change to it
_MOST_GAIN = 1.25
_COMPARED_ROWS = 2048  # on which the forests are set against each other


@dataclass(frozen=True, kw_only=True)
class Stacked(Grown):
    head: Head
    convergence: Convergence
    held_out: list[Task[Scored]]  # the held blocks, each scored before it was learned from


def fit_head(run: Grown) -> Stacked:
    run.progress("Fitting the regression", 0, len(run.blocks))
    head, convergence, fitted = run.executor.fetch(_fit_sample, run.sample, run)
    steps = {
        at: Step(block, max(int(run.folds[at]), 0), fitted[at])
        for at, (block, rows) in enumerate(run.blocks)
        if len(fitted[at]) < rows
    }
    leaf_pass, held_out = LeafPass(head, run.plan, run.objective, run.executor), []
    for step, at in zip(leaf_pass.learn(steps.values(), len(steps)), steps, strict=True):
        if at >= run.held_from:
            held_out.append(leaf_pass.score(step.block, range(step.forest, step.forest + 1)))
        run.progress("Fitting the regression", at + 1, len(run.blocks))
    return Stacked(**vars(run), head=leaf_pass.head(), convergence=convergence, held_out=held_out)


def _fit_sample(sample: Sample, run: Grown) -> tuple[Head, Convergence, list[Ints]]:
    """And which rows of each block it has learned from."""
    stride = len(sample.label) * run.forests[0].n_trees // run.recipe.batch_cells + 1
    batch = sample.take((sample.block < run.held_from) & (np.arange(len(sample.label)) % stride == 0))
    starts = np.searchsorted(batch.block, range(1, len(run.blocks)))
    return *_batch_fit(run, batch), np.split(batch.row, starts)


def _batch_fit(run: Grown, batch: Sample) -> tuple[Head, Convergence]:
    """Leaf weights are shrunk toward the trees' own values, rescaled."""
    recipe, threads, whole = run.recipe, run.executor.threads, Forest.concatenate(run.forests)
    x = _own_leaves(run.forests, batch.features, run.folds.clip(0)[batch.block], threads)
    values, rows = np.concatenate([np.zeros(_DENSE), whole.leaf_values, [0]]), len(batch.label)
    trees = Design(np.zeros((rows, 0)), x, len(values), threads).times(values)
    change = trees + (recipe.start - 1) * batch.margins
    design = Design(np.column_stack([np.ones(rows), batch.margins, change]), x, len(values), threads)
    prior = FIXED if recipe.directions else recipe.C or recipe.leaf_prior
    blend = (recipe.blend[0] * bool(whole.n_trees), recipe.blend[1])
    centres, priors = np.array([recipe.intercept, recipe.slope, blend, (0, prior), (0, FIXED)], float).T
    groups = np.repeat(np.arange(len(priors)), [1, 1, 1, len(whole.leaf_values), 1])
    weight = batch.weight
    if recipe.favour_recent and not recipe.permute:
        weight = weight * (batch.block + 0.5) / (batch.block.max() + 1)
    start = run.objective.base + run.objective.beside_trees(batch.offsets)
    problem = Problem(design, batch.label, weight, start, run.objective.loss, centres[groups], groups)
    means, variances, _, convergence = solve(problem, priors, tolerance=recipe.tolerance)
    if recipe.directions:  # a leaf that learned by itself, or a negative factor, could undo the trees' order
        means[1:_DENSE] = means[1:_DENSE].clip(0)
        means[_DENSE:] = variances[_DENSE:] = prior = 0
    intercept, slope, scale = means[:_DENSE].tolist()
    if recipe.permute and whole.n_trees:
        extra = scale * (_averaging_gain(run.forests, batch.thinned(_COMPARED_ROWS), recipe.start) - 1)
        intercept, scale = intercept - extra * float(np.average(change, weights=weight)), scale + extra
    bounds = offsets([forest.n_trees for forest in run.forests])
    weights = means[_DENSE:-1] + scale * whole.leaf_values
    slope += scale * (recipe.start - 1)
    head = Head(
        whole, bounds, weights, variances[_DENSE:-1], run.support, prior, intercept, slope, recipe.start
    )
    return head, convergence


def _own_leaves(forests: list[Forest], features: Singles, fold: Ints, threads: int) -> Sparse:
    """Each row's leaves in its own forest. A last column, which is held at zero, pads the smaller forests."""
    firsts = _DENSE + offsets([len(forest.leaf_values) for forest in forests])
    indices = np.full((len(features), max(forest.n_trees for forest in forests)), firsts[-1], np.uint32)
    for at, forest in enumerate(forests):
        own, columns = np.flatnonzero(fold == at), (firsts[at] + forest.leaf_offsets[:-1]).astype(np.uint32)
        indices[own, : forest.n_trees] = leaves(compile_forest(forest), features[own], threads) + columns
    return Sparse.one_hot(indices)


def _averaging_gain(forests: list[Forest], some: Sample, start: float) -> float:
    """How much more the forests' mean can be trusted than the lone forest that each row was fitted with.

    The fit shrinks a forest by its noise, and averaging removes the part on which they disagree. In a
    log in time order, most of their error is drift, which they share.
    """
    sums = [forest.raw_score(leaves(compile_forest(forest), some.features, 1))[:, 0] for forest in forests]
    changes = np.array(sums) + (start - 1) * some.margins
    return float(min(np.var(changes, axis=1).mean() / (np.var(np.mean(changes, axis=0)) + 1e-12), _MOST_GAIN))
