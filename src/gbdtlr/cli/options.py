"""Arguments that several commands share."""

from typing import Annotated

from typer import Argument, Option

ModelPath = Annotated[str, Argument(metavar="MODEL", help="A model file.", show_default=False)]
Logs = Annotated[
    list[str],
    Argument(
        metavar="LOG...",
        help="CSV, TSV, JSON Lines or Parquet: files, globs, folders, URIs, or - for standard input.",
    ),
]
ModelOutput = Annotated[str, Option("--output", "-o", metavar="MODEL", help="Where to write the model.")]
Json = Annotated[bool, Option("--json", help="Print the results as JSON.")]
Threads = Annotated[
    int | None, Option(min=1, metavar="N", help="Threads to use. Default: all that the CPU quota allows.")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on the Dask cluster with this scheduler.")
]
Threshold = Annotated[
    float | None,
    Option(min=0, max=1, metavar="P", help="For precision and recall. Default: the training click rate."),
]
ReportPath = Annotated[
    str | None, Option("--report", metavar="FILE.html", help="Write a report, as one page.")
]
By = Annotated[
    list[str] | None, Option(metavar="COL", help="Also give the figures for this column's values.")
]
Encoding = Annotated[str, Option(metavar="NAME", help="The encoding of text files.")]
Separator = Annotated[str | None, Option(metavar="CHAR", help="Default: worked out from each file.")]
Header = Annotated[
    bool | None,
    Option("--header/--no-header", help="Whether text files name their columns. Default: worked out."),
]
SkipRows = Annotated[int, Option(metavar="N", help="Lines to skip above the header.", show_default=False)]
Decimal = Annotated[
    str | None, Option(metavar="CHAR", help="The decimal mark, . or , where it is ambiguous.")
]


def names(lists: list[str] | None) -> list[str]:
    """The names in repeated, comma-separated options. A name that holds a comma goes in double quotes."""
    import csv

    lines = "\n".join(lists or []).splitlines(keepends=True)
    return [name.strip() for row in csv.reader(lines, skipinitialspace=True) for name in row if name.strip()]
