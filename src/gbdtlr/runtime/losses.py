"""The two losses. Every stage is written against these, so they are all that differs between tasks."""

from enum import Enum

import numpy as np

from gbdtlr.runtime.arrays import Doubles

LARGEST_LOGIT = 30.0  # keeps a probability off 0 and 1, so that a log loss is finite


class Loss(Enum):
    """Named by LightGBM's objectives."""

    LOG = "binary"
    SQUARED = "regression"

    def mean(self, margins: Doubles) -> Doubles:
        """The expected label."""
        if self is Loss.SQUARED:
            return margins
        return 1 / (1 + np.exp(-margins.clip(-LARGEST_LOGIT, LARGEST_LOGIT)))

    def losses(self, label: Doubles, margins: Doubles) -> Doubles:
        """Each row's loss."""
        if self is Loss.SQUARED:
            return 0.5 * np.square(label - margins)
        return np.maximum(margins, 0) + np.log1p(np.exp(-np.abs(margins))) - label * margins

    def slopes(self, label: Doubles, weight: Doubles, margins: Doubles) -> tuple[Doubles, Doubles]:
        """Each row's weighted residual (minus the gradient) and curvature."""
        mean = self.mean(margins)
        return weight * (label - mean), weight if self is Loss.SQUARED else weight * mean * (1 - mean)
