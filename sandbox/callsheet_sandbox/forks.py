"""The host's side of `worker/forker.py`, which makes a worker in a fraction of the time that a new Python takes."""

import os
import signal
import socket
import sys
from contextlib import ExitStack, suppress
from typing import IO

from callsheet_sandbox.launch import launch_forker
from callsheet_sandbox.mentions import Parsers
from callsheet_sandbox.wire import NUMBER

CAN_FORK = sys.platform == "linux"  # macOS's libraries are not safe to use after a fork, and Windows has none.


class ForkedProcess:
    """It has what the host uses of a `Popen`. Its exit code is known only once it has been told to `kill`."""

    def __init__(self, stdin: IO[bytes], stdout: IO[bytes], stderr: IO[bytes], line: socket.socket) -> None:
        self.stdin, self.stdout, self.stderr = stdin, stdout, stderr
        self.returncode: int | None = None
        self._line, self._numbers = line, list[int]()
        line.setblocking(False)

    @property
    def pid(self) -> int:
        """It is known by the time that the worker has said anything."""
        self.poll()
        return self._numbers[0] if self._numbers else 0

    def kill(self) -> None:
        with suppress(OSError):
            self._line.shutdown(socket.SHUT_WR)

    def poll(self) -> int | None:
        with suppress(BlockingIOError):
            while self.returncode is None:
                if data := self._line.recv(NUMBER.size):
                    self._numbers += NUMBER.unpack(data)
                else:  # With no exit code, the forker has died, and taken its workers with it.
                    self.returncode = self._numbers[1] if len(self._numbers) > 1 else -signal.SIGKILL
                    self._line.close()
        return self.returncode


class Forker:
    def __init__(self) -> None:
        """Raises OSError."""
        self._requests, theirs = socket.socketpair()
        with theirs, ExitStack() as on_failure:
            on_failure.callback(self._requests.close)
            self._process = launch_forker(theirs.fileno())
            on_failure.pop_all()
        self._requests.setblocking(False)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def fork(self, parsers: Parsers) -> ForkedProcess:
        """It does not wait for the worker. Raises OSError."""
        with ExitStack() as theirs, ExitStack() as ours:
            sent, kept = [], []
            for our_end, mode in ((1, "wb"), (0, "rb"), (0, "rb")):
                ends = os.pipe()
                theirs.callback(os.close, ends[1 - our_end])
                sent.append(ends[1 - our_end])
                kept.append(ours.enter_context(os.fdopen(ends[our_end], mode, buffering=0)))
            line, their_line = socket.socketpair()
            ours.enter_context(line)
            socket.send_fds(self._requests, [bytes([parsers])], [*sent, theirs.enter_context(their_line).fileno()])
            ours.pop_all()
        return ForkedProcess(kept[0], kept[1], kept[2], line)

    def close(self) -> None:
        """Any workers that it still has die with it."""
        self._requests.close()
        self._process.kill()
        self._process.wait()
