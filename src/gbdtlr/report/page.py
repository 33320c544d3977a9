"""A report as one HTML page."""

import re
from typing import Any

import jinja2
from markupsafe import Markup, escape

from gbdtlr.evaluation.metrics import MODELS, Evaluation
from gbdtlr.report import plots, tables
from gbdtlr.report.contents import Contents
from gbdtlr.runtime.errors import printable, with_flags

_FINE_DIGITS = re.compile(r"(\.0*\d)(\d{3,})")


def render(report: Contents) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gbdtlr.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"faded": _faded, "with_flags": with_flags}
    return environment.get_template("page.html").render(
        report=report,
        model=report.model,
        clicks=report.model.objective.clicks,
        verdict=report.evaluation and verdict(report.evaluation),
        quality=list(plots.quality(report)),
        over_time=list(plots.over_time(report)),
        tables=tables,
    )


def verdict(evaluation: Evaluation) -> str:
    """What the paired intervals say of GBDT+LR beside each of the others."""
    found: dict[str, list[str]] = {"beats": [], "is level with": [], "trails": []}
    for name in (MODELS[-1], *list(evaluation.models)[1:-1]):
        low, high = evaluation.models[name].gain_interval or (0, 0)
        verb = "beats" if low > 0 else "trails" if high < 0 else "is level with"
        found[verb].append(
            "the average" if name == MODELS[-1] else name if name in MODELS else f"itself {name}"
        )
    clauses = [f"{verb} {_listed(names)}" for verb, names in found.items() if names]
    return f"GBDT+LR {', and '.join(clauses)}."


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _shown(value: Any) -> Any:
    """Control characters, which could reorder or hide what follows them, are spelt out."""
    return printable(value) if type(value) is str else value


def _faded(text: str) -> Markup:
    """A threshold keeps all the digits that make its rule exact, but the last ones step back."""
    return Markup(_FINE_DIGITS.sub(r'\1<span class="fine">\2</span>', str(escape(printable(text)))))
