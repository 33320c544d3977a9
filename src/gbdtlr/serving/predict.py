"""`POST /predict` and `POST /clicks`: rows as JSON objects, and the ids of those that were clicked."""

import msgspec
import numpy as np

from gbdtlr.logs.texts import spelt
from gbdtlr.runtime.errors import GbdtlrError, quoted
from gbdtlr.serving.requests import REQUEST, Cell, Clicks, Id, Request, scanned
from gbdtlr.serving.served import Refusal, Reply, Served, check_rows, decoded, encode

_RETRY = [(b"retry-after", b"10")]
_OUTLINE = msgspec.json.Decoder(Request[msgspec.Raw])
_CELL = msgspec.json.Decoder(Cell)
_CLICKS = msgspec.json.Decoder(Clicks)


def predict(served: Served, body: bytes) -> Reply:
    try:
        request = scanned(body) or decoded(REQUEST, body)
    except GbdtlrError:
        _name_bad_cell(body)
        raise
    check_rows(len(request.rows), "rows")
    if request.ids is not None:
        _check_ids(served, request.ids, len(request.rows))
    scores, dropped = served.score(request.rows, request.context, request.ids, body)
    answer = {served.output: scores.tolist()}
    if request.top_k:
        answer["top_k"] = np.argsort(-scores, kind="stable")[: request.top_k].tolist()
    if dropped:
        answer["dropped"] = dropped
    return served.headers, encode(answer)


def clicks(served: Served, body: bytes) -> Reply:
    if not served.learner:
        raise Refusal(404, "This server takes no clicks. Start it with --learn.")
    request, amounted = decoded(_CLICKS, body), served.schema.task == "regression"
    check_rows(len(request.ids), "ids")
    if (request.amounts is not None) != amounted or (
        amounted and len(request.amounts or ()) != len(request.ids)
    ):
        raise GbdtlrError("A regression takes one of `amounts` for each id, and a click has none.")
    outcomes = served.learner.click(request.ids, request.amounts or [1.0] * len(request.ids))
    if outcomes is None:
        raise Refusal(503, "Learning has stopped, since its folder cannot be written to.", _RETRY)
    return served.headers, encode(outcomes)


def _check_ids(served: Served, ids: list[Id | None], rows: int) -> None:
    if not served.learner:
        raise GbdtlrError("This server remembers no `ids`. Start it with --learn.")
    if len(ids) != rows:
        raise GbdtlrError(
            f"There are {len(ids):,} ids for {rows:,} rows. A row that was not shown takes null."
        )
    if rows > 1 and len(named := [spelt(id) for id in ids if id is not None]) > len(set(named)):
        raise GbdtlrError("Two rows have one id. Each impression needs an id of its own.")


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
