"""What a report calls its model and its log."""

import os
from typing import Any, NamedTuple


class Titles(NamedTuple):
    """Files' names alone: a folder may hold a person's name, and a URI a password."""

    model: str | None
    log: str

    @classmethod
    def of(cls, model: object, data: object) -> "Titles":
        return cls(_name(model), _name(data) or "a table in memory")


def _name(source: object) -> str | None:
    paths: Any = source if isinstance(source, list | tuple) else [source]
    if not (paths and all(isinstance(path, str | os.PathLike) for path in paths)):
        return None
    first = os.fspath(paths[0])
    if "://" in first:
        first = first.partition("?")[0].rpartition("@")[2]
    name = "standard input" if first == "-" else first.replace(os.sep, "/").rstrip("/").rpartition("/")[2]
    return name + f" and {len(paths) - 1:,} more" * (len(paths) > 1)
