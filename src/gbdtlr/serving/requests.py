"""The bodies of `POST /predict` and `POST /clicks`."""

from typing import Annotated, Any, Generic, TypeVar

import msgspec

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
