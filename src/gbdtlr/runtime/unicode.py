"""Unicode's composed form, in time that grows only with the text."""

import re
import unicodedata

LONGEST_RUN = 64  # of marks and symbols. No language has such a run, and sorting one takes quadratic time
_MARKS = re.compile(rf"([^\w\x00-\x7f]{{{LONGEST_RUN}}})")


def nfc(text: str) -> str:
    """The text with one spelling for each accented letter."""
    if text.isascii() or unicodedata.is_normalized("NFC", text):
        return text
    return "".join(unicodedata.normalize("NFC", part) for part in _MARKS.split(text))
