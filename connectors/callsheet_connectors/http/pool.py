"""The pool of connections to one server, which is also how Callsheet knows that a request has not left.

A request counts as sent from the moment that it is handed to aiohttp. The one exception is the time that it spends
inside `connect`, the pool's public method, waiting for its first connection. A failure, a timeout or a cancel in there
has sent nothing. If aiohttp ever stopped calling that method, an unsent write would be reported as unknown, and a sent
write would still never be reported as unsent.
"""

from contextvars import ContextVar
from typing import Any

import aiohttp
from aiohttp.connector import Connection

from callsheet_connectors.outcomes import Attempt

# The attempt of this task's request, for as long as that request has had no connection.
_unconnected: ContextVar[Attempt | None] = ContextVar("unconnected", default=None)


class ConnectionPool(aiohttp.TCPConnector):
    @staticmethod
    def expect_request(attempt: Attempt) -> None:
        """Call this just before each request, in the task that makes the request."""
        _unconnected.set(None if attempt.sent else attempt)
        attempt.sent = True

    async def connect(self, *args: Any, **kwargs: Any) -> Connection:
        attempt = _unconnected.get()
        if attempt is None:  # aiohttp tries some methods on a second connection, after they have left on the first.
            return await super().connect(*args, **kwargs)
        _unconnected.set(None)
        attempt.sent = False
        connection = await super().connect(*args, **kwargs)
        attempt.sent = True
        return connection
