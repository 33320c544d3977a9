"""`POST /predict`: rows as JSON objects."""

from typing import Annotated, Generic, TypeVar

import msgspec
import numpy as np

from gbdtlr.runtime.errors import GbdtlrError, quoted
from gbdtlr.serving.served import Cell, Reply, Served, check_rows, decoded, encode

Value = TypeVar("Value")


class _Request(msgspec.Struct, Generic[Value], forbid_unknown_fields=True, gc=False):
    rows: list[dict[str, Value]]
    context: dict[str, Value] | None = None
    top_k: Annotated[int, msgspec.Meta(ge=1)] | None = None


_REQUEST = msgspec.json.Decoder(_Request[Cell])
_OUTLINE = msgspec.json.Decoder(_Request[msgspec.Raw])
_CELL = msgspec.json.Decoder(Cell)


def predict(served: Served, body: bytes) -> Reply:
    try:
        request = decoded(_REQUEST, body)
    except GbdtlrError:
        _name_bad_cell(body)
        raise
    check_rows(len(request.rows), "rows")
    scores = served.score(request.rows, request.context)
    answer = {served.output: scores.tolist()}
    if request.top_k:
        answer["top_k"] = np.argsort(-scores, kind="stable")[: request.top_k].tolist()
    return served.headers, encode(answer)


def _name_bad_cell(body: bytes) -> None:
    """msgspec's errors leave out an object's keys, so look for the cell again."""
    request = decoded(_OUTLINE, body)
    check_rows(len(request.rows), "rows")
    for at, row in enumerate([request.context or {}, *request.rows], -1):
        for name, raw in row.items():
            try:
                _CELL.decode(raw)
            except (msgspec.DecodeError, UnicodeDecodeError) as fault:
                place = f"rows[{at}]" if at >= 0 else "context"
                raise GbdtlrError(f"{place}: Column {quoted(name)}: {fault}.") from None
