"""The text of a column's values, as far as a model can give it."""

import json
import re

import numpy as np

from gbdtlr.columns.cells import MISSING_KEY
from gbdtlr.columns.codec import Codec
from gbdtlr.columns.times import DURATION
from gbdtlr.model.fitted import Fitted
from gbdtlr.runtime.arrays import Keys, Singles
from gbdtlr.runtime.wording import BLANK, LONGEST, short_amount

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_BARE = re.compile(r"[\w.\-]+")


def literal(text: str) -> str:
    """A value as it stands in a sentence: in quotes, unless it is one word."""
    return text if _BARE.fullmatch(text) else json.dumps(text, ensure_ascii=False)


def field_title(model: Fitted, field: int) -> str:
    """Its columns in the log's order. One that the model also has as a category is marked where it is binned."""
    schema, sources = model.schema, model.plan.sources(field)
    place = {codec.name: at for at, codec in enumerate(schema.columns)}
    binned = range(len(schema.categories), len(model.sources) - len(schema.bags))
    named = ((model.sources[source], source in binned) for source in sources)
    titles = sorted((place[c.name], _ranged(c) if ranged and c.category else c.name) for c, ranged in named)
    return " x ".join(title for _, title in titles)


def _ranged(codec: Codec) -> str:
    return f"{codec.name.removesuffix(')')}, ranges)" if codec.clock else f"{codec.name} (ranges)"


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
