"""`/mcp`: admits a request, hands it to the SDK, and follows its reply to the end."""

import asyncio
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pydantic_core
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from msgspec import Struct, field
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Message, Receive, Scope, Send

from callsheet.core.policy import Caller
from callsheet.gateway.gateway import Gateway
from callsheet.records.cancels import key_of
from callsheet.runs.delivery import Pending
from callsheet.serve import questions, sessionless_questions
from callsheet.serve.callers import Doorkeeper
from callsheet.serve.front import NO_WAY, WayToPerson
from callsheet.serve.oversized import without_oversized_arguments
from callsheet.serve.prompts import Context
from callsheet.serve.recent import RecentDeliveries
from callsheet.serve.repair import repaired
from callsheet.serve.server import build_server
from callsheet.serve.sessions import SESSION_ID, SessionQuota
from callsheet.serve.tool_changes import ToolChanges

_TRACE_HEADERS = ("traceparent", "tracestate")


class _Exchange(Struct, eq=False):
    """One POST. No reply can be fetched again later, so a caller who hangs up has lost it."""

    caller: Caller
    send: Send
    deliveries: list[Pending] = field(default_factory=list)
    is_hung_up: bool = False
    is_answered: bool = False

    def hang_up(self) -> None:
        if not self.is_answered:
            self.is_hung_up = True
            for delivery in self.deliveries:
                delivery.abandon()


class Endpoint:
    def __init__(self, gateway: Gateway, doorkeeper: Doorkeeper) -> None:
        settings = gateway.settings
        self.is_draining = False
        self._gateway, self._doorkeeper = gateway, doorkeeper
        self._is_replica = settings.store is not None  # A session would tie its client to one replica.
        self._calls: set[asyncio.Future[None]] = set()
        self._tool_changes = ToolChanges(gateway)
        self.sessions = StreamableHTTPSessionManager(
            build_server(gateway, self, self._tool_changes),
            stateless=self._is_replica,
            # `OriginGuard` makes these checks for every route.
            security_settings=TransportSecuritySettings(enable_dns_rebinding_protection=False),
            max_request_body_size=sys.maxsize,  # `_body_of` applies the limit that is in force.
            max_sessions=None,
        )
        self._recent = RecentDeliveries()
        self._quota = SessionQuota(self.sessions, on_closed=self._tool_changes.forget_session)

    def caller_of(self, context: Context) -> Caller:
        return _exchange_of(context).caller

    @property
    def keeps_sessions(self) -> bool:
        return not self._is_replica

    def session_of(self, context: Context) -> str | None:
        return context.request.headers.get(SESSION_ID) if context.request else None

    def way_without_a_session(self, context: Context) -> WayToPerson:
        if not (modes := sessionless_questions.modes_of(self.session_of(context))):
            return NO_WAY
        exchange = _exchange_of(context)
        return modes, sessionless_questions.relay_on(exchange.send, self._gateway, exchange.caller)

    def cancel_key_of(self, context: Context) -> str | None:
        return self._key_of(context) if self._is_replica else None

    def _key_of(self, context: Context) -> str | None:
        session = self.session_of(context)
        return key_of(self.caller_of(context).name, session, context.request_id) if session else None

    def carry(self, context: Context, delivery: Pending) -> None:
        exchange = _exchange_of(context)
        exchange.deliveries.append(delivery)
        if (key := self._key_of(context)) is not None:
            self._recent.add(key, delivery)
        if exchange.is_hung_up:
            delivery.abandon()

    async def drain(self, timeout_s: float) -> None:
        """Take no new tool calls, and wait until those under way have been answered."""
        self.is_draining = True
        self._tool_changes.close()
        if self._calls:
            await asyncio.wait(self._calls, timeout=timeout_s)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (refusal := await self._serve(Request(scope, receive), send)) is not None:
            await refusal(scope, receive, send)

    async def _serve(self, request: Request, send: Send) -> Response | None:
        scope, receive = request.scope, request.receive
        if isinstance(caller := await self._doorkeeper.admit(request), Response):
            return caller
        if isinstance(body := await self._body_of(request), Response):
            return body
        body, message = _understood(without_oversized_arguments(body, self._gateway.settings.limits.max_code_bytes))
        method = message.get("method")
        if method == "tools/call" and self.is_draining and not _brings_answers(message):
            headers = {"retry-after": "1", "connection": "close"}
            return JSONResponse({"error": "This server is stopping. Nothing was run."}, 503, headers)
        if method == "notifications/cancelled" and isinstance(message.get("params"), dict):
            key = key_of(caller.name, request.headers.get(SESSION_ID, ""), message["params"].get("requestId"))
            self._recent.abandon(key)
            if self._is_replica:
                await self._gateway.announce_cancel(key)
        if method is None and (response := await sessionless_questions.take_answer(message, self._gateway, caller)):
            return response
        if method == "tools/call":
            body = _with_trace(body, message, request)

        exchange = scope["callsheet"] = _Exchange(caller, send)
        # The SDK ties a session to this identity. The caller's token stays here.
        scope["user"] = AuthenticatedUser(AccessToken(token="", client_id=caller.name, scopes=[]))
        if method == "initialize":
            await self._quota.make_room(caller.name, scope)
        with self._following(exchange, is_call=method == "tools/call"):
            watched = self._watching(send, exchange, request.method, message if method == "initialize" else None)
            await self.sessions.handle_request(scope, _replaying(body, receive, exchange), watched)
        return None

    def _watching(self, send: Send, exchange: _Exchange, verb: str, initialize: dict[str, Any] | None) -> Send:
        async def watched(message: Message) -> None:
            if message["type"] == "http.response.start" and message["status"] < 300:
                headers = MutableHeaders(scope=message)
                if session := headers.get(SESSION_ID):
                    self._quota.note(exchange.caller.name, session, is_open=verb != "DELETE")
                elif self._is_replica and initialize is not None:
                    headers[SESSION_ID] = sessionless_questions.new_session_id(initialize)
            await send(message)
            if exchange.deliveries and not exchange.is_hung_up and _holds_result(message.get("body", b"")):
                exchange.is_answered = True

        return watched

    async def _body_of(self, request: Request) -> bytes | Response:
        body, max_bytes = bytearray(), self._gateway.settings.http.max_body_bytes
        try:
            async for piece in request.stream():
                body += piece
                if len(body) > max_bytes:
                    return JSONResponse({"error": f"The body is over {max_bytes} bytes (http.maxBodyBytes)."}, 413)
        except ClientDisconnect:
            return Response(status_code=400)
        return bytes(body)

    @contextmanager
    def _following(self, exchange: _Exchange, *, is_call: bool) -> Iterator[None]:
        done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        if is_call:
            self._calls.add(done)
        try:
            yield
        finally:
            exchange.hang_up()
            for delivery in exchange.deliveries:
                delivery.set_delivered(True)  # which changes nothing for a run that was abandoned
            self._calls.discard(done)
            done.set_result(None)


