"""A report as one HTML page."""

import re
from typing import Any

import jinja2
from markupsafe import Markup, escape

from gbdtlr.model.outcome import Outcome
from gbdtlr.report import plots, results, tables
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
        outcome=report.findings.outcome if report.findings else Outcome.of(report.model),
        clicks=report.model.objective.clicks,
        verdict=report.evaluation and results.verdict(report.model, report.evaluation),
        quality=list(plots.quality(report)),
        over_time=list(plots.over_time(report)),
        tables=tables,
        results=results,
    )


def _shown(value: Any) -> Any:
    """Control characters, which could reorder or hide what follows them, are spelt out."""
    return printable(value) if type(value) is str else value


def _faded(text: str) -> Markup:
    """A threshold keeps all the digits that make its rule exact, but the last ones step back."""
    return Markup(_FINE_DIGITS.sub(r'\1<span class="fine">\2</span>', str(escape(printable(text)))))
