"""Training with one stage left out, to measure what it is worth."""

from dataclasses import replace
from unittest import mock

from gbdtlr.training.recipe import FIXED, choose_recipe

WITHOUT = {
    "crosses": {"crosses": 0},
    "factors": {"sweeps": 0},
    "history": {"histories": 0, "permute": False},
    "permutations": {"permute": False},
    "margin": {"start": 0.0},
    "folds": {"forests": 1, "blind": 1, "trees": 100, "stop_early": False, "permute": False},
    "evidence": {"evidence_rounds": 0},
    "leaf-weights": {"leaf_prior": FIXED},
}


def without(stage):
    """A context in which `gbdtlr.train` leaves the stage out."""
    return mock.patch(
        "gbdtlr.training.planning.choose_recipe", lambda *log: replace(choose_recipe(*log), **WITHOUT[stage])
    )
