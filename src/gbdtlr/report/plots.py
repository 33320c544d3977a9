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
from gbdtlr.runtime.wording import short_amount

# A plot is drawn in these colours, and each is then swapped for the page's own, which follows the reader's scheme.
_BLUE, _ORANGE, _GREEN, _PURPLE, _GREY, _TEXT, _AXIS, _GRID, _CARD = (f"#00000{at}" for at in range(1, 10))
_VARIABLES = ("blue", "orange", "green", "purple", "grey", "muted", "axis", "line", "card")
_COLOURS = {"GBDT+LR": _BLUE, "LR alone": _ORANGE, "trees alone": _GREEN, "left frozen": _ORANGE}
_GUIDE: dict[str, Any] = {"color": _GREY, "linewidth": 0.8, "linestyle": "--"}
_SCATTERED = 800
_SHORT_TICK = 5  # characters
_DATES = ["%Y", "%b", "%b %d", "%H:%M", "%H:%M", "%M:%S"]  # for ticks years apart, down to seconds
_FIRST_DATES = ["", "%Y", "%b %d", "%b %d", "%H:%M", "%H:%M"]  # for those that start a larger unit
_MEANS = {"actual": "actual", "predicted": "predicted"}
# The plots over time: a title, a note, the axis's label, and the label of each figure drawn.
_CLICK_LINES = [
    (
        "NE",
        "Own NE is against each period's own rate.",
        "NE",
        {"ne": "NE", "own_ne": "own NE"},
    ),
    (
        "Calibration",
        "Predicted over actual; 1 is ideal.",
        "calibration",
        {"calibration": ""},
    ),
    ("Rate", "In each period.", "rate", _MEANS),
]
_AMOUNT_LINES = [
    ("Error", "In each period.", "RMSE", {"rmse": "GBDT+LR"}),
    ("Mean", "In each period.", "mean", _MEANS),
]
_STYLE = {
    "svg.fonttype": "none",
    "font.size": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _AXIS,
    "axes.grid": True,
    "axes.axisbelow": True,
    "savefig.transparent": True,
    "grid.color": _GRID,
    "legend.facecolor": _CARD,
    "legend.edgecolor": "none",
    "lines.linewidth": 1.5,
    "lines.markersize": 3.5,
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"], _TEXT),
    **dict.fromkeys(["xtick.color", "ytick.color"], _AXIS),
}


class Plot(NamedTuple):
    title: str
    note: str
    svg: Markup


def quality(report: Contents) -> Iterator[Plot]:
    findings, clicks = report.findings, report.model.objective.clicks
    if report.curves:
        yield _plot("ROC", "Rows caught, against false alarms.", _roc, report)
        yield _plot("Precision and recall", "The dashed line is a random order.", _precision, report)
        yield _plot(
            "Lift by decile",
            "Each tenth's rate over the mean, best first.",
            _lift,
            report,
        )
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
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(FuncFormatter(_tick))
        draw(axes, *args)
        if axes.get_legend_handles_labels()[0]:
            axes.legend(handlelength=1.4)
        figure.savefig(stream, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    svg = re.sub(r'(?<=<g) id="[^"]*"| xmlns(:xlink)?="[^"]*"', "", stream.getvalue())
    svg = re.sub(r"(?<=: )#00000([1-9])", lambda found: f"var(--{_VARIABLES[int(found[1]) - 1]})", svg)
    return Plot(title, note, Markup(svg[svg.index("<svg") :]))


def _tick(value: float, _: object = None) -> str:
    """Never with an exponent. Rounding clears what binary fractions leave, as in 0.30000000000000004."""
    return short_amount(round(value, 12), 10)


def _spaced(axes: Axes) -> None:
    """Fewer ticks where their labels are long."""
    axes.locator_params(nbins=5)
    axes.locator_params("x", nbins=3 if max(len(_tick(at)) for at in axes.get_xticks()) > _SHORT_TICK else 5)


def _percent(*axes: Any) -> None:
    for axis in axes:
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{_tick(100 * value)}%"))


def _line(name: str) -> dict[str, Any]:
    ours = _COLOURS.get(name) == _BLUE
    return {"color": _COLOURS.get(name, _PURPLE), "linewidth": 1.6 if ours else 1, "zorder": 2 + ours}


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
    _spaced(axes)
    if report.model.objective.clicks:
        _percent(axes.xaxis, axes.yaxis)


def _scatter(axes: Axes, findings: Findings) -> None:
    assert findings.sample
    predicted, actual = findings.sample.predicted[:_SCATTERED], findings.sample.rows.label[:_SCATTERED]
    axes.plot(predicted, actual, ".", color=_BLUE, alpha=0.35, markeredgewidth=0, markersize=6)
    axes.plot(*[[predicted.min(), predicted.max()]] * 2, **_GUIDE)
    axes.set(xlabel="predicted", ylabel="actual")
    _spaced(axes)


def _errors(axes: Axes, findings: Findings) -> None:
    assert findings.sample
    rows = findings.sample.rows
    errors = findings.sample.predicted - rows.label
    span = tuple(np.quantile(errors, [0.005, 0.995]))
    axes.hist(errors, 40, range=span, weights=rows.weight / rows.weight.sum(), color=_BLUE)
    axes.axvline(0, **_GUIDE)
    axes.set(xlabel="predicted less actual", ylabel="share of rows")
    _spaced(axes)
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
    for (key, label), colour in zip(lines.items(), (_BLUE, _ORANGE), strict=False):
        axes.plot(times, np.array([getattr(p, key) for p in periods], float), ".-", label=label, color=colour)
    for key, label in {"frozen": "left frozen", "baseline": "logged score"}.items():
        if getattr(periods[0], key) is not None and measure in ("NE", "RMSE"):
            axes.plot(
                times, np.array([getattr(p, key) for p in periods], float), ".-", label=label, color=_PURPLE
            )
    axes.set_xlim(times[0], times[-1])
    if dated:
        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=5))
        axes.xaxis.set_major_formatter(
            ConciseDateFormatter(locator, formats=_DATES, zero_formats=_FIRST_DATES, show_offset=False)
        )
    if measure == "rate":
        _percent(axes.yaxis)
    elif report.model.objective.clicks:
        axes.axhline(1, **_GUIDE)
    axes.set(ylabel=measure)
