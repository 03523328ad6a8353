"""`/mcp`: admits a request, hands it to the SDK, and follows its reply to the end."""

import asyncio
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import mcp_types as types
import pydantic_core
from mcp.server.context import CallNext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from mcp.shared.exceptions import MCPError
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from callsheet.core.policy import Caller
from callsheet.gateway.gateway import Gateway
from callsheet.records.cancels import key_of
from callsheet.runs.delivery import Pending
from callsheet.serve import greetings, large_answers, questions, sessionless_questions
from callsheet.serve.callers import Doorkeeper
from callsheet.serve.connections import connection_of
from callsheet.serve.descriptors import Shares, max_connections
from callsheet.serve.exchange import Exchange
from callsheet.serve.front import NO_WAY, WayToPerson
from callsheet.serve.oversized import without_oversized_arguments
from callsheet.serve.prompts import Context
from callsheet.serve.recent import RecentDeliveries
from callsheet.serve.refusals import RETRY_SOON, refusal
from callsheet.serve.repair import repaired
from callsheet.serve.server import build_server
from callsheet.serve.sessions import SESSION_ID, Session, Sessions
from callsheet.serve.tool_changes import ToolChanges
from callsheet.store.base import StoreError

_TRACE_HEADERS = ("traceparent", "tracestate")
_MAX_KEPT_BYTES = 4_096  # After an exchange that moved more, its session is made to let go of it.
_TOO_MANY = "This caller has too many {} open. Nothing was run. Close some, and try again."


