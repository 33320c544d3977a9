"""Made-up rows to test a library with. They draw on what the model holds: common values, and its bins."""

import datetime as dt
import json
import random
import re
from collections.abc import Callable

from gbdtlr.columns.codec import Codec
from gbdtlr.columns.times import DURATION, ORDER
from gbdtlr.model.fitted import Fitted
from gbdtlr.model.parts import items_of

_ROWS, _MOST_CELLS = 200, 200_000  # a wide model gets fewer rows
_MISSING = 0.05
_MOST_ITEMS = 8
_NEW = ["unseen", "Crème brûlée", "北京"]  # these show up a caller that does not send UTF-8
_START, _SPAN = dt.datetime(2024, 1, 1, tzinfo=dt.UTC), 30 * 86400
_UNSAFE = re.compile(r"""[-+=@"']""").match  # to a spreadsheet, at the start of a cell


def sample_rows(model: Fitted) -> list[list[str]]:
    """In the order of the library's columns. The same model gives the same rows."""
    draw, codecs = random.Random(0), {codec.column: codec for codec in reversed(model.schema.cells)}
    makers = [_maker(model, codecs[name], draw) for name in model.schema.inputs]
    cells = sum(max(codec.size, 1) for codec in codecs.values())
    rows = range(max(min(_ROWS, _MOST_CELLS // cells), 2))
    return [["" if draw.random() < _MISSING else make() for make in makers] for _ in rows]


def _maker(model: Fitted, codec: Codec, draw: random.Random) -> Callable[[], str]:
    if codec.time_format not in (None, ORDER, DURATION):
        pattern = re.sub(r"\s", " ", codec.pattern or "%Y-%m-%dT%H:%M:%SZ")
        return lambda: (_START + dt.timedelta(seconds=draw.randrange(_SPAN))).strftime(pattern)
    if codec.number or codec.time_format:
        numbers = _numbers(model, codec)
        return lambda: codec.spell(draw.choice(numbers))
    if codec.bag == "vector":
        return lambda: json.dumps([round(draw.gauss(0, 1), 3) for _ in range(codec.size)])
    known = model.summary.names.get(items_of(codec.name) if codec.bag else codec.name, {})
    values = [text for text in known.values() if text.isprintable() and not _UNSAFE(text)] + _NEW
    if codec.bag == "list":
        return lambda: json.dumps(draw.choices(values, k=draw.randrange(_MOST_ITEMS)), ensure_ascii=False)
    return lambda: " ".join(draw.choices(values, k=draw.randrange(_MOST_ITEMS) if codec.bag else 1))


def _numbers(model: Fitted, codec: Codec) -> list[float]:
    number, binnings = model.schema.numbers.index(codec) if codec.number else -1, model.plan.binnings
    binned = binnings["edges"][binnings["number"] == number].ravel().tolist()
    termed = [edge for term in model.objective.terms if term.number == number for edge in term.edges]
    edges = [float(f"{edge:.7g}") for edge in binned + termed if abs(edge) < 1e15]
    return edges or [0.0, 1.0, 2.0, 5.0, 100.0]
