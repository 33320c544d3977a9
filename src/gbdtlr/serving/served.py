"""What the endpoints share: the model in service, the limits, and the form of a reply."""

import contextlib
import zlib
from collections.abc import Sequence
from typing import TypeVar

import msgspec

from gbdtlr.columns.dicts import Row
from gbdtlr.model.fitted import Fitted
from gbdtlr.runtime.arrays import Doubles
from gbdtlr.runtime.errors import GbdtlrError
from gbdtlr.serving.counters import RowCounts
from gbdtlr.serving.learning.learner import Learner

MAX_BODY_BYTES = 8 << 20
MAX_ROWS = 10_000
MAX_CONTEXT_BYTES = 64 << 20  # times the rows, as scoring writes the context into each one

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


def inflated(body: bytes, headers: Headers) -> bytes:
    """The body without its Content-Encoding, or enough of it to show that it is past the limit."""
    encoding = dict(headers).get(b"content-encoding", b"identity").lower()
    if encoding == b"identity":
        return body
    if encoding not in (b"gzip", b"x-gzip", b"deflate"):
        raise Refusal(
            415, "The Content-Encoding must be gzip or deflate.", [(b"accept-encoding", b"gzip, deflate")]
        )
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # either header
    with contextlib.suppress(zlib.error):
        text = inflater.decompress(body, MAX_BODY_BYTES + 1)
        if len(text) > MAX_BODY_BYTES or (inflater.eof and not inflater.unused_data):
            return text
    raise GbdtlrError(f"The body is not one whole {encoding.decode()} stream.")


class Served:
    """One version of the model. A request keeps the one that it started with."""

    def __init__(
        self, name: str, version: str, model: Fitted, counts: RowCounts, learner: Learner | None
    ) -> None:
        self.name, self.version, self.learner = name, version, learner
        self.schema = msgspec.structs.replace(model.schema, timed=True) if learner else model.schema
        self.output = "probabilities" if model.objective.clicks else "predictions"
        self.headers = [JSON, (b"model-version", version.encode())]
        self._many, self._counts = model.dicts.many, counts

    def score(
        self, rows: Sequence[Row], context: Row | None, ids: Sequence[object] | None = None, body: bytes = b""
    ) -> tuple[Doubles, int]:
        """The scores, and how many rows that had an id could not be remembered."""
        if context and len(encode(context)) * len(rows) > MAX_CONTEXT_BYTES:
            raise Refusal(
                413,
                f"The context, repeated for each row, is past the limit of {MAX_CONTEXT_BYTES >> 20} MiB.",
            )
        learner, counts = self.learner, self._counts
        if learner and not learner.stopped:
            scores, dropped = learner.predict(rows, context, ids, body, counts.gaps)
        else:
            scores, dropped = (
                self._many(rows, context, counts.gaps),
                len(ids) - ids.count(None) if ids else 0,
            )
            if learner:
                learner.counts["impressions", "dropped"] += dropped
        counts.add(scores)
        return scores, dropped
