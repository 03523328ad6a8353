"""The worker's end of its two pipes to the host."""

import io
import os
import sys
import threading
import time
from contextlib import suppress
from typing import Any

from callsheet_sandbox.wire import HEADER, Kind, frame

_QUICK_S = 0.001


class Channel:
    """Make it before the worker is confined, since it opens a file."""

    def __init__(self) -> None:
        self._input = io.BufferedReader(_Input(), 65_536)
        self._output = sys.stdout.buffer
        self._sending = threading.Lock()

    def receive(self) -> tuple[int, bytes]:
        header = self._input.read(HEADER.size)
        if len(header) < HEADER.size:
            raise EOFError("The host has gone.")
        length, kind = HEADER.unpack(header)
        return kind, self._input.read(length)

    def send(self, kind: Kind, body: bytes) -> None:
        with self._sending:
            self._output.write(frame(kind, body))
            self._output.flush()


class _Input(io.RawIOBase):
    """Standard input, which is polled for a millisecond if the last read took less than that.

    Going to sleep and being woken is a quarter of a round's cost. Rounds come that quickly in a replay, in a plan, and
    from a fast local server. A slower server or a busy host ends the polling at once, and each poll offers the core to
    any other process.
    """

    def __init__(self) -> None:
        self._waiting = io.FileIO(0, closefd=False)
        self._polled = _open_for_polling()
        self._was_quick = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        until = time.perf_counter() + _QUICK_S
        if sys.platform == "linux" and self._was_quick and self._polled is not None:
            while time.perf_counter() < until:
                if (count := self._polled.readinto(buffer)) is not None:
                    return count
                os.sched_yield()
        count = self._waiting.readinto(buffer)
        self._was_quick = time.perf_counter() < until
        return count


def _open_for_polling() -> io.RawIOBase | None:
    """A second descriptor of the same pipe. With it, the worker needs leave for no system call but `read`."""
    if sys.platform == "linux" and len(os.sched_getaffinity(0)) > 1:
        with suppress(OSError):
            return io.FileIO(os.open("/proc/self/fd/0", os.O_RDONLY | os.O_NONBLOCK))
    return None
