"""The page's plots, as inline SVG. None holds the user's text, so any name is safe in any script."""

import datetime
import io
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from gbdtlr.columns.times import ORDER
from gbdtlr.model.findings import Findings
from gbdtlr.report.contents import Contents

_BLUE, _GREY = "#1f5fbf", "#8a93a0"
_COLOURS = {"GBDT+LR": _BLUE, "LR alone": "#e08a1e", "trees alone": "#2a9d78", "left frozen": "#e08a1e"}
_GUIDE: dict[str, Any] = {"color": _GREY, "linewidth": 0.8, "linestyle": "--"}
_SCATTERED = 800
_DATES = ["%Y", "%b", "%b %d", "%H:%M", "%H:%M", "%M:%S"]  # for ticks years apart, down to seconds
_MEANS = {"actual": "actual", "predicted": "predicted"}
# The plots over time: a title, a note, the axis's label, and the label of each figure drawn.
_CLICK_LINES = [
    ("NE", "Against the training rate, and each period's own.", "NE", {"ne": "NE", "own_ne": "own NE"}),
    ("Calibration", "Predicted clicks over actual ones.", "calibration", {"calibration": ""}),
    ("Click rate", "In each period.", "click rate", _MEANS),
]
_AMOUNT_LINES = [
    ("Error", "In each period.", "RMSE", {"rmse": ""}),
    ("Mean", "In each period.", "mean", _MEANS),
]
_STYLE = {
    "svg.fonttype": "none",
    "font.size": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#c5cad3",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#eceef2",
    "legend.frameon": False,
    "lines.linewidth": 1.5,
    "lines.markersize": 3.5,
    **dict.fromkeys(["axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"], "#4b5563"),
    **dict.fromkeys(["xtick.color", "ytick.color"], "#c5cad3"),
}


class Plot(NamedTuple):
    title: str
    note: str
    svg: Markup


def quality(report: Contents) -> Iterator[Plot]:
    findings, clicks = report.findings, report.model.objective.clicks
    if report.curves:
        yield _plot("ROC", "Clicks caught against false alarms.", _roc, report)
        yield _plot("Precision and recall", "The dashed line is a random order.", _precision, report)
        yield _plot("Lift by decile", "Click rate over the mean, highest scores first.", _lift, report)
    if findings and not clicks:
        yield _plot("Actual against predicted", "A sample of the rows.", _scatter, findings)
        yield _plot("Errors", "Of a sample, less the outer 1%.", _errors, findings)
    if findings:
        yield _plot("Calibration", "By decile. The dashed line is perfect.", _calibration, report)
    if len(report.model.summary.curve.trees) > 1:
        yield _plot("Loss by number of trees", "In training, before the LR on the leaves.", _boosting, report)


def over_time(report: Contents) -> Iterator[Plot]:
    if report.findings and len(report.findings.over_time) > 1:
        for title, note, measure, lines in _CLICK_LINES if report.model.objective.clicks else _AMOUNT_LINES:
            yield _plot(title, note, _timeline, report, measure, lines)


def _plot(title: str, note: str, draw: Callable[..., None], *args: Any) -> Plot:
    # The salt makes ids differ between plots, and stay the same between runs.
    with matplotlib.style.context(["default", _STYLE | {"svg.hashsalt": title + note}]):
        figure, stream = Figure((3.5, 2.7), layout="tight"), io.StringIO()
        axes = figure.subplots()
        draw(axes, *args)
        if axes.get_legend_handles_labels()[0]:
            axes.legend(handlelength=1.4)
        figure.savefig(stream, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    svg = re.sub(r'(?<=<g) id="[^"]*"| xmlns(:xlink)?="[^"]*"', "", stream.getvalue())
    return Plot(title, note, Markup(svg[svg.index("<svg") :]))


def _percent(*axes: Any) -> None:
    for axis in axes:
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:.4g}%"))


def _line(name: str) -> dict[str, Any]:
    ours = _COLOURS.get(name) == _BLUE
    return {"color": _COLOURS.get(name, _GREY), "linewidth": 1.6 if ours else 1, "zorder": 2 + ours}


