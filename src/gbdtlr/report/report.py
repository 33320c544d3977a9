"""A report, and the ways to get it out."""

import html
import os

from gbdtlr.report import REPORT
from gbdtlr.report.contents import Contents
from gbdtlr.runtime.atomic import replacing


class Report(Contents):
    """What a model learned and, given rows, how it does on them. A notebook shows it as the page."""

    def html(self) -> str:
        """One page that fetches nothing and runs no script."""
        from gbdtlr.report.page import render

        return render(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page. A failure leaves any earlier file whole."""
        page = self.html().encode()
        with replacing(path, REPORT) as stream:
            stream.write(page)

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and the notebook's apart.
        style = "width:100%;height:48rem;border:0"
        return f'<iframe sandbox title="gbdtlr report" style="{style}" srcdoc="{html.escape(self.html())}"></iframe>'

    def __repr__(self) -> str:
        return f"<gbdtlr report on {self.model.schema.label!r}: see .save(path), .html() and .as_dict()>"
