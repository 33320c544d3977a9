"""What a page must not quote, since it gets passed around: anything that picks out one person."""

import math
import re

from gbdtlr.model.fitted import Fitted
from gbdtlr.runtime.wording import name_words

HIDDEN = "(hidden)"
FEWEST_QUOTED = 5  # rows; among many values, a rarer one may be an id, whatever its column is called
_FEW_VALUES = 12  # a column with no more holds kinds, as `client` may: ios, android or web
_PEOPLE = (
    "user|customer|client|member|account|household|person|visitor|viewer|subscriber|player|patient|employee"
    "|buyer|seller|shopper|student|guest|driver|owner|author|sender|recipient|friend|follower|session|cookie"
)
_CONTACTS = "uid|guid|login|e ?mail|ip|phone|mobile|msisdn|ssn|passport|iban|imei|idfa|gaid|address|surname"
# As in days_as_member.
_MEASURES = {"n", "num", "count", "total", "per", "is", "has", "days", "months", "years"}
_OF_ONE = "id|name|no|number|token"
# How a name's words end. A device by itself is usually a kind of device.
_PERSONAL_NAME = re.compile(
    rf"\b(({_PEOPLE}|{_CONTACTS})s?( ?({_OF_ONE})s?)?|(device|first|last|full) ?(ids?|name)|^name)$"
).search
_PERSONAL_VALUE = re.compile(
    r"[\w.+%-]{1,64}(@|%40)[\w-]+(\.[\w-]+)+"  # an email address, perhaps within a URL
    r"|(?<![\w./])\d{1,3}(\.\d{1,3}){3}(?!\w|\.\d)"  # an IP address
    r"|(?<![\w:])([0-9a-f]{1,4}::?){3,7}[0-9a-f]{1,4}"
    r"|(?<!\w)\+\d[ ()-]{0,2}(\d[ ()-]{0,2}){7,13}\d(?!\.?\d)",  # a phone number
    re.IGNORECASE,
)


def is_personal(model: Fitted, column: str, values: float = math.inf) -> bool:
    """Whether each of a column's values is one person's. `values` counts them, if the model has not."""
    schema, words = model.schema, name_words(column)
    if words and words[-1] in ("key", "uuid", "hash", "code"):
        words[-1] = "id"
    codec = next((codec for codec in schema.columns if codec.name == column), None)
    if not _PERSONAL_NAME(" ".join(words)) or _MEASURES.intersection(words):
        return False
    if codec and codec.number and words[-1].endswith("s") and not words[-1].endswith(("ids", "ss")):
        return False  # `followers` counts them
    if codec and codec.category and not codec.bag:
        values = model.store.admitted[model.own_field(codec)]
    return bool(values > _FEW_VALUES)


def looks_personal(text: str) -> bool:
    return bool(_PERSONAL_VALUE.search(text))


def masked(text: str) -> str:
    """Without the email addresses, IP addresses and phone numbers in it."""
    return _PERSONAL_VALUE.sub(HIDDEN, text)