def _roc(axes: Axes, report: Contents) -> None:
    assert report.evaluation
    for name, curves in report.curves.items():
        label = (
            f"{name if name in _COLOURS else 'logged score'}, AUC {report.evaluation.models[name].auc:.3f}"
        )
        axes.plot([0, *curves.false_positive_rate, 1], [0, *curves.recall, 1], label=label, **_line(name))
    axes.plot([0, 1], [0, 1], **_GUIDE)
    axes.set(xlabel="false positive rate", ylabel="recall", xlim=(0, 1), ylim=(0, 1.01))


def _precision(axes: Axes, report: Contents) -> None:
    for name, curves in report.curves.items():
        label = f"{name if name in _COLOURS else 'logged score'}, AP {curves.average_precision:.3f}"
        axes.plot(curves.recall, curves.precision, label=label, drawstyle="steps-pre", **_line(name))
    axes.axhline(float(np.mean([decile.actual for decile in report.deciles])), **_GUIDE)
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, None))


def _lift(axes: Axes, report: Contents) -> None:
    places = np.arange(len(report.deciles)) + 1
    axes.bar_label(axes.bar(places, [d.lift or 0 for d in report.deciles], color=_BLUE), fmt="%.1f", size=7.5)
    axes.axhline(1, zorder=0.9, **_GUIDE)
    axes.set(xlabel="decile", ylabel="lift", xticks=places, ymargin=0.1)
    axes.grid(visible=False, axis="x")


def _calibration(axes: Axes, report: Contents) -> None:
    points = np.array([(decile.predicted, decile.actual) for decile in report.deciles])
    axes.plot(*[[points.min(), points.max()]] * 2, **_GUIDE)
    axes.plot(*points.T, "o-", color=_BLUE)
    axes.set(xlabel="predicted", ylabel="actual")
    axes.locator_params(nbins=6)
    if report.model.objective.clicks:
        _percent(axes.xaxis, axes.yaxis)


def _scatter(axes: Axes, findings: Findings) -> None:
    assert findings.sample
    predicted, actual = findings.sample.predicted[:_SCATTERED], findings.sample.rows.label[:_SCATTERED]
    axes.plot(predicted, actual, ".", color=_BLUE, alpha=0.35, markeredgewidth=0, markersize=6)
    axes.plot(*[[predicted.min(), predicted.max()]] * 2, **_GUIDE)
    axes.set(xlabel="predicted", ylabel="actual")


def _errors(axes: Axes, findings: Findings) -> None:
    assert findings.sample
    rows = findings.sample.rows
    errors = findings.sample.predicted - rows.label
    span = tuple(np.quantile(errors, [0.005, 0.995]))
    axes.hist(errors, 40, range=span, weights=rows.weight / rows.weight.sum(), color=_BLUE)
    axes.axvline(0, **_GUIDE)
    axes.set(xlabel="predicted less actual", ylabel="share of rows")
    _percent(axes.yaxis)


def _boosting(axes: Axes, report: Contents) -> None:
    curve = report.model.summary.curve
    for name, losses, colour in (
        ("training rows", curve.training, _GREY),
        ("held-out rows", curve.held_out, _BLUE),
    ):
        if losses:
            axes.plot(curve.trees, losses, label=name, color=colour)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.set(xlabel="trees in each forest", ylabel="loss over the average's")


def _timeline(axes: Axes, report: Contents, measure: str, lines: dict[str, str]) -> None:
    assert report.findings
    periods, dated = report.findings.over_time, report.model.schema.time_format != ORDER
    times: Any = [(datetime.datetime.fromisoformat if dated else float)(p.value or "") for p in periods]
    for (key, label), colour in zip(lines.items(), (_BLUE, _COLOURS["LR alone"]), strict=False):
        axes.plot(times, np.array([getattr(p, key) for p in periods], float), ".-", label=label, color=colour)
    if periods[0].frozen is not None and measure in ("NE", "RMSE"):
        axes.plot(times, np.array([p.frozen for p in periods], float), ".-", label="left frozen", color=_GREY)
    axes.set_xlim(times[0], times[-1])
    if dated:
        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=5))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, formats=_DATES, show_offset=False))
    if measure == "click rate":
        _percent(axes.yaxis)
    elif report.model.objective.clicks:
        axes.axhline(1, **_GUIDE)
    axes.set(ylabel=measure)
