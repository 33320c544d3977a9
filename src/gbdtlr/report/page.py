"""A report as one HTML page."""

from typing import Any

import jinja2

from gbdtlr.model.measuring import SEPARATE
from gbdtlr.model.outcome import Outcome
from gbdtlr.report import learned, plots, results, tables
from gbdtlr.report.contents import Contents
from gbdtlr.report.privacy import masked
from gbdtlr.runtime.errors import printable, with_flags
from gbdtlr.runtime.wording import amount, counted


def render(report: Contents) -> str:
    outcome = report.findings.outcome if report.findings else Outcome.of(report.model)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gbdtlr.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"amount": amount, "counted": counted, "with_flags": with_flags}
    return environment.get_template("page.html").render(
        report=report,
        model=report.model,
        outcome=outcome,
        clicks=report.model.objective.clicks,
        verdict=report.evaluation and results.verdict(report.model, report.evaluation),
        quality=list(plots.quality(report)),
        over_time=list(plots.over_time(report)),
        separate=SEPARATE,
        tables=tables,
        results=results,
        learned=learned,
    )


def _shown(value: Any) -> Any:
    """Control characters, which could reorder or hide what follows them, are spelt out, and no one is named."""
    return printable(masked(value)) if type(value) is str else value
