"""The prediction of a logistic model whose weights are uncertain."""

from typing import Any

import numpy as np

from gbdtlr.runtime.jit import inline


@inline
def moderated(logit: Any, variance: Any) -> tuple[Any, Any]:
    """About the log odds of the mean probability, and their slope in `logit`.

    Near even odds this is MacKay's (1992) flattening. At the rates of rare clicks that would overshoot:
    there the mean is that of a log-normal, which moves by half the variance.
    """
    flattening = 1 / np.sqrt(1 + np.pi / 8 * variance)
    pull = np.abs(logit) * (1 - flattening)
    rare = pull > variance / 2
    return logit - np.sign(logit) * np.minimum(pull, variance / 2), flattening + rare * (1 - flattening)
