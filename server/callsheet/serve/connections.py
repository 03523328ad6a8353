"""HTTP connections: closes those that stall, turns away those that do not fit, and notices an answer that is lost.

Time is counted in sweeps, one a second, so the time for which the gateway was frozen is held against no client.
"""

import asyncio
import sys
from collections.abc import Callable
from typing import Any, cast

import h11
from starlette.types import Scope
from uvicorn.protocols.http.h11_impl import H11Protocol

from callsheet.serve.outflow import Outflow
from callsheet.serve.refusals import RETRY_SOON, refusal

STALL_S = 60
KEEP_ALIVE_S = 75  # longer than proxies keep an idle connection, so that they never send into one that is closing
_LEAST_PROGRESS_BYTES = 60_000  # Less than this in a minute is a stall too.
_WATCH_S = 20  # For so long after the client's system has taken an answer, a reset means that nobody read it.
_LINGER_S = 2
_CROWDED_WAIT_S = 2
_MAX_TURNED_AWAY = 32  # So many are given time to read their 503.
_CLOSE_POLL_S = 0.02
_HAS_ACKNOWLEDGEMENTS = sys.platform in ("linux", "darwin")

_BUSY = refusal(503, "This server has all the connections that it can hold. Nothing was run. Try again.", RETRY_SOON)
_BUSY_BYTES = b"\r\n".join([b"HTTP/1.1 503 Service Unavailable", *map(b": ".join, _BUSY.raw_headers), b"", _BUSY.body])


class Connections:
    """All those of one listener."""

    def __init__(self, capacity: int) -> None:
        self.open: set[Connection] = set()
        self._capacity = capacity

    def sweep(self) -> None:
        for connection in list(self.open):
            connection.count_a_second()

    def excess(self) -> int:
        """How many too many there are, once the one that has kept the server waiting longest has made room."""
        if len(self.open) > self._capacity:
            slowest = max(self.open, key=lambda each: each.awaited_s)
            if slowest.awaited_s >= _CROWDED_WAIT_S:
                slowest.drop()
                return 0
        return max(len(self.open) - self._capacity, 0)

    def has_unsent_bytes(self) -> bool:
        return any(each.outflow.get_write_buffer_size() for each in self.open)


class Connection(H11Protocol):
    def __init__(self, *args: Any, among: Connections, **options: Any) -> None:
        super().__init__(*args, **options)
        self.app_state = {**self.app_state, "connection": self}
        self._among = among
        self._is_between_requests = self._has_client_ended = False
        self.awaited_s = 0  # since the client last got on with sending
        self._received_bytes = 0  # in that time
        self._unread_s = 0  # since the client last got on with reading
        self._arrived_mark = self._written_mark = 0  # as they were then
        self._on_lost: Callable[[], None] | None = None
        self._watched_s = 0

    def watch_answer(self, on_lost: Callable[[], None]) -> None:
        """For the answer that has just been written. `on_lost` is called if it turns out to have gone unread."""
        self._on_lost, self._watched_s = on_lost, 0
        if self._wire.is_closing() or self._has_client_ended:
            self._settle(is_lost=True)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._wire, self.outflow = transport, Outflow(transport, self._start_waiting)
        super().connection_made(self.outflow)
        self._among.open.add(self)
        if excess := self._among.excess():
            self.outflow.write(_BUSY_BYTES)
            self.outflow.close()
            if excess > _MAX_TURNED_AWAY:
                transport.close()

    def data_received(self, data: bytes) -> None:
        self._received_bytes += len(data)
        if self._is_between_requests or self._received_bytes >= _LEAST_PROGRESS_BYTES:
            self._start_waiting()
        if not self.outflow.is_closing():
            if self._is_between_requests:
                self._is_between_requests = False
                self._settle(is_lost=False)  # A client sends its next request once it has read the answer.
            super().data_received(data)

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._unset_keepalive_if_required()  # The sweep sees to that.
        self._start_waiting()
        self._is_between_requests = self.conn.their_state is h11.IDLE

    def eof_received(self) -> bool:  # type: ignore[override]
        """The client's close may have crossed the answer, in which case a reset follows."""
        self._has_client_ended = True
        is_answered = self.cycle is None or self.cycle.response_complete
        if is_answered and self.outflow.unacknowledged_bytes():
            self.loop.call_later(_CLOSE_POLL_S, self._see_answer_off, _CLOSE_POLL_S)
        elif self._on_lost is not None and not _HAS_ACKNOWLEDGEMENTS:
            self.loop.call_later(_LINGER_S / 4, self._see_answer_off, _CLOSE_POLL_S)
        else:
            self._settle(is_lost=False)
            return False
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        self._among.open.discard(self)
        self._settle(is_lost=True)
        super().connection_lost(exc)

    def shutdown(self) -> None:
        super().shutdown()
        if self.outflow.is_closing():
            self._settle(is_lost=self.outflow.get_write_buffer_size() > 0)
            self._wire.close()

    def drop(self) -> None:
        self._among.open.discard(self)
        self._settle(is_lost=self.outflow.unacknowledged_bytes() > 0)
        self._wire.abort()

    def count_a_second(self) -> None:
        written = self.outflow.written_bytes
        arrived = written if self._arrived_mark == written else written - self.outflow.unacknowledged_bytes()
        if arrived >= min(self._written_mark, self._arrived_mark + _LEAST_PROGRESS_BYTES):
            self._unread_s, self._arrived_mark, self._written_mark = 0, arrived, written
        else:
            self._unread_s += 1
        is_ending = self.outflow.is_closing()
        if arrived == written:
            self._watched_s += 1
            if self._watched_s > _WATCH_S:
                self._settle(is_lost=False)
            self.awaited_s += is_ending or self.conn.their_state in (h11.IDLE, h11.SEND_BODY)
        patience_s = KEEP_ALIVE_S if self._is_between_requests else STALL_S
        if is_ending and self._on_lost is None:
            patience_s = _LINGER_S
        if self._unread_s >= STALL_S or self.awaited_s >= patience_s:
            self.drop()
        elif not is_ending and self.conn.their_state not in (h11.IDLE, h11.SEND_BODY):
            self._start_waiting()

    def _start_waiting(self) -> None:
        self.awaited_s = self._received_bytes = 0

    def _see_answer_off(self, waited_s: float) -> None:
        if self._wire.is_closing():
            return
        if (was_reset := self.outflow.was_reset()) or not self.outflow.unacknowledged_bytes():
            self._settle(is_lost=was_reset)
            self._wire.abort()
        else:
            self.loop.call_later(min(2 * waited_s, 1), self._see_answer_off, min(2 * waited_s, 1))

    def _settle(self, *, is_lost: bool) -> None:
        on_lost, self._on_lost = self._on_lost, None
        if on_lost is not None and is_lost:
            on_lost()


def connection_of(scope: Scope) -> Connection:
    return cast(Connection, scope["state"]["connection"])
