"""Arguments that several commands share, and the flags that stand for a dataclass of options."""

import dataclasses
import functools
import inspect
import json
from collections.abc import Callable
from typing import Annotated, Any

from typer import Argument, Option

from gbdtlr.runtime.errors import GbdtlrError, quoted
from gbdtlr.runtime.options import split_off

ModelPath = Annotated[str, Argument(metavar="MODEL", help="A model file.", show_default=False)]
Logs = Annotated[
    list[str],
    Argument(
        metavar="LOG...",
        help="Text, JSON Lines, Parquet or sparse files; globs, folders, URIs, or - for standard input.",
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
    list[str] | None,
    Option(
        metavar="COL[:N]",
        help="Also give the figures for this column's values or ranges, N of them if given.",
    ),
]
Group = Annotated[
    str | None,
    Option(metavar="COL", help="Rank within this column's groups. Default: the model's own; '' for none."),
]


def names(lists: list[str] | None) -> list[str]:
    """The names in repeated, comma-separated options. A name that holds a comma goes in double quotes."""
    import csv

    lines = "\n".join(lists or []).splitlines(keepends=True)
    return [name.strip() for row in csv.reader(lines, skipinitialspace=True) for name in row if name.strip()]


def _assignments(texts: list[str] | None) -> dict[str, Any]:
    found = {}
    for text in texts or []:
        name, equals, value = text.partition("=")
        if not equals:
            raise GbdtlrError(f"`--lightgbm` takes NAME=VALUE, not {quoted(text)}.")
        try:
            found[name.strip()] = json.loads(value)
        except ValueError:
            found[name.strip()] = value
    return found


# How the values of a flag that may be repeated are read, by its placeholder.
_REPEATED: dict[str, Callable[[Any], Any]] = {"A,B": names, "COL:WAY": names, "NAME=VALUE": _assignments}


def expanded(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer needs it, with a flag for each field of the dataclasses that it takes."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        n: p.annotation for n, p in own.items() if dataclasses.is_dataclass(p.annotation)
    }

    @functools.wraps(command)
    def call(**given: Any) -> None:
        for field in (field for kind in groups.values() for field in dataclasses.fields(kind)):
            if parse := _REPEATED.get(field.metadata["placeholder"]):
                given[field.name] = parse(given[field.name])
        options = {name: split_off(kind, given) for name, kind in groups.items()}
        command(**given, **options)

    parameters = [
        each.replace(kind=each.KEYWORD_ONLY)
        for name, parameter in own.items()
        for each in (map(_flag, dataclasses.fields(groups[name])) if name in groups else [parameter])
    ]
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return call


def _flag(field: dataclasses.Field[Any]) -> inspect.Parameter:
    flag, placeholder, default = field.name.replace("_", "-"), field.metadata["placeholder"], field.default
    kind: Any = {"": bool, "N": int, "X": float, "W": float}.get(placeholder, str)
    if placeholder in _REPEATED:
        kind, default = list[str], None
    spellings = [f"--{flag}/--no-{flag}" if kind is bool and default is None else f"--{flag}"]
    spellings += [f"-{flag}"] * (len(flag) == 1)
    declared = Option(
        *spellings, metavar=placeholder or None, help=field.metadata["about"], show_default=bool(default)
    )
    return inspect.Parameter(
        field.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if default is dataclasses.MISSING else default,
        annotation=Annotated[kind | None, declared],
    )
