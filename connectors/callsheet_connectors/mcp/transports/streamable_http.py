"""The streamable HTTP transport: each request is a POST, answered with JSON or with a stream of events."""

import asyncio
import secrets
from contextlib import closing, suppress
from typing import Any

from mcp.shared.inbound import MCP_PROTOCOL_VERSION_HEADER
from mcp_types import INVALID_PARAMS
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from callsheet_connectors.faults import Fault
from callsheet_connectors.http.client import HttpClient
from callsheet_connectors.http.response import Response, lost_connection
from callsheet_connectors.mcp.transports.base import Headers, Transport
from callsheet_connectors.mcp.transports.exchanges import exchange
from callsheet_connectors.mcp.transports.jsonrpc import Answer, Gatherer, Inbound, read_messages
from callsheet_connectors.mcp.transports.sse_parser import EventParser
from callsheet_connectors.outcomes import Attempt, Reply

_STREAM_WAIT_S = 0.25  # Some servers send a stream's headers only with its first event.
_SESSION_ID = "mcp-session-id"
_EVENTS = "text/event-stream"
_EVENT_OPENINGS = (b"event:", b"data:", b"id:", b"retry:", b":")
_DELETE_TIMEOUT_S = 1.2
_DRAIN_TIMEOUT_S = 1
_RESUME_AFTER_MS = 250
_MIN_RESUME_AFTER_MS = 20
_MAX_FAILED_RESUMES = 2


