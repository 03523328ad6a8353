"""A process that loads the engine once, and forks a worker for each request. Linux only.

It never sees a program, so each worker begins as clean as one that was started afresh, and then confines itself.

A request is one byte, which names the parsers, with four descriptors: the worker's three pipes, and a line to the host.
The worker sends its id on that line. When the host shuts the line, the worker is killed, and its exit code is sent.
Until then it is not reaped, so a kill can never reach another process that has been given its id.
"""

import gc
import os
import selectors
import signal
import socket
from contextlib import suppress
from typing import NoReturn

from callsheet_sandbox.mentions import Parsers
from callsheet_sandbox.wire import NUMBER
from callsheet_sandbox.worker import confine
from callsheet_sandbox.worker.main import Worker, die_of, new_worker

_DESCRIPTORS = 4
_REAP_EVERY_S = 0.002
_TRIAL_MEMORY_MB = 256  # Each worker is told its own limit.


class _Forker:
    def __init__(self, worker: Worker) -> None:
        self._worker, self._pid = worker, os.getpid()
        self._requests = socket.socket(fileno=0)
        self._selector = selectors.PollSelector()  # It has no descriptor for a worker to inherit.
        self._selector.register(self._requests, selectors.EVENT_READ)
        self._lines: dict[int, socket.socket] = {}  # by the worker's id
        self._killed: set[int] = set()

    def serve(self) -> None:
        """Until the host has gone. The workers die with this process."""
        while True:
            for key, _ in self._selector.select(_REAP_EVERY_S if self._killed else None):
                if key.data is not None:
                    self._kill(key.data)
                elif not self._take_request():
                    return
            self._reap()

    def _take_request(self) -> bool:
        request, descriptors, _, _ = socket.recv_fds(self._requests, 1, _DESCRIPTORS)
        if len(descriptors) == _DESCRIPTORS:
            self._worker.load(Parsers(request[0]), _TRIAL_MEMORY_MB)
            gc.freeze()  # A collection in a worker would copy every page that holds an object.
            with suppress(OSError):  # The host sees the pipes close, and starts a worker by itself.
                if (pid := os.fork()) == 0:
                    self._become_worker(descriptors)
                self._lines[pid] = socket.socket(fileno=descriptors.pop())
                self._selector.register(self._lines[pid], selectors.EVENT_READ, pid)
        for descriptor in descriptors:
            os.close(descriptor)
        return bool(request)

    def _become_worker(self, descriptors: list[int]) -> NoReturn:
        try:
            *pipes, line = descriptors
            for number, pipe in enumerate(pipes):
                os.dup2(pipe, number)
            os.write(line, NUMBER.pack(os.getpid()))
            for descriptor in (*descriptors, *(each.detach() for each in self._lines.values())):
                os.close(descriptor)
            confine.die_with_parent()
            if os.getppid() != self._pid:
                raise EOFError("The process that forks workers has gone.")
            self._worker.serve()
        except BaseException as error:
            die_of(error)

    def _kill(self, pid: int) -> None:
        self._selector.unregister(self._lines[pid])
        self._killed.add(pid)
        os.kill(pid, signal.SIGKILL)

    def _reap(self) -> None:
        for pid in list(self._killed):
            reaped, status = os.waitpid(pid, os.WNOHANG)
            if reaped:
                self._killed.remove(pid)
                with self._lines.pop(pid) as line, suppress(OSError):
                    line.send(NUMBER.pack(os.waitstatus_to_exitcode(status)))


def main() -> None:
    _Forker(new_worker()).serve()
    os._exit(0)
