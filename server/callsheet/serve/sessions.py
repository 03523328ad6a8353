"""Bounds the handshake-era sessions of each caller, so that one who never closes any cannot shut the others out."""

from collections import defaultdict
from collections.abc import Callable

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import Message, Scope

SESSION_ID = "mcp-session-id"

_MAX_PER_CALLER = 500


class SessionQuota:
    def __init__(self, sessions: StreamableHTTPSessionManager, on_closed: Callable[[str], None]) -> None:
        self._sessions, self._on_closed = sessions, on_closed
        self._open: defaultdict[str, dict[str, None]] = defaultdict(dict)  # the most recently used last

    def note(self, caller: str, session: str, *, is_open: bool) -> None:
        self._open[caller].pop(session, None)
        if is_open:
            self._open[caller][session] = None
        else:
            self._on_closed(session)

    async def make_room(self, caller: str, scope: Scope) -> None:
        """End the session that this caller has left unused the longest. A client that wants it starts another."""

        async def receive() -> Message:
            return {"type": "http.request"}

        async def ignore(message: Message) -> None:
            pass

        if len(self._open[caller]) >= _MAX_PER_CALLER:
            self.note(caller, oldest := next(iter(self._open[caller])), is_open=False)
            deleting = {**scope, "method": "DELETE", "headers": [(SESSION_ID.encode(), oldest.encode())]}
            await self._sessions.handle_request(deleting, receive, ignore)
