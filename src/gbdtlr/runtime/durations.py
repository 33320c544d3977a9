"""Lengths of time, as users write them."""

import datetime
import re

from gbdtlr.runtime.errors import GbdtlrError, quoted

_UNITS = {"w": 604_800.0, "d": 86_400.0, "h": 3600.0, "m": 60.0, "s": 1.0, "ms": 0.001}
_WRITTEN = re.compile(r"\s*(\d{1,15}(?:\.\d+)?)\s*(ms|[wdhms]|)\s*")


def duration(value: object, flag: str, *, dated: bool) -> float:
    """In seconds or, where the time column is not `dated` and only orders the rows, in its own units."""
    found = _WRITTEN.fullmatch(
        f"{value.total_seconds():f}s" if isinstance(value, datetime.timedelta) else str(value)
    )
    if found and (bool(found[2]) == dated or not float(found[1])):
        return float(found[1]) * _UNITS.get(found[2], 1)
    wanted = (
        "a duration such as 0s, 90s, 5m, 2h or 7d"
        if dated
        else "a bare number, since the time column holds no dates"
    )
    raise GbdtlrError(f"`{flag}` takes {wanted}, not {quoted(value)}.")


def spelt_duration(length: float, *, dated: bool = True) -> str:
    """In the largest unit that it is a whole number of, or else at least two of."""
    if not dated:
        return f"{length:g}"
    units = [(unit, size) for unit, size in _UNITS.items() if unit != "w"]
    unit, size = next(
        (pair for pair in units if length and (length % pair[1] == 0 or length >= 2 * pair[1])), ("s", 1)
    )
    return f"{length / size:.3g}{unit}"