class Endpoint:
    def __init__(self, gateway: Gateway, doorkeeper: Doorkeeper) -> None:
        settings = gateway.settings
        self.is_draining = False
        self._gateway, self._doorkeeper = gateway, doorkeeper
        self._is_replica = settings.store is not None  # A session would tie its client to one replica.
        self._calls: dict[asyncio.Future[None], Exchange] = {}
        self._unattended: set[asyncio.Future[Any]] = set()  # the runs whose request has left with a question
        self._tool_changes = ToolChanges(gateway)
        server = build_server(gateway, self, self._tool_changes)
        server.middleware.insert(0, _until_hung_up)
        self.manager = StreamableHTTPSessionManager(
            server,
            stateless=self._is_replica,
            # `OriginGuard` makes these checks for every route.
            security_settings=TransportSecuritySettings(enable_dns_rebinding_protection=False),
            max_request_body_size=sys.maxsize,  # `_body_of` applies the limit that is in force.
            max_sessions=None,
        )
        self._recent = RecentDeliveries()
        self.sessions = Sessions(self.manager, on_closed=self._tool_changes.forget_session)
        self._streams, self._requests = Shares(max_connections() // 2), Shares(max_connections() // 2)

    @property
    def awaits_answers(self) -> bool:
        """Whether a run here may be waiting for the answer to a question."""
        return bool(self._unattended) or any(each.has_asked for each in self._calls.values())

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
        _exchange_of(context).carry(delivery)
        if (key := self._key_of(context)) is not None:
            self._recent.add(key, delivery)

    async def drain(self, timeout_s: float) -> None:
        """Take no new tool calls, and wait until those under way have been answered."""
        self.is_draining = True
        self._tool_changes.close()
        if self._calls:
            await asyncio.wait(list(self._calls), timeout=timeout_s)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (response := await self._admit(Request(scope, receive), send)) is not None:
            await response(scope, receive, send)

    async def _admit(self, request: Request, send: Send) -> Response | None:
        if isinstance(caller := await self._doorkeeper.admit(request), Response):
            return caller
        if isinstance(body := await self._body_of(request), Response):
            return body
        body, message = _understood(without_oversized_arguments(body, self._gateway.settings.limits.max_code_bytes))
        method, request_id = message.get("method"), message.get("id")
        if len(pydantic_core.to_json([message.get("jsonrpc"), method, request_id])) > _MAX_KEPT_BYTES:
            return refusal(400, "This request's id or method is too long. Nothing was run.")
        if method in greetings.METHODS and len(body) > greetings.LARGE_BYTES:
            body = pydantic_core.to_json(message := greetings.trimmed(message))
        if method == "tools/call" and self.is_draining and not _continues_a_call(message):
            return refusal(503, "This server is stopping. Nothing was run.", RETRY_SOON, request_id=request_id)
        if method == "notifications/cancelled" and isinstance(message.get("params"), dict):
            key = key_of(caller.name, request.headers.get(SESSION_ID, ""), message["params"].get("requestId"))
            self._recent.abandon(key)
            if self._is_replica:
                await self._gateway.announce_cancel(key)
        if method is None and (response := await sessionless_questions.take_answer(message, self._gateway, caller)):
            return response
        if method == "tools/call":
            body = _with_trace(body, message, request)

        # What is over at once needs no share, so a caller who has used up its own can still cancel and answer.
        is_stream = request.method == "GET" or method == "subscriptions/listen"
        shares = self._streams if is_stream else self._requests if method and "id" in message else None
        if shares is not None and not shares.has_room_for(caller.name):
            return refusal(
                503, _TOO_MANY.format("streams" if is_stream else "requests"), RETRY_SOON, request_id=request_id
            )
        with shares.holding(caller.name) if shares else nullcontext():
            return await self._serve(request, send, caller, body, message)

    async def _serve(
        self, request: Request, send: Send, caller: Caller, body: bytes, message: dict[str, Any]
    ) -> Response | None:
        method, session_id = message.get("method"), request.headers.get(SESSION_ID)
        session = self.sessions.find(caller.name, session_id)
        exchange = Exchange(self._gateway, caller, request, session)
        scope = exchange.sdk_scope()
        if method == "initialize" and session is None and not await self.sessions.make_room(caller.name, scope):
            return refusal(503, _TOO_MANY.format("busy sessions"), RETRY_SOON, request_id=message.get("id"))
        prompts = session.offers_prompts if session else bool(sessionless_questions.modes_of(session_id))
        watched = self._watching(send, scope, caller, session, message if method == "initialize" else None)
        outflow = connection_of(request.scope).outflow
        written_before = outflow.written_bytes
        with (
            self.sessions.using(session, is_request=request.method == "POST"),
            self._following(exchange, is_call=method == "tools/call"),
        ):
            try:
                if method == "tools/call" and large_answers.is_state(_state_in(message)):
                    return await self._give_large_answer(request, send, caller, message)
                reply = exchange.reply_to(message, watched, offers_prompts=prompts)
                await self.manager.handle_request(scope, exchange.replaying(body), reply)
            finally:
                exchange.end()
                if session is not None and session.stream is watched:
                    session.stream = None
            await exchange.see_large_answer_taken()
        moved_bytes = len(body) + outflow.written_bytes - written_before
        if session is not None and request.method == "POST" and (moved_bytes > _MAX_KEPT_BYTES or exchange.is_hung_up):
            await self.sessions.flush(session, scope)
        return None

    def _watching(
        self, send: Send, scope: Scope, caller: Caller, session: Session | None, initialize: dict[str, Any] | None
    ) -> Send:
        verb = scope["method"]
        offers_prompts = initialize is not None and greetings.offers_prompts(initialize)

        async def watched(message: Message) -> None:
            if message["type"] == "http.response.start" and message["status"] < 300:
                headers = MutableHeaders(scope=message)
                if session is not None:
                    if verb == "DELETE":
                        self.sessions.forget(session)
                    elif verb == "GET":
                        session.stream = watched
                elif initialize is not None and (session_id := headers.get(SESSION_ID)):
                    self.sessions.add(Session(session_id, caller.name, offers_prompts), scope)
                elif initialize is not None and self._is_replica:
                    headers[SESSION_ID] = sessionless_questions.new_session_id(initialize)
            await send(message)

        return watched

    async def _give_large_answer(
        self, request: Request, send: Send, caller: Caller, message: dict[str, Any]
    ) -> Response | None:
        answer = large_answers.LargeAnswer(self._gateway.for_operator().store, caller, _state_in(message))
        try:
            body = await answer.take(message.get("id"))
        except StoreError:
            return refusal(503, "The store cannot be reached just now. Ask again.", request_id=message.get("id"))
        if body is None:
            gone = "That answer is no longer kept. Send the request again without its requestState."
            return refusal(400, gone, request_id=message.get("id"))
        await Response(body, media_type="application/json")(request.scope, request.receive, send)
        connection_of(request.scope).watch_answer(lambda: self._gateway.in_background(answer.note_lost()))
        return None

    async def _body_of(self, request: Request) -> bytes | Response:
        body, max_bytes = bytearray(), self._gateway.settings.http.max_body_bytes
        try:
            async for piece in request.stream():
                body += piece
                if len(body) > max_bytes:
                    fix = "Nothing was run. Send less, or have the operator raise it."
                    return refusal(413, f"The request is over {max_bytes} bytes (http.maxBodyBytes). {fix}")
        except ClientDisconnect:
            return Response(status_code=400)
        return bytes(body)

    @contextmanager
    def _following(self, exchange: Exchange, *, is_call: bool) -> Iterator[None]:
        done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        if is_call:
            self._calls[done] = exchange
        try:
            yield
        finally:
            for delivery in exchange.let_go():
                if not delivery.answered.done():
                    self._unattended.add(delivery.answered)
                    delivery.answered.add_done_callback(self._unattended.discard)
            self._calls.pop(done, None)
            done.set_result(None)


async def _until_hung_up(ctx: Context, call_next: CallNext) -> Any:
    if ctx.request_id is None or ctx.method == "ping":
        return await call_next(ctx)
    with _exchange_of(ctx).until_hung_up():
        return await call_next(ctx)
    raise MCPError(types.CONNECTION_CLOSED, "The client has gone.")


def _exchange_of(context: Context) -> Exchange:
    assert context.request is not None
    exchange: Exchange = context.request.scope["callsheet"]
    return exchange


def _state_in(message: dict[str, Any]) -> str | None:
    state = message["params"].get("requestState") if isinstance(message.get("params"), dict) else None
    return state if isinstance(state, str) else None


def _continues_a_call(message: dict[str, Any]) -> bool:
    """Such a request starts nothing. It lets a run that waits for it finish, or takes the answer of one that has."""
    return questions.run_in(state := _state_in(message)) is not None or large_answers.is_state(state)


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
