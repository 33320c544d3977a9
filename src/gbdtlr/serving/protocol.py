"""What Uvicorn lacks: limits on a request's head and time, bodies after `Upgrade`, and one write an answer.

Java's HttpClient and `curl --http2` offer to upgrade each request to HTTP/2. The parser takes the offer for the
end of HTTP/1.1 and drops the body, so such a head is parsed a second time without it.
"""

import asyncio
import math
from http import HTTPStatus
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from gbdtlr.serving.served import MAX_BODY_BYTES, encode

MAX_HEAD_BYTES = 64 << 10
# Of a body that is read past its limit, so that the client gets to see the 413.
_MOST_BYTES = 8 * MAX_BODY_BYTES
_feed = httptools.HttpRequestParser.feed_data


class _Parser(httptools.HttpRequestParser):
    def __init__(self, protocol: "Protocol") -> None:
        super().__init__(protocol)
        self._protocol = protocol

    def feed_data(self, data: Any) -> None:
        protocol = self._protocol
        if protocol.due == math.inf or not protocol.begun:
            protocol.due, protocol.begun = protocol.loop.time() + protocol.timeout, True
        while data:
            piece, data = data[: protocol.room], data[protocol.room :]
            protocol.room -= len(piece)
            try:
                _feed(protocol.parser, piece)
            except httptools.HttpParserUpgrade as offer:
                if protocol.parser.get_method() == b"CONNECT":
                    return protocol.refuse(405, "This is no proxy.")
                data = protocol.head_without_offer() + piece[offer.args[0] :] + data
                protocol.parse_afresh()  # this parser takes no more, if the head also said to close
            if not protocol.room:
                return protocol.refuse(431, f"The headers are past the limit of {MAX_HEAD_BYTES >> 10} KiB.")
        return None


class _Held:
    """A transport that sends an answer's head and body as one, which saves a system call."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._parts = transport, list[bytes]()
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        self._parts.append(data)
        if data.startswith(b"HTTP/1.1 100"):  # the client waits for it
            self.flush()

    def flush(self) -> None:
        if self._parts and not self.is_closing():
            self._transport.write(b"".join(self._parts))
        self._parts.clear()

    def close(self) -> None:
        self.flush()
        self._transport.close()


class Protocol(HttpToolsProtocol):
    timeout: float = 30.0  # seconds, from a request's first byte to its last

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = self._held = _Held(transport)  # type: ignore[assignment]
        self.due, self.begun = self.loop.time() + self.timeout_keep_alive, False
        self.parse_afresh()
        self._watch()

    def parse_afresh(self) -> None:
        self.parser, self.room = _Parser(self), MAX_HEAD_BYTES
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as Uvicorn does

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def on_headers_complete(self) -> None:
        self.room = _MOST_BYTES
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            self.room, self.due = MAX_HEAD_BYTES, math.inf
            super().on_message_complete()

    def on_response_complete(self) -> None:
        self._held.flush()
        super().on_response_complete()

    def head_without_offer(self) -> bytes:
        start = b"%b %b HTTP/%b" % (
            self.parser.get_method(),
            self.url,
            self.parser.get_http_version().encode(),
        )
        return b"\r\n".join(
            [start, *(b"%b: %b" % one for one in self.headers if one[0] != b"upgrade"), b"\r\n"]
        )

    def refuse(self, status: int, message: str) -> None:
        body, answered = (
            encode({"error": message}),
            self.room > MAX_HEAD_BYTES and self.cycle and self.cycle.response_started,
        )
        if not answered:
            self.transport.write(
                b"HTTP/1.1 %d %b\r\ncontent-type: application/json\r\ncontent-length: %d\r\nconnection: close\r\n\r\n%b"
                % (status, HTTPStatus(status).phrase.encode(), len(body), body)
            )
        self.transport.close()

    def _watch(self) -> None:
        """One timer for a connection costs less than one for each request."""
        left = self.due - self.loop.time()
        if left > 0:
            self._timer = self.loop.call_later(min(left, self.timeout), self._watch)
        elif self.begun:
            self.refuse(408, f"The request took over {self.timeout:g} s to arrive.")
        else:
            self.transport.close()
