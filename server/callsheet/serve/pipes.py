"""This process's standard input and output, as lines. A thread tends each, which works for any file on any system."""

import asyncio
import os
import queue
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

_MAX_UNREAD_LINES = 64
_FLUSH_WAIT_S = 1


class Pipes:
    def __init__(self, max_line_bytes: int) -> None:
        self._loop = asyncio.get_running_loop()
        self._max_line_bytes = max_line_bytes
        self._lines: asyncio.Queue[bytes] = asyncio.Queue()
        self._room = threading.Semaphore(_MAX_UNREAD_LINES)
        self._outgoing: queue.SimpleQueue[tuple[bytes, Callable[[bool], None] | None] | None] = queue.SimpleQueue()
        # From here on, whatever a library prints goes to stderr and not into the protocol.
        self._input, self._output = os.dup(0), os.dup(1)
        os.dup2(2, 1)
        if sys.platform == "win32":
            import msvcrt

            msvcrt.setmode(self._output, os.O_BINARY)
        self._writer = threading.Thread(target=self._write_all, name="stdout", daemon=True)
        self._writer.start()
        threading.Thread(target=self._read_all, name="stdin", daemon=True).start()

    async def read(self) -> bytes:
        """The next line, cut off at the limit. Empty once either side has closed."""
        line = await self._lines.get()
        self._room.release()
        return line

    def write(self, line: bytes, on_done: Callable[[bool], None] | None = None) -> None:
        """`on_done` hears whether the whole line was written."""
        self._outgoing.put((line, on_done))

    async def close(self) -> None:
        self._outgoing.put(None)
        await asyncio.to_thread(self._writer.join, _FLUSH_WAIT_S)

    def _read_all(self) -> None:
        with suppress(OSError), os.fdopen(self._input, "rb", closefd=False) as stream:
            while line := stream.readline(self._max_line_bytes):
                rest = line
                while rest and not rest.endswith(b"\n"):
                    rest = stream.readline(2**20)
                self._room.acquire()
                self._tell(self._lines.put_nowait, line)
        self._tell(self._lines.put_nowait, b"")

    def _write_all(self) -> None:
        while (item := self._outgoing.get()) is not None:
            left, on_done = memoryview(item[0]), item[1]
            try:
                while left:
                    left = left[os.write(self._output, left) :]
            except OSError:
                self._tell(self._lines.put_nowait, b"")
            if on_done is not None:
                self._tell(on_done, not left)

    def _tell(self, callback: Callable[..., None], value: object) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(callback, value)
