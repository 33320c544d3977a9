"""The text of a column's values, as far as a model can give it, and which values a page must not quote."""

import re

import numpy as np

from gbdtlr.columns.cells import MISSING_KEY
from gbdtlr.columns.codec import Codec
from gbdtlr.columns.times import DURATION
from gbdtlr.model.fitted import Fitted
from gbdtlr.runtime.arrays import Keys, Singles
from gbdtlr.runtime.wording import BLANK, LONGEST, is_code, name_words, short_amount

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_PEOPLE = [
    "user",
    "customer",
    "client",
    "member",
    "account",
    "household",
    "person",
    "people",
    "visitor",
    "viewer",
    "subscriber",
    "player",
    "patient",
    "employee",
    "buyer",
    "shopper",
    "student",
    "guest",
    "driver",
    "device",
    "session",
    "cookie",
]
# The last word of a name that picks out a person by itself, and those that do after one of the above.
_IDENTIFYING = [
    "uid",
    "userid",
    "username",
    "login",
    "email",
    "mail",
    "ip",
    "phone",
    "msisdn",
    "ssn",
    "passport",
    "iban",
    "imei",
    "idfa",
    "gaid",
    "surname",
    "firstname",
    "lastname",
    "address",
]
_OF_A_PERSON = ("name", "no", "number", "token")
_PERSONAL_VALUE = re.compile(
    r"[^\s@]@[^\s@]+\.\w|%40"  # an email address, perhaps within a URL
    r"|(?<![\w./])\d{1,3}(\.\d{1,3}){3}(?![\w.])|([0-9a-f]{1,4}::?){3}[0-9a-f]"  # an IP address
    r"|[0-9a-f]{8}(-[0-9a-f]{4}){3}-|\+\d[\d ()-]{8}",  # a UUID, or a phone number
    re.IGNORECASE,
).search


def is_personal(column: str) -> bool:
    """Whether a column's name says that each of its values is one person's."""
    *_, before, last = [
        "",
        "",
        *(word.removesuffix("s") if word[:-1] in _PEOPLE else word for word in name_words(column)),
    ]
    if last in _IDENTIFYING or last in _PEOPLE[:-3] or last.removesuffix("id") in _PEOPLE[-2:]:
        return True
    if last.endswith("id") and last[:-2] in _PEOPLE:
        return True
    coded = is_code(column) and last not in ("zip", "zipcode", "postcode")
    return (before in _PEOPLE or before in _IDENTIFYING) and (coded or last in _OF_A_PERSON)


def looks_personal(text: str) -> bool:
    return bool(_PERSONAL_VALUE(text))


def stored_texts(model: Fitted, name: str) -> dict[int, str]:
    """The text that the model kept of a column's common values. Older models cut long ones without a mark."""
    return {
        key: text if len(text) < LONGEST else f"{text[:68]}… [{key >> 8 & 0xFFFFFF:06x}]"
        for key, text in model.summary.names.get(name, {}).items()
    }


def value_texts(model: Fitted, codec: Codec, keys: Keys, numbers: Singles | None) -> list[str | None]:
    """None for a value that was too rare to have its text kept."""
    stored = stored_texts(model, codec.name)

    def text(key: int, number: float) -> str | None:
        if key == MISSING_KEY:
            return BLANK
        if key in stored or np.isnan(number):
            return stored.get(key)
        whole = np.uint64(key).astype(np.int64)  # an integer's key is the integer, with all its digits
        if codec.clock == "weekday":
            return WEEKDAYS[int(number)]
        if codec.category and codec.time_format not in (None, DURATION) and not codec.clock:
            return str(np.datetime_as_string(whole.astype("M8[s]"), unit="auto"))
        return str(whole) if np.float32(whole) == number else short_amount(float(str(number)))

    return list(map(text, keys.tolist(), np.full(len(keys), np.nan) if numbers is None else numbers))
