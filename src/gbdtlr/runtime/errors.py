"""The errors that a user can mend, and safe quoting of their text in messages."""

import difflib
import re
import warnings
from collections.abc import Iterable

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_OPTION = re.compile(r"`--([A-Za-z-]+)(?: ([^`]+))?`")
_SWITCHES = ("force", "header", "independent")  # flags that take no value
_LITERAL = r"\d*|'.*'"


class GbdtlrError(ValueError):
    """Bad input or options. The message names the cause and, where there is one, the remedy.

    It is written with options as flags in backticks, which Python's users are shown as keywords.
    """

    @property
    def text(self) -> str:
        """The message as it was written, for use within another."""
        return str(self.args[0])

    def __str__(self) -> str:
        return with_keywords(self.text)


class GbdtlrWarning(UserWarning):
    """What the command line prints as a note."""


def warn(notes: Iterable[str]) -> None:
    """For the caller of the function that calls this."""
    for text in notes:
        warnings.warn(with_keywords(text), GbdtlrWarning, stacklevel=3)


def with_flags(text: str) -> str:
    """A message for the command line."""
    return _OPTION.sub(lambda found: found[0].strip("`"), text)


def with_keywords(text: str) -> str:
    """A message for Python, in which `--time-format iso` is time_format='iso'."""

    def keyword(found: re.Match[str]) -> str:
        name, value = found[1].replace("-", "_"), found[2] or ""
        if name in _SWITCHES:
            return f"{name}=True"
        return f"{name}={value if re.fullmatch(_LITERAL, value) else repr(value)}"

    return _OPTION.sub(keyword, text)


def printable(text: str) -> str:
    """Spell out control characters, so that a terminal shows them instead of obeying them."""
    return _CONTROL.sub(lambda found: found.group().encode("unicode_escape").decode(), text)


def quoted(value: object, limit: int = 60) -> str:
    """A user's name or value, fit to stand in a message."""
    text = str(value)
    return f"'{printable(text[:limit])}{'...' if len(text) > limit else ''}'"


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing."""
    folded = {other.casefold(): other for other in known}
    near = difflib.get_close_matches(name.casefold(), folded, n=1)
    return f" Did you mean {quoted(folded[near[0]])}?" if near else ""
