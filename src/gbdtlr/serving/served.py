"""What the endpoints share: the model in service, the limits, and the form of a reply."""

from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec

from gbdtlr.columns.dicts import Row
from gbdtlr.model.fitted import Fitted
from gbdtlr.runtime.arrays import Doubles
from gbdtlr.runtime.errors import GbdtlrError
from gbdtlr.serving.counters import RowCounts

MAX_BODY_BYTES = 8 << 20
MAX_ROWS = 10_000
MAX_CONTEXT_BYTES = 64 << 20  # times the rows, as scoring writes the context into each one

Scalar = str | int | float | bool | None
Cell = Scalar | list[Any] | dict[str, Any]
Headers = Sequence[tuple[bytes, bytes]]
Reply = tuple[Headers, bytes]
JSON = (b"content-type", b"application/json")
T = TypeVar("T")

encode = msgspec.json.Encoder().encode


class Refusal(GbdtlrError):
    """A fault in a request whose status is not the usual 400."""

    def __init__(self, status: int, message: str, headers: Headers = ()) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers


def decoded(decoder: msgspec.json.Decoder[T], body: bytes) -> T:
    try:
        return decoder.decode(body)
    except msgspec.ValidationError as fault:
        raise GbdtlrError(f"{str(fault)[:300]}.") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as fault:
        raise GbdtlrError(
            f"The body is not valid JSON: {str(fault).removeprefix('JSON is malformed: ')}."
        ) from None
    except RecursionError:
        raise GbdtlrError("The body is nested too deeply.") from None


def check_rows(rows: int, field: str) -> None:
    if rows > MAX_ROWS:
        raise Refusal(413, f"{field} holds {rows:,} rows; the limit is {MAX_ROWS:,}.")


class Served:
    """One version of the model. A request keeps the one that it started with."""

    def __init__(self, name: str, version: str, model: Fitted, counts: RowCounts) -> None:
        self.name, self.version, self.schema = name, version, model.schema
        self.output = "probabilities" if model.objective.clicks else "predictions"
        self.headers = [JSON, (b"model-version", version.encode())]
        self._many, self._counts = model.dicts.many, counts

    def score(self, rows: Sequence[Row], context: Row | None) -> Doubles:
        if context and len(encode(context)) * len(rows) > MAX_CONTEXT_BYTES:
            raise Refusal(
                413,
                f"The context, repeated for each row, is past the limit of {MAX_CONTEXT_BYTES >> 20} MiB.",
            )
        scores = self._many(rows, context, self._counts.unseen)
        self._counts.add(len(rows))
        return scores