class StreamableHttpTransport(Transport):
    kind = "http"

    def __init__(self, http: HttpClient, max_message_bytes: int) -> None:
        super().__init__()
        self._http = http
        self._max_message_bytes = max_message_bytes
        self._session: dict[str, str] = {}  # the headers that every request of this session carries
        self._modern = False
        self._expected_elsewhere: dict[int, asyncio.Future[Reply | Fault]] = {}  # by request id
        self._attempts: dict[int, Attempt] = {}  # by request id
        self._has_no_stream: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._has_tried_to_listen = asyncio.Event()

    async def open(self) -> None:
        """There is nothing to open: the first request connects."""

    def set_version(self, version: str) -> None:
        self._session[MCP_PROTOCOL_VERSION_HEADER] = version
        self._modern = version in MODERN_PROTOCOL_VERSIONS

    async def listen(self) -> None:
        """Read the stream of the server's own messages until it ends. Raises a Fault."""
        try:
            stream = await self._get(None)
        except Fault:
            if not self._has_no_stream.done():
                self._has_no_stream.set_result(None)
            raise
        finally:
            self._has_tried_to_listen.set()
        if self._has_no_stream.done():
            self._has_no_stream = asyncio.get_running_loop().create_future()
        with closing(stream) as response:
            parser = EventParser(self._max_message_bytes)
            while await self._next_answer(response, parser, request_id=0):
                pass

    async def wait_until_listening(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._has_tried_to_listen.wait(), _STREAM_WAIT_S)

    async def _exchange(self, request_id: int, body: bytes, headers: Headers, attempt: Attempt) -> Reply:
        # A reply on the server's own stream can come before the 202 that announces it.
        self._expected_elsewhere[request_id] = asyncio.get_running_loop().create_future()
        self._attempts[request_id] = attempt
        try:
            return await self._post_and_read(request_id, body, headers, attempt)
        finally:
            del self._expected_elsewhere[request_id], self._attempts[request_id]

    async def _post_and_read(self, request_id: int, body: bytes, headers: Headers, attempt: Attempt) -> Reply:
        response = await self._post(body, headers, attempt)
        is_initialize = MCP_PROTOCOL_VERSION_HEADER not in headers
        if is_initialize and (session_id := response.headers.get(_SESSION_ID)):
            self._session[_SESSION_ID] = session_id
            self.session_token = secrets.token_hex(8)
        if response.status == 202 and not response.declares_a_body and self._may_listen:
            outcome = await self._reply_on_the_stream(response, request_id)
        elif response.content_type == _EVENTS and not await _opens_as_json(response):
            outcome = await self._read_events(response, request_id)
        else:
            outcome = await self._read_body(response, request_id)
        if isinstance(outcome, Fault):
            raise outcome
        return outcome

    @property
    def _may_listen(self) -> bool:
        return MCP_PROTOCOL_VERSION_HEADER in self._session and not self._modern

    async def _reply_on_the_stream(self, accepted: Response, request_id: int) -> Reply | Fault:
        self._drain(accepted)
        reply = self._expected_elsewhere[request_id]
        events: list[asyncio.Future[Any]] = [reply, self._has_no_stream, self.ended]
        await asyncio.wait(events, return_when=asyncio.FIRST_COMPLETED)
        return reply.result() if reply.done() else Fault("garbled", "answered HTTP 202 with no reply to the request")

    async def _send(self, body: bytes, headers: Headers, attempt: Attempt) -> None:
        self._drain(await self._post(body, headers, attempt))

    def _cancel_request(self, request_id: int) -> None:
        if not self._modern:  # There, closing the response is the notice.
            super()._cancel_request(request_id)

    async def _release(self) -> None:
        try:
            if _SESSION_ID in self._session:
                with suppress(Fault, TimeoutError):
                    async with asyncio.timeout(_DELETE_TIMEOUT_S):
                        (await exchange(self._http, "DELETE", self._http.url, self._session, None, Attempt())).close()
        finally:
            await self._http.close()

    async def _post(self, body: bytes, headers: Headers, attempt: Attempt) -> Response:
        headers = {"accept": f"application/json, {_EVENTS}", **self._session, **headers}
        try:
            return await exchange(self._http, "POST", self._http.url, headers, body, attempt)
        except Fault as fault:
            if fault.status == 404 and _SESSION_ID in headers and fault.rpc_code != INVALID_PARAMS:
                fault.stale = True
            raise

    async def _get(self, last_event_id: str | None) -> Response:
        headers = {"accept": _EVENTS, **self._session, **({"last-event-id": last_event_id} if last_event_id else {})}
        response = await exchange(self._http, "GET", self._http.url, headers, None, Attempt())
        if response.content_type != _EVENTS:
            response.close()
            raise Fault("garbled", "has no event stream")
        return response

    async def _read_body(self, response: Response, request_id: int) -> Reply | Fault:
        body = Gatherer(self._max_message_bytes)
        try:
            while not body.overflowed and (piece := await response.read()):
                body.add(piece)
        except Fault:  # A server can reset the connection after its reply, which counts if it is whole.
            if isinstance(reply := self._outcome_among(body.take_messages(), request_id), Reply):
                return reply
            raise
        finally:
            response.close()
        if body.overflowed:
            return self._outcome_among(body.take_messages(), request_id) or _no_reply_in(response)
        data, outcome = body.take(), None
        if not data.startswith(_EVENT_OPENINGS):
            return self._outcome_among(read_messages(data), request_id) or _no_reply_in(response)
        parser = EventParser(self._max_message_bytes)  # These are events under another content type.
        for _ in parser.feed(bytes(data) + b"\n\n"):
            outcome = self._outcome_among(parser.data.take_messages(), request_id) or outcome
        return outcome or _no_reply_in(response)

    async def _read_events(self, response: Response, request_id: int) -> Reply | Fault:
        parser = EventParser(self._max_message_bytes)
        while True:
            try:
                outcome = await self._next_answer(response, parser, request_id)
            except BaseException as error:
                response.close()
                if not isinstance(error, Fault):
                    raise
                outcome = None
            if outcome:
                self._drain(response)
                return outcome
            response = await self._resume(parser)

    async def _next_answer(self, response: Response, parser: EventParser, request_id: int) -> Reply | Fault | None:
        while piece := await response.read():
            outcome = None
            for name in parser.feed(piece):
                if name == "message":
                    outcome = self._outcome_among(parser.data.take_messages(), request_id) or outcome
                elif name == "endpoint":
                    outcome = Fault("garbled", "speaks the old SSE transport", hint='Set its `type` to "sse".')
            if parser.data.overflowed:  # Its end may never come.
                outcome = outcome or self._outcome_among(parser.data.take_messages(), request_id)
            if outcome:
                return outcome
        # A last event that lacks its blank line still counts, if it is whole.
        for _ in parser.feed(b"\n\n"):
            if isinstance(outcome := self._outcome_among(parser.data.take_messages(), request_id), Reply):
                return outcome
        return None

    async def _resume(self, parser: EventParser) -> Response:
        """Ask for the rest of a stream that ended early. This does not send the request again."""
        parser.restart()
        if parser.last_id and not self._modern:
            for _ in range(_MAX_FAILED_RESUMES):
                await asyncio.sleep(max(parser.retry_ms or _RESUME_AFTER_MS, _MIN_RESUME_AFTER_MS) / 1000)
                with suppress(Fault):  # The status of this GET says nothing about the request.
                    return await self._get(parser.last_id)
        raise lost_connection(self._http.url)

    def _outcome_among(self, messages: list[Answer | Inbound], request_id: int) -> Reply | Fault | None:
        outcome = None
        for message in messages:
            if isinstance(message, Inbound):
                self._handle_inbound(message, self._attempts.get(request_id))
            elif message.request_id in (request_id, None):
                outcome = message.outcome
            elif not request_id and (waiter := self._expected_elsewhere.get(message.request_id or 0)):
                if not waiter.done():
                    waiter.set_result(message.outcome)
            elif request_id and isinstance(error := message.outcome, Fault):
                outcome = outcome or _under_another_id(error)
        return outcome

    def _drain(self, response: Response) -> None:
        """Read to the end in the background, or the connection could not be used again."""

        async def drain() -> None:
            with closing(response), suppress(Fault, TimeoutError):
                async with asyncio.timeout(_DRAIN_TIMEOUT_S):
                    while await response.read():
                        pass

        if response.has_arrived or self.ended.done():
            response.close()
        else:
            self.spawn(drain())


async def _opens_as_json(response: Response) -> bool:
    """Some servers label a plain reply as events. No event opens with a bracket."""
    try:
        return (await response.peek()).lstrip().startswith((b"{", b"["))
    except BaseException as error:
        response.close()
        if not isinstance(error, Fault):
            raise
        return False


def _under_another_id(error: Fault) -> Fault:
    """A POST's response can be about nothing but that POST. Even so, such a code does not prove that it did not run."""
    return Fault("garbled", f"{error.summary}, under another id", error.reason, rpc_data=error.rpc_data)


def _no_reply_in(response: Response) -> Fault:
    return Fault("garbled", f"answered HTTP {response.status} ({response.content_type}) with no reply to the request")
