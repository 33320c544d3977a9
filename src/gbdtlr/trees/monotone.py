"""Making sure that trees are monotone, whatever the parameters that they were grown with."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from gbdtlr.trees.forest import Forest, owners


def ordered(forest: Forest, directions: Mapping[int, int]) -> Forest:
    """At each split on such a feature, no leaf on the lower side is worth more than one on the higher.

    LightGBM's constraint should leave nothing to mend. This makes the order hold whatever a user's parameters do.
    """
    values = forest.leaf_values.copy()
    constrained = np.isin(forest.feature, list(directions))
    for tree in np.unique(owners(forest.node_offsets)[constrained]).tolist():
        own, first = values[slice(*forest.leaf_offsets[tree : tree + 2])], forest.node_offsets[tree]
        below = {~leaf: [leaf] for leaf in range(len(own))}
        # Children come after their parents.
        for node in reversed(range(first, forest.node_offsets[tree + 1])):
            sides = below[forest.left[node]], below[forest.right[node]]
            below[node - first] = sides[0] + sides[1]
            if constrained[node]:
                low, high = sides[:: directions[forest.feature[node]]]
                middle = (own[low].max() + own[high].min()) / 2
                own[low], own[high] = own[low].clip(max=middle), own[high].clip(min=middle)
    return dataclasses.replace(forest, leaf_values=values)