def _exchange_of(context: Context) -> _Exchange:
    assert context.request is not None
    exchange: _Exchange = context.request.scope["callsheet"]
    return exchange


def _brings_answers(message: dict[str, Any]) -> bool:
    """Such a request starts nothing, and lets a run that waits for it finish."""
    state = message["params"].get("requestState") if isinstance(message.get("params"), dict) else None
    return isinstance(state, str) and questions.run_in(state) is not None


def _holds_result(piece: bytes) -> bool:
    """Whether this piece of a response is the JSON-RPC result, as a whole body or as an event.

    The end of the response cannot stand for that, since a client may hang up as soon as it has read the result.
    """
    for line in piece.splitlines():
        with suppress(ValueError):
            message = pydantic_core.from_json(line.removeprefix(b"data:"))
            if isinstance(message, dict) and "result" in message:
                return True
    return False


def _understood(body: bytes) -> tuple[bytes, dict[str, Any]]:
    """The body in a form that the SDK can parse, if there is one, and its message."""
    message = None
    try:
        message = pydantic_core.from_json(body)
    except ValueError:
        with suppress(ValueError):
            message = pydantic_core.from_json(body := repaired(body) or body)
    return body, message if isinstance(message, dict) else {}


def _with_trace(body: bytes, message: dict[str, Any], request: Request) -> bytes:
    """The SDK continues a trace that is named in `_meta`. Proxies and HTTP clients name it in headers."""
    params = message.get("params")
    if (
        "traceparent" not in request.headers
        or not isinstance(params, dict)
        or not isinstance(params.get("_meta", {}), dict)
    ):
        return body
    carried = {name: request.headers[name] for name in _TRACE_HEADERS if name in request.headers}
    params["_meta"] = carried | params.get("_meta", {})
    return pydantic_core.to_json(message)


def _replaying(body: bytes, receive: Receive, exchange: _Exchange) -> Receive:
    pending: list[Message] = [{"type": "http.request", "body": body}]

    async def next_message() -> Message:
        message = pending.pop() if pending else await receive()
        if message["type"] == "http.disconnect":
            exchange.hang_up()
        return message

    return next_message
