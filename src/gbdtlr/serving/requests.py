"""The bodies of `POST /predict` and `POST /clicks`."""

import contextlib
import re
from typing import Annotated, Any, Generic, TypeVar

import msgspec

from gbdtlr.columns.json_rows import JsonRows, scan
from gbdtlr.logs.nested import flat
from gbdtlr.runtime.errors import GbdtlrError

Scalar = str | int | float | bool | None
Cell = Scalar | list[Any] | dict[str, Any]
Id = str | int | float
Value = TypeVar("Value")


class Request(msgspec.Struct, Generic[Value], forbid_unknown_fields=True, gc=False):
    rows: list[dict[str, Value]]
    context: dict[str, Value] | None = None
    top_k: Annotated[int, msgspec.Meta(ge=1)] | None = None
    ids: list[Id | None] | None = None


class Clicks(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    ids: list[Id]
    amounts: list[float] | None = None


REQUEST = msgspec.json.Decoder(Request[Cell])
_FIRST_ROW = re.compile(rb'"rows"\s*:\s*\[\s*(?={)').search
_SHORT = 1024  # bytes of a body, whose dicts cost less than a scan
_CHECKED = msgspec.json.Decoder(msgspec.Raw).decode


def scanned(body: bytes) -> Request[Cell] | None:
    """The request as `REQUEST` would decode it, but with `JsonRows`; or None, if it must do so itself."""
    if len(body) < _SHORT or not (opening := _FIRST_ROW(body)):
        return None
    found = scan(body, start := opening.end())
    if not found.stop or len(found.spans) == len(found.traits):
        return None
    with contextlib.suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError, GbdtlrError):
        request = REQUEST.decode(body[: found.first_stop] + body[found.stop :])
        # The array might be some other "rows", such as one in the context. Then emptying it changes nothing.
        if not request.rows or REQUEST.decode(body[:start] + body[found.stop :]).rows:
            return None
        if not body.isascii():
            body.decode()
        if body.find(b"\\", start, found.stop) >= 0:
            _CHECKED(body)
        names = tuple(flat(request.rows[0]))
        if len(names) == len(found.traits):  # or a name is given twice
            request.rows = JsonRows(body, start, found, request.rows[0], names)  # type: ignore[assignment]
            return request
    return None
