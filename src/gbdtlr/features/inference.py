"""Working out from a column's first rows whether it holds numbers, categories or both."""

import re

import numpy as np
import pyarrow as pa

from gbdtlr.features.cells import BLANK, DECIMAL, ID_LIKE, TEXT, as_text, read_column
from gbdtlr.features.schema import Column

_ROUNDED = re.compile(r"\s*-?\d\.\d{1,14}E\+(1[1-9]|20)\s*")  # how a spreadsheet saves a long id


def infer_column(values: pa.Array, name: str) -> Column:
    """A stray word among numbers leaves a column numeric, so that reading it reports the word."""
    numbers, kinds = read_column(values, name, key=False, number=True)[1:]
    counts = np.bincount(kinds, minlength=TEXT + 1)
    filled = len(kinds) - counts[BLANK]
    category = Column(name, number=False, category=True)
    if counts[ID_LIKE] and not counts[DECIMAL] > counts[ID_LIKE]:
        return category
    if counts[TEXT]:
        keys = read_column(values, name, key=True, number=False).keys
        words, others = len(np.unique(keys[kinds == TEXT])), len(np.unique(numbers))
        if counts[TEXT] > max(1, 0.05 * filled) or (words > 0.1 * others and counts[TEXT] > 1) or filled < 10:
            return category
    labelled = pa.types.is_dictionary(values.type)  # the frame's owner has called it categorical
    return category if labelled else Column(name, number=True, category=not counts[DECIMAL])


def lost_digits(values: pa.Array, name: str) -> bool:
    """Whether the column holds long ids that have been rounded, by a spreadsheet or through floats."""
    head = values[:200]
    if pa.types.is_floating(values.type):
        numbers = np.abs(read_column(head, name, key=False, number=True).numbers)
        return bool(np.mean((numbers > 2**53) & (numbers < 2e19)) > 0.5)
    return 2 * sum(bool(_ROUNDED.fullmatch(text or "")) for text in as_text(head, name).to_pylist()) > len(
        head
    )
