"""The metrics of learning. One process has them all, so they are read as they stand."""

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from gbdtlr.live.book import CLICKS
from gbdtlr.model.live_stage import FEED_STATES
from gbdtlr.serving.learning.learner import Learner

# By the name that `Learner.counts` has for each: the metric, its meaning, its label and that label's values.
_COUNTERS = {
    "impressions": (
        "impressions",
        "Rows that came with an id.",
        "outcome",
        ("opened", "repeated", "dropped"),
    ),
    "clicks": ("clicks", "Clicks reported.", "outcome", (*CLICKS, "early")),
    "closed": (
        "closed_windows",
        "Impressions whose windows have closed.",
        "outcome",
        ("learned", "passed over"),
    ),
    "pauses": ("learning_pauses", "Times that the click feed broke.", "reason", FEED_STATES[1:]),
}


class LearningMetrics(Collector):
    def __init__(self, learner: Learner) -> None:
        self._learner = learner

    def collect(self) -> Iterator[Metric]:
        learner, ledger = self._learner, self._learner.ledger
        ledger.book.collect()
        (loss, rows, scores, labels), waiting = ledger.recent.tolist(), ledger.waiting
        feed, now = FEED_STATES[ledger.session.feed], ledger.session.clock["now"].item(0)
        for kind, (name, meaning, label, values) in _COUNTERS.items():
            counter = CounterMetricFamily(f"gbdtlr_{name}", meaning, labels=[label])
            for value in values:
                counter.add_metric([value], learner.counts[kind, value])
            yield counter
        paused = GaugeMetricFamily("gbdtlr_learning_paused", "1 while learning is paused.", labels=["reason"])
        for reason in FEED_STATES[1:]:
            paused.add_metric([reason], reason == feed)
        paused.add_metric(["disk"], learner.stopped)
        yield paused
        yield GaugeMetricFamily("gbdtlr_open_windows", "Impressions that wait for their labels.", waiting)
        yield GaugeMetricFamily(
            "gbdtlr_learning_clock_seconds", "The latest row time that was believed.", now
        )
        yield GaugeMetricFamily(
            "gbdtlr_progressive_ne",
            "Recent impressions' loss, over the training labels' entropy or variance.",
            _ratio(loss, rows),
        )
        yield GaugeMetricFamily(
            "gbdtlr_progressive_calibration",
            "Recent impressions' scores, over their labels.",
            _ratio(scores, labels),
        )


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else float("nan")
