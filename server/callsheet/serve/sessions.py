"""Bounds the sessions of the handshake era: how many there are, and what each of them keeps."""

import asyncio
import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from mcp.server.streamable_http_manager import DEFAULT_SESSION_IDLE_TIMEOUT, StreamableHTTPSessionManager
from msgspec import Struct, field
from starlette.types import Message, Scope, Send

from callsheet_connectors import clock

SESSION_ID = "mcp-session-id"

_MAX_PER_CALLER = 500
_MAX_IN_ALL = 10_000
_STREAM_WAIT_S = 2
_POST_HEADERS = [(b"content-type", b"application/json"), (b"accept", b"application/json, text/event-stream")]


class Session(Struct, eq=False):
    id: str
    caller: str
    offers_prompts: bool
    used_at: float = field(default_factory=time.monotonic)
    requests: int = 0  # that are under way
    stream: Send | None = None  # the response to its GET, while that is open

    async def send_on_stream(self, event: bytes, *, is_urgent: bool) -> bool:
        """An urgent event waits a moment for a stream that the client may just be opening."""
        for _ in range(_STREAM_WAIT_S * 20 if is_urgent else 0):
            if self.stream is None:
                await asyncio.sleep(0.05)
        if self.stream is not None:
            with suppress(RuntimeError):  # The response has ended.
                await self.stream({"type": "http.response.body", "body": event, "more_body": True})
                return True
        return False


class Sessions:
    def __init__(self, manager: StreamableHTTPSessionManager, on_closed: Callable[[str], None]) -> None:
        self._manager, self._on_closed = manager, on_closed
        self._open: dict[str, dict[str, Session]] = {}  # by caller, then by id
        self._users: dict[str, object] = {}  # as the SDK knows those callers

    def find(self, caller: str, session_id: str | None) -> Session | None:
        return self._open.get(caller, {}).get(session_id or "")

    def add(self, session: Session, scope: Scope) -> None:
        self._open.setdefault(session.caller, {})[session.id] = session
        self._users[session.caller] = scope["user"]

    def forget(self, session: Session) -> None:
        if self.find(session.caller, session.id) is not None:
            del self._open[session.caller][session.id]
            if not self._open[session.caller]:
                del self._open[session.caller], self._users[session.caller]
            self._on_closed(session.id)

    @contextmanager
    def using(self, session: Session | None, *, is_request: bool) -> Iterator[None]:
        if session is not None:
            session.requests += is_request
        try:
            yield
        finally:
            if session is not None:
                session.requests -= is_request
                session.used_at = time.monotonic()

    async def make_room(self, caller: str, scope: Scope) -> bool:
        """Ends an idle session if need be. Its client starts another. False if every one has a request under way."""
        while (crowded := self._crowded_for(caller)) is not None:
            if not (idle := [each for each in crowded.values() if not each.requests]):
                return False
            await self._end(min(idle, key=lambda each: (each.stream is not None, each.used_at)), scope)
        return True

    async def flush(self, session: Session, scope: Scope) -> None:
        """The SDK's loops hold the last message in each direction until the next one, so this sends a small one."""
        ping = {"jsonrpc": "2.0", "id": clock.new_id(12), "method": "ping"}
        if self.find(session.caller, session.id) is not None:
            await self._request(session, scope, "POST", json.dumps(ping).encode())

    def forget_expired(self) -> None:
        """The SDK ends these without saying so."""
        long_ago = time.monotonic() - DEFAULT_SESSION_IDLE_TIMEOUT
        for session in [each for own in self._open.values() for each in own.values() if each.used_at < long_ago]:
            if not session.requests and session.stream is None:
                self.forget(session)

    def _crowded_for(self, caller: str) -> dict[str, Session] | None:
        if len(own := self._open.get(caller, {})) >= _MAX_PER_CALLER:
            return own
        return max(self._open.values(), key=len) if sum(map(len, self._open.values())) >= _MAX_IN_ALL else None

    async def _end(self, session: Session, scope: Scope) -> None:
        as_its_owner = {**scope, "user": self._users[session.caller]}
        self.forget(session)
        await self._request(session, as_its_owner, "DELETE", b"")

    async def _request(self, session: Session, scope: Scope, verb: str, body: bytes) -> None:
        pending: list[Message] = [{"type": "http.request", "body": body}]

        async def receive() -> Message:
            return pending.pop() if pending else await asyncio.Future[Message]()

        async def ignore(message: Message) -> None:
            pass

        headers = [(SESSION_ID.encode(), session.id.encode()), *_POST_HEADERS]
        await self._manager.handle_request({**scope, "method": verb, "headers": headers}, receive, ignore)
