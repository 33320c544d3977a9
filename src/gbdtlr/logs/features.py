"""Splitting the lines of libsvm, libffm and Vowpal Wabbit files into features.

A feature is in a namespace: libffm's field 3 is `field3`, and one that has no name is `features`. It is known
by hashes of the names of the columns that it might go to. Labels, weights and tags are features too.
"""

from typing import Any

import numpy as np

from gbdtlr.runtime.jit import inline, kernel, scanner
from gbdtlr.runtime.memory import pointer

LIBSVM, LIBFFM, VOWPAL = range(3)
LABEL, WEIGHT, TAG, QID, UNNAMED = SPECIAL = ("1", "(weight)", "(tag)", "qid", "features")
FAULTS = (
    "",
    "a feature is not `index:value`, or `field:index:value`",
    "the label is not one number. Several labels, costs and actions are not supported",
    "it has an initial prediction, or a second weight, which is not supported",
    "a namespace has a weight, which is not supported. Multiply its features' values instead",
    "it has no `|`",
)
_BAD_FEATURE, _BAD_LABEL, _BASE, _SCALED, _NO_BAR = range(1, len(FAULTS))
# `space` is where its namespace's name starts or, less than zero, a place in SPECIAL counted from its end.
# A name runs from `start` to `colon`, and its value to `stop`. `cut` is its first = or ^, or last _, or 0.
# The hashes are of "space", "space.name" up to the cut, and all of "space.name" unless it has = or ^.
FEATURE = np.dtype(
    [
        *((name, "u8") for name in ("space_key", "stem_key", "name_key")),
        *((name, "i4") for name in ("row", "space", "start", "cut", "colon", "stop")),
    ]
)
_BASIS, _PRIME = 0xCBF29CE484222325, np.uint64(0x100000001B3)  # FNV-1a's
_PLAIN, _END, _COLON, _EQUALS, _UNDERSCORE = range(5)
_CLASSES = np.zeros(256, np.uint8)
_CLASSES[[*range(33), ord("|")]], _CLASSES[list(b":=^_")] = _END, (_COLON, _EQUALS, _EQUALS, _UNDERSCORE)


def name_key(name: str) -> int:
    key = _BASIS
    for byte in name.encode(errors="surrogateescape"):
        key = (key ^ byte) * int(_PRIME) % 2**64
    return key


_SPECIAL_KEYS = np.array(list(map(name_key, SPECIAL)), np.uint64)
_FIELD_KEY, _FIRST_KEY = np.uint64(name_key("field")), np.uint64(_BASIS)
_LABEL, _WEIGHT, _TAG, _QID, _UNNAMED = range(-len(SPECIAL), 0)


def space_name(data: Any, space: int) -> str:
    if space < 0:
        return SPECIAL[space]
    stop = next(at for at in range(space, len(data)) if _CLASSES[data[at]] in (_END, _COLON))
    name = bytes(data[space:stop]).decode()
    return "field" * (name[0] in "0123456789") + name


@inline
def _hashed(key: Any, byte: int) -> Any:
    return (key ^ np.uint64(byte)) * _PRIME


@scanner
def read_line(text: Any, at: int, form: int, row: int, out: Any, size: int) -> tuple[int, int, int]:
    """Add the features of the line at `at` to `out[size:]`. Gives where the line ends, the new size, and any fault."""
    space, key, heads = _UNNAMED, _SPECIAL_KEYS[_UNNAMED], 0  # `heads` is -1 once past the label and its kin
    while text[at] != 10 and text[at] != 13:
        if text[at] <= 32:
            at += 1
        elif form != VOWPAL and text[at] == ord("#"):
            while text[at] != 10 and text[at] != 13:
                at += 1
        elif form == VOWPAL and text[at] == ord("|"):
            space, heads = at + 1, -1
            at, key = _space(text, space)
            space, key = (space, key) if at > space else (_UNNAMED, _SPECIAL_KEYS[_UNNAMED])
            if text[at] == ord(":"):
                return at, size, _SCALED
        else:
            if form == LIBFFM and text[at] <= ord("9"):
                end, field = _space(text, at)
                if end > at and text[end] == ord(":"):
                    space, at, key, heads = at, end + 1, field, -1
            feature = out[size]
            feature.row, feature.space, feature.space_key, feature.start = row, space, key, at
            at = _name(text, at, feature)
            fault = 0
            if form == VOWPAL and heads >= 0:
                fault, heads = _vowpal_head(text, feature, heads), heads + 1
            elif form != VOWPAL:
                fault, heads = _indexed(text, feature, heads), -1
            if fault or at == feature.start:
                return at, size, fault or _BAD_FEATURE
            size += 1
    return at, size, _NO_BAR * (form == VOWPAL and heads > 0)


