"""Numbers, names and values as people read them."""

import math
import re
import zlib

BLANK = "(missing)"
LONGEST = 80  # characters; a value that is shown or stored is shorter
TIME_UNITS = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_CODES = {"id", "ids", "uid", "uuid", "key", "code", "zip", "zipcode", "postcode", "sku", "hash"}


def amount(value: float, digits: int = 5, sign: str = "") -> str:
    """With that many significant digits or all the whole ones, and never an exponent."""
    places = digits - 1 - math.floor(math.log10(abs(value))) if value and math.isfinite(value) else 0
    return f"{value:{sign},.{max(places, 0)}f}"


def short_amount(value: float, digits: int = 15) -> str:
    """As `amount`, without trailing zeros. Four digits may be a year, and take no comma."""
    text = amount(value + 0.0, digits).replace(",", "," if abs(value) >= 10_000 else "")
    return text.rstrip("0").rstrip(".") if "." in text else text


def counted(count: float, noun: str) -> str:
    """As `1 day` or `1,200 rows`."""
    return f"{f'{count:,}' if isinstance(count, int) else short_amount(count, 6)} {noun}{'s' * (count != 1)}"


def abridged(text: str) -> str:
    """A long value's two ends, and a checksum that keeps it apart from others with the same ends."""
    if len(text := text.strip()) < LONGEST:
        return text
    return f"{text[:48]}…{text[-20:]} [{zlib.crc32(text.encode(errors='replace')) >> 8:06x}]"


def name_words(name: str) -> list[str]:
    """The words of `user_id`, `user.id` or `userID`."""
    return [word.lower() for word in _WORD.findall(name)]


def is_code(name: str) -> bool:
    """Whether a column's name says that its numbers are labels, whose ranges mean nothing."""
    return not _CODES.isdisjoint(name_words(name)[-1:])


def listed(names: list[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
