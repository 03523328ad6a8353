"""One request to `/mcp`, from its arrival until it is known whether its answer reached the client."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import anyio
import mcp_types as types
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from starlette.requests import Request
from starlette.types import Message, Receive, Scope, Send

from callsheet.core.policy import Caller
from callsheet.gateway.gateway import Gateway
from callsheet.runs.delivery import Pending
from callsheet.serve.connections import connection_of
from callsheet.serve.large_answers import LargeAnswer
from callsheet.serve.refusals import error_message
from callsheet.serve.replies import Reply, has_event_limit
from callsheet.serve.sessions import Session
from callsheet.store.base import StoreError

_ASKING_METHODS = ("tools/call", "tasks/result", "prompts/get")
_PLAIN_SCOPE = ("type", "asgi", "http_version", "method", "scheme", "path", "query_string", "headers", "server")
_QUIET_PINGS = 2  # The head then comes within 45 seconds, before a proxy gives up on it.
_TOO_LARGE = (
    "The answer is over 1 MiB, which this client does not take once a stream has begun. "
    "If the run wrote, sending the request again gives its id, to pass as resume."
)


class Exchange:
    """No reply can be fetched again later, so a caller who hangs up has lost it.

    A session holds its first and its latest request for as long as it lasts. So the SDK reaches the connection only
    through the exchange, which lets go of it at the end.
    """

    def __init__(self, gateway: Gateway, caller: Caller, request: Request, session: Session | None) -> None:
        self.caller = caller
        self.is_hung_up = self.has_asked = False
        self._gateway, self._session = gateway, session
        self._request: Request | None = request
        self._is_modern = request.headers.get("mcp-protocol-version") in MODERN_PROTOCOL_VERSIONS
        self._has_event_limit = has_event_limit(request.headers)
        self._diverts = self._has_event_limit and not self._is_modern
        self._deliveries: list[Pending] = []
        self._reply: Reply | None = None
        self._handler: anyio.CancelScope | None = None
        self._left: LargeAnswer | None = None
        self._is_answered = False

    def sdk_scope(self) -> Scope:
        """The SDK ties a session to the scope's `user`, and the caller's token is left out of that."""
        assert self._request is not None
        user = AuthenticatedUser(AccessToken(token="", client_id=self.caller.name, scopes=[]))
        return {key: self._request.scope[key] for key in _PLAIN_SCOPE} | {"user": user, "callsheet": self}

    def reply_to(self, message: dict[str, Any], send: Send, *, offers_prompts: bool) -> Send:
        """Gives what the SDK is to send its response to."""
        method = message.get("method")
        if method is None or method == "subscriptions/listen":
            return send
        may_be_asked, wants_progress = offers_prompts and method in _ASKING_METHODS, _wants_progress(message)

        def may_stream() -> bool:
            if self._diverts:
                return may_be_asked and (self._session is None or self._session.stream is None)
            return may_be_asked or wants_progress

        self._reply = Reply(
            send,
            message.get("id"),
            may_stream=may_stream,
            quiet_pings=_QUIET_PINGS if self._diverts else 0,
            on_answered=self._note_answered,
            divert=self._divert,
            shrink=self._shrink,
        )
        return self._reply

    async def send(self, message: Message) -> None:
        """Adds an event to the response. Raises ConnectionError if that has ended."""
        if self._reply is None or self._is_answered or self.is_hung_up:
            raise ConnectionError("The response has ended.")
        await self._reply(message)

    def replaying(self, body: bytes) -> Receive:
        pending: list[Message] = [{"type": "http.request", "body": body}]

        async def next_message() -> Message:
            if self._request is None:
                return {"type": "http.disconnect"}
            message = pending.pop() if pending else await self._request.receive()
            if message["type"] == "http.disconnect":
                self.hang_up()
            return message

        return next_message

    def carry(self, delivery: Pending) -> None:
        if self.is_hung_up:
            delivery.abandon()
        else:
            self._deliveries.append(delivery)

    def until_hung_up(self) -> anyio.CancelScope:
        """For the request's handler. In a session, the SDK would let that go on for a client that has gone."""
        self._handler = anyio.CancelScope()
        if self.is_hung_up:
            self._handler.cancel()
        return self._handler

    def hang_up(self) -> None:
        if not self._is_answered and not self.is_hung_up:
            self.is_hung_up = True
            _abandon(self._deliveries)
            if self._handler is not None:
                self._handler.cancel()

    def end(self) -> None:
        """Once the SDK has done with the request."""
        self.hang_up()
        for delivery in self._deliveries:
            delivery.set_delivered(True)  # which changes nothing for a run that was abandoned

    async def see_large_answer_taken(self) -> None:
        if self._left is not None and not self.is_hung_up:
            on_lost = self._on_lost()
            if not await self._left.is_taken_soon():
                _abandon(self._deliveries)
            elif on_lost is not None:
                self._gateway.in_background(self._left.watch(on_lost))

    def let_go(self) -> list[Pending]:
        """Gives the deliveries that it held."""
        self._request = self._reply = None
        deliveries, self._deliveries = self._deliveries, []
        return deliveries

    def _note_answered(self) -> None:
        self._is_answered = True
        if self._request is not None and (on_lost := self._on_lost()) is not None:
            connection_of(self._request.scope).watch_answer(on_lost)

    def _on_lost(self) -> Callable[[], None] | None:
        mattering = [each for each in self._deliveries if each.matters]
        return partial(_abandon, mattering) if mattering else None

    async def _divert(self, event: bytes, is_question: bool) -> bool:
        """For a client that limits events, the response is kept free for the answer. Progress is not worth that."""
        self.has_asked |= is_question
        if not self._diverts:
            return False
        is_sent = self._session is not None and await self._session.send_on_stream(event, is_urgent=is_question)
        return is_sent or not is_question

    async def _shrink(self, answer: dict[str, Any]) -> dict[str, Any] | None:
        if self._is_modern and "result" in answer:
            with suppress(StoreError):
                left = LargeAnswer(self._gateway.for_operator().store, self.caller)
                in_its_place, self._left = await left.leave(answer), left
                return in_its_place
        if not self._has_event_limit:
            return None
        _abandon(self._deliveries)
        return error_message(types.INTERNAL_ERROR, _TOO_LARGE, answer.get("id"))


def _abandon(deliveries: list[Pending]) -> None:
    for delivery in deliveries:
        delivery.abandon()


def _wants_progress(message: dict[str, Any]) -> bool:
    with suppress(LookupError, TypeError):
        return message["method"] == "tools/call" and message["params"]["_meta"]["progressToken"] is not None
    return False