@scanner
def _space(text: Any, at: int) -> tuple[int, Any]:
    """Where a namespace's name ends, and its hash."""
    key = _FIELD_KEY if 48 <= text[at] <= 57 else _FIRST_KEY
    while _CLASSES[text[at]] != _END and text[at] != ord(":"):
        key, at = _hashed(key, text[at]), at + 1
    return at, key


@scanner
def _name(text: Any, at: int, feature: Any) -> int:
    key, kind, feature.cut, feature.stem_key = _hashed(feature.space_key, ord(".")), _CLASSES[text[at]], 0, 0
    while kind in (_PLAIN, _UNDERSCORE):
        if kind == _UNDERSCORE:
            feature.cut, feature.stem_key = at, key
        key, at = _hashed(key, text[at]), at + 1
        kind = _CLASSES[text[at]]
    if kind == _EQUALS:
        feature.cut, feature.stem_key, key = at, key, np.uint64(0)
        while kind not in (_END, _COLON):
            at += 1
            kind = _CLASSES[text[at]]
    feature.name_key, feature.colon = key, at
    while _CLASSES[text[at]] != _END:
        at += 1
    feature.stop = at
    return at


@scanner
def _make_special(feature: Any, which: int) -> None:
    feature.space, feature.space_key, feature.colon = which, _SPECIAL_KEYS[which], feature.stop
    feature.name_key = feature.stem_key = 0


@scanner
def _is_label(text: Any, feature: Any) -> bool:
    plain = feature.colon == feature.stop and text[feature.start] <= ord("9")
    for at in range(feature.start, feature.stop):
        plain &= text[at] != ord(",")
    return plain


@scanner
def _vowpal_head(text: Any, feature: Any, heads: int) -> int:
    """Before the first bar come a label, a weight and a tag, which has a quote or touches the bar."""
    quoted = text[feature.start] == ord("'")
    if quoted or (text[feature.stop] == ord("|") and (heads or text[feature.start] > ord("9"))):
        feature.start += quoted and feature.stop > feature.start + 1
        _make_special(feature, _TAG)
        return 0
    sound = _is_label(text, feature)
    _make_special(feature, _WEIGHT if heads else _LABEL)
    return _BAD_LABEL if not sound else _BASE * (heads > 1)


@scanner
def _indexed(text: Any, feature: Any, heads: int) -> int:
    if heads == 0 and feature.colon == feature.stop:
        sound = _is_label(text, feature)
        _make_special(feature, _LABEL)
        return _BAD_LABEL * (not sound)
    if (
        feature.colon - feature.start == 3
        and text[feature.start] == ord("q")
        and feature.colon + 1 < feature.stop
    ):
        feature.start = feature.colon + 1
        _make_special(feature, _QID)
        return 0
    return _BAD_FEATURE * (index_of(text, feature) < 0 or feature.colon + 1 >= feature.stop)


@scanner
def index_of(text: Any, feature: Any) -> int:
    """Its name as a number, or -1."""
    index = 0 if 0 < feature.colon - feature.start < 19 else -1
    for at in range(feature.start, feature.colon):
        index = index * 10 + text[at] - 48 if index >= 0 and 48 <= text[at] <= 57 else -1
    return index


@scanner
def has_value(text: Any, feature: Any, digit: int) -> bool:
    """Whether its value is that digit, as in 1 or 1.00. With none written, it is 1."""
    if feature.colon == feature.stop:
        return digit == 1
    found = text[feature.colon + 1] == 48 + digit
    for at in range(feature.colon + 2, feature.stop):
        found &= text[at] == (ord(".") if at == feature.colon + 2 else 48)
    return found


@kernel
def all_features(data: Any, form: int) -> tuple[Any, Any, Any]:
    """Those of the lines up to any fault; each one's index; and a hash of its value, which is 0 for 1."""
    text, at, size, row, out = pointer(data), 0, 0, 0, np.empty(len(data) // 2 + 1, FEATURE)
    while at < len(data):
        at, end, fault = read_line(text, at, form, row, out, size)
        if fault:
            break
        at, size, row = at + 1, end, row + (end > size)
    indices, values = np.empty(size, np.int64), np.zeros(size, np.uint64)
    for one in range(size):
        indices[one] = index_of(text, out[one])
        for byte in range(out[one].colon, out[one].stop * (not has_value(text, out[one], 1))):
            values[one] = _hashed(values[one], text[byte])
    return out[:size], indices, values
