"""One HTTP/1.1 connection, which carries one request at a time. httptools parses what the server sends.

It can carry another request only if the last one left whole, its response arrived whole, and nothing came after that.
Otherwise it closes, so that no request can get the rest of another's response.
"""

import asyncio
import math
import re
from collections.abc import Callable
from typing import cast

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser
from yarl import URL

from callsheet_connectors.faults import Fault
from callsheet_connectors.http.response import Response, lost_connection
from callsheet_connectors.redact import origin_of

_MAX_BYTES_OUTSIDE_BODY = 2**19  # in a row; the parser itself sets no limit on headers
_MAX_SMALL_BODY_BYTES = 2**20
_WITHOUT_RESPONSE_BODY = ("HEAD", "CONNECT")
_IDLE_TIMEOUT = re.compile(r"\btimeout=([0-9]{1,9})", re.IGNORECASE)


class Connection(asyncio.Protocol):
    def __init__(self) -> None:
        self.is_reusable = True
        self.has_been_used = False
        self.idle_since = 0.0
        self.server_keeps_it_s = math.inf  # while it is idle, if the server has said
        self.transport: asyncio.Transport | None = None
        self._parser: HttpResponseParser | None = HttpResponseParser(self)
        # Servers and their proxies do end lines with a bare line feed, and pad a chunk's size.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True, lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True
        )
        self._response: Response | None = None
        self._on_done: Callable[[Connection], None] | None = None
        self._bytes_outside_body = 0
        self._is_paused = False

    def send(
        self, method: str, url: URL, head: bytes, body: bytes | None, on_done: "Callable[[Connection], None]"
    ) -> Response:
        """The request starts to leave now. `on_done` is called once, when the response has arrived or never will."""
        assert self.transport is not None and self.is_reusable and self._response is None
        response = self._response = Response(method, url, self)
        self._on_done, self._bytes_outside_body = on_done, 0
        if body is None or len(body) <= _MAX_SMALL_BODY_BYTES:
            self.transport.write(head + (body or b""))
        else:
            # A server can answer before it has read the body, and under TLS nothing shows how much is still to leave.
            # The next request would wait behind it.
            self.is_reusable = False
            self.transport.writelines((head, body))
        return response

    @property
    def is_open(self) -> bool:
        return self._parser is not None and self.transport is not None and not self.transport.is_closing()

    def close(self) -> None:
        self._end(None)

    def set_paused(self, is_paused: bool) -> None:
        if is_paused != self._is_paused and self.transport is not None and self.is_open:
            self._is_paused = is_paused
            (self.transport.pause_reading if is_paused else self.transport.resume_reading)()

    # The event loop calls these.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if self._response is None or self._parser is None:
            self.close()
            return
        self._bytes_outside_body += len(data)
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade):
            self._end_as_malformed()
        if self._response is None:
            self._report_done()
        elif self._bytes_outside_body > _MAX_BYTES_OUTSIDE_BODY:
            self._end_as_malformed()

    def connection_lost(self, exc: Exception | None) -> None:
        if (response := self._response) is not None and exc is None and _ends_with_its_connection(response):
            self._response = None
            response.note_end(None)
        self._end(None if self._response is None else lost_connection(self._response.url, exc))

    # The parser calls these.

    def on_message_begin(self) -> None:
        if self._response is None:
            self.is_reusable = False

    def on_header(self, name: bytes, value: bytes) -> None:
        if (response := self._response) is not None and not response.status:  # Trailers are not kept.
            response.headers.add(name.decode("latin-1"), value.rstrip(b" \t").decode("utf-8", "surrogateescape"))

    def on_headers_complete(self) -> None:
        if (response := self._response) is None or self._parser is None:
            return
        if (status := self._parser.get_status_code()) < 200:  # Such as 103 Early Hints. The real response follows.
            response.headers.clear()
            return
        response.note_head(status)
        if "keep-alive" in response.headers and (found := _IDLE_TIMEOUT.search(response.headers["keep-alive"])):
            self.server_keeps_it_s = int(found[1])
        if response.method in _WITHOUT_RESPONSE_BODY:  # The parser cannot be told that, and would wait for one.
            self.is_reusable = False
            self.on_message_complete()

    def on_body(self, piece: bytes) -> None:
        self._bytes_outside_body = 0
        if self._response is not None:
            self._response.note_body(piece)

    def on_message_complete(self) -> None:
        if (response := self._response) is None or not response.status:
            return
        assert self._parser is not None and self.transport is not None
        if not self._parser.should_keep_alive() or self.transport.get_write_buffer_size():
            self.is_reusable = False
        self._response = None
        response.note_end(None)

    def _end_as_malformed(self) -> None:
        if (response := self._response) is not None and not response.status:
            self._end(Fault("garbled", "sent a reply that is not HTTP", host=origin_of(str(response.url))))
        else:
            self.close()

    def _end(self, fault: Fault | None) -> None:
        response, self._response, self._parser, self.is_reusable = self._response, None, None, False
        if self.transport is not None and not self.transport.is_closing():
            self.transport.abort()
        if response is not None:
            response.note_end(fault or lost_connection(response.url))
        self._report_done()

    def _report_done(self) -> None:
        on_done, self._on_done, self.has_been_used = self._on_done, None, True
        if on_done is not None:
            self.set_paused(False)
            on_done(self)


def _ends_with_its_connection(response: Response) -> bool:
    is_chunked = "chunked" in ",".join(response.headers.getall("transfer-encoding", ())).lower()
    return bool(response.status) and not is_chunked and "content-length" not in response.headers
