"""The errors that a user can mend, and safe quoting of their text in messages."""

import difflib
import re
from collections.abc import Iterable

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class GbdtlrError(ValueError):
    """Bad input or options. The message names the cause and, where there is one, the remedy."""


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
