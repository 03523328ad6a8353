"""This process's standard input and output, as lines.

Threads can tend any file on any system, but each hand-over costs a wake-up. So where the event loop can watch a pipe
itself, or a line is sure to go out at once, no thread is involved.
"""

import asyncio
import os
import select
import stat
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue

_CHUNK_BYTES = 2**16
_FLUSH_WAIT_S = 1
# Past this much that waits in either direction, no more is read, and the client waits instead.
_MAX_WAITING_BYTES = 8 * 2**20


class Pipes:
    def __init__(self, max_line_bytes: int) -> None:
        self._loop = asyncio.get_running_loop()
        self._max_line_bytes = max_line_bytes
        self._partial = bytearray()
        self._lines: asyncio.Queue[bytes] = asyncio.Queue()
        self._outgoing: SimpleQueue[tuple[bytes, Future[bool]]] = SimpleQueue()
        self._last_queued: Future[bool] | None = None
        self._unread_bytes = self._unwritten_bytes = 0
        self._has_room = threading.Event()
        self._has_room.set()
        self._input, self._output = _take_standard_streams()
        mode = os.fstat(self._input).st_mode
        self._is_watched = sys.platform != "win32" and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode))
        if self._is_watched:
            self._loop.add_reader(self._input, self._read_ready)
        else:
            threading.Thread(target=self._read_all, name="stdin", daemon=True).start()
        threading.Thread(target=self._write_all, name="stdout", daemon=True).start()

    async def read(self) -> bytes:
        """The next line, cut off at the limit. Empty once either side has closed."""
        while self._unwritten_bytes > _MAX_WAITING_BYTES and self._last_queued is not None:
            await asyncio.wait([asyncio.wrap_future(self._last_queued)])
        line = await self._lines.get()
        self._unread_bytes -= len(line)
        if not self._has_room.is_set() and self._unread_bytes <= _MAX_WAITING_BYTES:
            self._has_room.set()
            if self._is_watched:
                self._loop.add_reader(self._input, self._read_ready)
        return line

    def write(self, line: bytes, on_done: Callable[[bool], None] = lambda _: None) -> None:
        """`on_done` hears whether the whole line was written."""
        if self._goes_at_once(line):
            on_done(self._write(line))
            return

        def note_written(was_written: bool) -> None:
            self._unwritten_bytes -= len(line)
            on_done(was_written)

        self._unwritten_bytes += len(line)
        self._last_queued = Future()
        self._last_queued.add_done_callback(lambda written: self._tell(note_written, written.result()))
        self._outgoing.put((line, self._last_queued))

    async def close(self) -> None:
        if self._last_queued is not None:
            await asyncio.wait([asyncio.wrap_future(self._last_queued)], timeout=_FLUSH_WAIT_S)

    def _goes_at_once(self, line: bytes) -> bool:
        if sys.platform == "win32" or len(line) > select.PIPE_BUF:
            return False
        is_next = self._last_queued is None or self._last_queued.done()
        return is_next and bool(select.select((), (self._output,), (), 0)[1])

    def _read_ready(self) -> None:
        with suppress(BlockingIOError):
            self._take_in(chunk := self._read())
            self._is_watched = bool(chunk)
            if not (chunk and self._has_room.is_set()):
                self._loop.remove_reader(self._input)

    def _read_all(self) -> None:
        while self._has_room.wait() and (chunk := self._read()):
            self._tell(self._take_in, chunk)
        self._tell(self._take_in, b"")

    def _read(self) -> bytes:
        try:
            return os.read(self._input, _CHUNK_BYTES)
        except BlockingIOError:
            raise
        except OSError:
            return b""

    def _take_in(self, chunk: bytes) -> None:
        *ends, rest = (chunk or b"\n").split(b"\n")
        for end in ends:
            self._lines.put_nowait(line := b"%s%s\n" % (self._partial, end))
            self._unread_bytes += len(line)
            self._partial.clear()
        if self._unread_bytes > _MAX_WAITING_BYTES:
            self._has_room.clear()
        self._partial += rest[: max(self._max_line_bytes - len(self._partial), 0)]
        if not chunk:
            self._lines.put_nowait(b"")

    def _write_all(self) -> None:
        while True:
            line, written = self._outgoing.get()
            written.set_result(self._write(line))

    def _write(self, line: bytes) -> bool:
        left = memoryview(line)
        while left:
            try:
                left = left[os.write(self._output, left) :]
            except BlockingIOError:
                select.select((), (self._output,), ())
            except OSError:
                self._tell(self._lines.put_nowait, b"")
                return False
        return True

    def _tell(self, callback: Callable[..., None], value: object) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(callback, value)


def _take_standard_streams() -> tuple[int, int]:
    """Private copies of the input and the output. From here on a library prints to stderr, and reads nothing.

    On Windows, loading a library such as numpy's inspects the standard input, and hangs while a thread is reading it.
    """
    private = os.dup(0), os.dup(1)
    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.close(nothing)
    os.dup2(2, 1)
    if sys.platform == "win32":
        import msvcrt

        import win32api

        for descriptor in private:
            msvcrt.setmode(descriptor, os.O_BINARY)
        win32api.SetStdHandle(win32api.STD_INPUT_HANDLE, msvcrt.get_osfhandle(0))
        win32api.SetStdHandle(win32api.STD_OUTPUT_HANDLE, msvcrt.get_osfhandle(1))
    return private
