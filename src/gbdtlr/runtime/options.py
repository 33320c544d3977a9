"""Declaring an option once, for the command line's flags and for Python's keywords and help."""

import dataclasses
from typing import Any


def option(placeholder: str, about: str, default: Any = None, within: tuple[Any, ...] = ()) -> Any:
    """A dataclass field. `within` holds a number's least and greatest values, or a word's choices."""
    facts = {"placeholder": placeholder, "about": about, "within": within}
    return dataclasses.field(default=default, metadata=facts)


def split_off(kind: type, keywords: dict[str, Any]) -> Any:
    """An options dataclass, made from those of the keywords that are its own. They are removed."""
    names = [field.name for field in dataclasses.fields(kind) if field.name in keywords]
    return kind(**{name: keywords.pop(name) for name in names})
