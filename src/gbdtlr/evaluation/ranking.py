"""The order of a whole log's scores, which gives AUC, the curves and the deciles, in bounded memory."""

from typing import NamedTuple

import numpy as np

from gbdtlr.runtime.arrays import Doubles

_EXACT_SCORES = 1 << 18
_LOGIT_STEP = 2.0**-12  # past that many distinct scores, log odds are rounded to this


class Ranking(NamedTuple):
    """Distinct scores, rising, with the weight of the clicks and of the other rows at each."""

    scores: Doubles
    clicks: Doubles
    others: Doubles

    @classmethod
    def of(cls, scores: Doubles, clicks: Doubles, others: Doubles, *, runs: bool = False) -> "Ranking":
        """With `runs`, the scores are a few rising runs, which a stable sort merges in one pass."""
        order = np.argsort(scores, kind="stable" if runs else None)
        ranking = cls(scores[order], clicks[order], others[order])._merged()
        if len(ranking.scores) > _EXACT_SCORES:
            logits = np.rint(np.log(ranking.scores / (1 - ranking.scores)) / _LOGIT_STEP) * _LOGIT_STEP
            ranking = ranking._replace(scores=1 / (1 + np.exp(-logits)))._merged()
        return ranking

    def _merged(self) -> "Ranking":
        firsts = np.flatnonzero(np.diff(self.scores, prepend=-np.inf))
        if len(firsts) == len(self.scores):
            return self
        return Ranking(self.scores[firsts], *(np.add.reduceat(part, firsts) for part in self[1:]))

    def auc(self) -> float | None:
        pairs = self.clicks.sum() * self.others.sum()
        return (
            float(np.sum(self.clicks * (np.cumsum(self.others) - self.others / 2)) / pairs) if pairs else None
        )

    def curves(self) -> tuple[Doubles, Doubles, Doubles]:
        """The false positive rate, recall and precision as the threshold falls. It needs both classes."""
        weighed = self.clicks + self.others > 0
        clicks, others = (np.cumsum(part[weighed][::-1]) for part in (self.clicks, self.others))
        return others / others[-1], clicks / clicks[-1], clicks / (clicks + others)

    def average_precision(self) -> float:
        _, recall, precision = self.curves()
        return float(np.sum(np.diff(recall, prepend=0) * precision))

    def quantiles(self, count: int) -> tuple[Doubles, Doubles]:
        """The mean score and mean label of equally heavy groups, highest first. Ties are split pro rata."""
        weight = self.clicks + self.others
        passed, *sums = (
            np.cumsum(np.append(0, part[::-1])) for part in (weight, weight * self.scores, self.clicks)
        )
        edges = np.linspace(0, passed[-1], count + 1)
        scores, labels = (np.diff(np.interp(edges, passed, part)) / edges[1] for part in sums)
        return scores, labels
