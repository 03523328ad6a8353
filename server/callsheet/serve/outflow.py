"""The sending side of a connection, and what the system knows of whether its bytes have arrived."""

import asyncio
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_SO_NWRITE = 0x1024  # of macOS, which `socket` does not name


class Outflow(asyncio.Transport):
    """The transport that uvicorn is given. It counts what is written, and leaves closing to its owner.

    Writes of one turn of the loop go out together. Otherwise a client that closes as soon as it has read an answer
    could leave the five bytes that end the response unread, and so reset the connection.
    """

    def __init__(self, transport: asyncio.Transport, on_close: Callable[[], None]) -> None:
        super().__init__()
        self._transport, self._on_close = transport, on_close
        self._batch: list[bytes] = []
        self._is_ended = False
        self.written_bytes = 0

    def write(self, data: bytes | bytearray | memoryview) -> None:
        if data and not self.is_closing():
            if not self._batch:
                asyncio.get_running_loop().call_soon(self._flush)
            self._batch.append(bytes(data))
            self.written_bytes += len(data)

    def close(self) -> None:
        """Sends the end of the stream, but goes on listening: only then can a reset be heard."""
        if not self.is_closing():
            self._flush()
            self._is_ended = True
            with suppress(OSError, RuntimeError):
                self._transport.write_eof()
                self._transport.resume_reading()
            self._on_close()

    def is_closing(self) -> bool:
        return self._is_ended or self._transport.is_closing()

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        return self._transport.get_extra_info(name, default)

    def pause_reading(self) -> None:
        self._transport.pause_reading()

    def resume_reading(self) -> None:
        self._transport.resume_reading()

    def get_write_buffer_size(self) -> int:
        """The bytes that would be lost with this process."""
        return sum(map(len, self._batch)) + self._transport.get_write_buffer_size()

    def unacknowledged_bytes(self) -> int:
        """On Windows, which does not tell, only those that the system has not taken yet."""
        held = 0
        with suppress(OSError, ValueError):
            if sys.platform == "linux":
                import fcntl
                import termios

                count = fcntl.ioctl(self.get_extra_info("socket").fileno(), termios.TIOCOUTQ, bytes(4))
                held = max(int.from_bytes(count, sys.byteorder) - self._is_ended, 0)  # The end counts as a byte.
            elif sys.platform == "darwin":
                held = self.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, _SO_NWRITE)
        return self.get_write_buffer_size() + held

    def was_reset(self) -> bool:
        """For a connection that is no longer read, where the event loop would not notice."""
        try:
            return bool(self.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_ERROR))
        except OSError:
            return True

    def _flush(self) -> None:
        batch, self._batch = self._batch, []
        if batch and not self._transport.is_closing():
            self._transport.write(b"".join(batch))
