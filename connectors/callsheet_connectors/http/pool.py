"""The connections of one client, which are kept for a few seconds between requests."""

import asyncio
import time
from collections import defaultdict, deque
from functools import partial

from yarl import URL

from callsheet_connectors.faults import Fault
from callsheet_connectors.http.connecting import ConnectionOpener
from callsheet_connectors.http.connection import Connection
from callsheet_connectors.http.response import Response
from callsheet_connectors.outcomes import Attempt

# Node and uvicorn close an idle connection after 5 s. A write sent just as they do would be in doubt, and is never
# sent again, so this side lets go first.
_KEEP_ALIVE_S = 4
_SHARE_OF_SERVERS_TIME = 0.8  # for a server that announces less
_MAX_CONNECTIONS = 512


class ConnectionPool:
    def __init__(self, opener: ConnectionOpener) -> None:
        self._opener = opener
        self._room = asyncio.Semaphore(_MAX_CONNECTIONS)
        self._idle: defaultdict[tuple[str, str], deque[Connection]] = defaultdict(deque)  # by origin, oldest first
        self._busy: set[Connection] = set()
        self._sweep: asyncio.TimerHandle | None = None
        self._is_closed = False

    async def send(
        self, method: str, url: URL, head: bytes, body: bytes | None, attempt: Attempt, *, is_harmless: bool
    ) -> Response:
        """The response, once its head has arrived. Raises a Fault.

        The attempt counts as sent from the moment that its first byte is written. Only a harmless request is written
        a second time, if the server had just closed the kept connection that it went on.
        """
        origin, may_reuse = (url.scheme, url.raw_authority), True
        while True:
            connection = await self._connection_to(url, origin, may_reuse=may_reuse)
            was_kept, attempt.sent = connection.has_been_used, True
            response = connection.send(method, url, head, body, partial(self._take_back, origin))
            try:
                await response.wait_for_head()
                return response
            except Fault as fault:
                if not (is_harmless and was_kept and fault.kind == "lost"):
                    raise
                may_reuse = False
            except BaseException:
                response.close()
                raise

    def close(self) -> None:
        self._is_closed = True
        if self._sweep is not None:
            self._sweep.cancel()
        for connection in [*self._busy, *(each for idle in self._idle.values() for each in idle)]:
            connection.close()
        self._idle.clear()

    async def _connection_to(self, url: URL, origin: tuple[str, str], *, may_reuse: bool) -> Connection:
        await self._room.acquire()
        try:
            self._check_open()
            connection = (may_reuse and self._take_idle(origin)) or await self._opener.open(url)
            if self._is_closed:
                connection.close()
                self._check_open()
        except BaseException:
            self._room.release()
            raise
        self._busy.add(connection)
        return connection

    def _check_open(self) -> None:
        if self._is_closed:
            raise Fault("unreached", "was closed", stale=True)

    def _take_idle(self, origin: tuple[str, str]) -> Connection | None:
        idle = self._idle.get(origin)
        while idle:
            connection = idle.pop()
            lasts_s = min(_KEEP_ALIVE_S, connection.server_keeps_it_s * _SHARE_OF_SERVERS_TIME)
            if connection.is_open and time.monotonic() - connection.idle_since < lasts_s:
                return connection
            connection.close()
        return None

    def _take_back(self, origin: tuple[str, str], connection: Connection) -> None:
        self._busy.discard(connection)
        self._room.release()
        if self._is_closed or not connection.is_reusable:
            connection.close()
            return
        connection.idle_since = time.monotonic()
        self._idle[origin].append(connection)
        if self._sweep is None:
            self._sweep = asyncio.get_running_loop().call_later(_KEEP_ALIVE_S, self._close_old_connections)

    def _close_old_connections(self) -> None:
        too_old = time.monotonic() - _KEEP_ALIVE_S
        for origin, idle in list(self._idle.items()):
            while idle and idle[0].idle_since <= too_old:
                idle.popleft().close()
            if not idle:
                del self._idle[origin]
        loop = asyncio.get_running_loop()
        self._sweep = loop.call_later(_KEEP_ALIVE_S / 4, self._close_old_connections) if self._idle else None
