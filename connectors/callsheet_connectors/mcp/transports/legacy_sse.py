"""The old SSE transport: one GET carries everything from the server, and names the address to POST to."""

import asyncio
from contextlib import closing
from urllib.parse import parse_qsl, urlsplit

from callsheet_connectors.addresses import is_within, resolved
from callsheet_connectors.faults import Fault
from callsheet_connectors.http.client import HttpClient
from callsheet_connectors.http.response import Response, lost_connection
from callsheet_connectors.mcp.transports.base import DuplexTransport, Headers
from callsheet_connectors.mcp.transports.exchanges import exchange
from callsheet_connectors.mcp.transports.sse_parser import EventParser
from callsheet_connectors.outcomes import Attempt
from callsheet_connectors.redact import Redactor

_ENDPOINT_TIMEOUT_S = 10


class SseTransport(DuplexTransport):
    kind = "sse"

    def __init__(self, http: HttpClient, max_message_bytes: int, redactor: Redactor) -> None:
        super().__init__()
        self._http = http
        self._redactor = redactor
        self._parser = EventParser(max_message_bytes)
        self._post_url: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    async def open(self) -> None:
        response = await exchange(self._http, "GET", self._http.url, {"accept": "text/event-stream"}, None, Attempt())
        if response.content_type != "text/event-stream":
            response.close()
            raise Fault("garbled", f"answered with {response.content_type}, not an event stream")
        self.spawn(self._read(response))
        either: list[asyncio.Future[str] | asyncio.Future[Fault]] = [self._post_url, self.ended]
        await asyncio.wait(either, timeout=_ENDPOINT_TIMEOUT_S, return_when=asyncio.FIRST_COMPLETED)
        if not self._post_url.done():
            raise self.ended.result() if self.ended.done() else Fault("garbled", "named no address for messages")

    async def _send(self, body: bytes, headers: Headers, attempt: Attempt) -> None:
        try:
            response = await exchange(self._http, "POST", self._post_url.result(), headers, body, attempt)
        except Fault as fault:
            fault.stale = fault.stale or fault.status == 404
            raise
        with closing(response):
            if not response.has_arrived:
                await response.read()  # "Accepted", so that the connection can be used again

    async def _release(self) -> None:
        await self._http.close()

    async def _read(self, response: Response) -> None:
        try:
            with closing(response):
                while piece := await response.read():
                    for name in self._parser.feed(piece):
                        if name == "message":
                            self._receive(self._parser.data.take_messages())
                        elif name == "endpoint" and not self._post_url.done():
                            self._adopt(response.url, self._parser.data.take().decode("utf-8", "replace"))
            self._end(lost_connection(self._http.url))
        except Fault as fault:
            self._end(fault)

    def _adopt(self, base: str, reference: str) -> None:
        if not is_within(url := resolved(base, reference), base):
            hint = "Set `url` to the origin that the server knows itself by."
            raise Fault("misconfigured", "asked for messages to go to another origin, which is refused", hint=hint)
        parts = urlsplit(url)
        for secret in (f"{parts.path}?{parts.query}", parts.path, *dict(parse_qsl(parts.query)).values()):
            self._redactor.learn(secret)
        self._post_url.set_result(url)
