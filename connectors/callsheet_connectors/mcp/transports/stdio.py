"""The stdio transport: one JSON message a line, to and from a process that Callsheet owns."""

import asyncio
import logging
import re
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from callsheet_connectors.faults import Fault
from callsheet_connectors.mcp.transports import process
from callsheet_connectors.mcp.transports.base import DuplexTransport, Headers
from callsheet_connectors.mcp.transports.jsonrpc import Gatherer
from callsheet_connectors.outcomes import Attempt
from callsheet_connectors.spec import Command

logger = logging.getLogger(__name__)

_STDERR_TAIL_BYTES = 16_384
_MAX_UNREAD_BYTES = 64 * 2**20
_DRAIN_GRACE_S = 0.25
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f]")


class _Pipe(asyncio.Protocol):
    def __init__(self, on_data: Callable[[bytes], None] | None = None) -> None:
        self._on_data = on_data
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def data_received(self, data: bytes) -> None:
        try:
            if self._on_data:
                self._on_data(data)
        except Exception as error:  # A server that nobody can hear must not be left running.
            logger.error("Reading a server's output failed with an unexpected %s.", type(error).__name__)
            self.connection_lost(None)

    def connection_lost(self, exc: Exception | None) -> None:
        if not self.closed.done():
            self.closed.set_result(None)


class StdioTransport(DuplexTransport):
    kind = "stdio"

    def __init__(self, name: str, command: Command, max_message_bytes: int) -> None:
        super().__init__()
        self._name, self._command = name, command
        self._process: process.Process | None = None
        self._stdin: asyncio.WriteTransport | None = None
        self._outputs: list[asyncio.ReadTransport] = []
        self._line = Gatherer(max_message_bytes)
        self._stderr = b""

    async def open(self) -> None:
        loop = asyncio.get_running_loop()
        child = self._process = process.start(self._name, self._command)
        exited = _exit_of(child)
        stdin, stdout, stderr = _Pipe(), _Pipe(self._on_stdout), _Pipe(self._on_stderr)
        self._stdin, _ = await loop.connect_write_pipe(lambda: stdin, child.stdin)
        self._outputs.append((await loop.connect_read_pipe(lambda: stdout, child.stdout))[0])
        self._outputs.append((await loop.connect_read_pipe(lambda: stderr, child.stderr))[0])
        self.spawn(self._watch(child, exited, stdin, stdout, stderr))

    def stderr_tail(self) -> str:
        # The cut may have split a secret, which redaction would then miss.
        whole = self._stderr if len(self._stderr) < _STDERR_TAIL_BYTES else self._stderr[_STDERR_TAIL_BYTES // 4 :]
        return _TERMINAL_CODES.sub("", whole.decode("utf-8", "replace"))

    async def _send(self, body: bytes, headers: Headers, attempt: Attempt) -> None:
        assert self._process and self._stdin
        if self._process.returncode is not None or self._stdin.is_closing():
            await asyncio.wait([self.ended])
            raise replace(self.ended.result(), stale=True)
        if self._stdin.get_write_buffer_size() > _MAX_UNREAD_BYTES:
            raise Fault("unreached", "is not reading its input")
        attempt.sent = True
        self._stdin.write(body + b"\n")

    async def _release(self) -> None:
        if self._stdin and not self._stdin.is_closing():
            self._stdin.abort()
        try:
            if self._process:
                await process.stop(self._process)
        finally:
            for output in self._outputs:
                output.close()

    async def _watch(
        self, child: process.Process, exited: asyncio.Future[None], stdin: _Pipe, stdout: _Pipe, stderr: _Pipe
    ) -> None:
        # The end of output cannot stand for the exit: a descendant may hold the pipes open.
        await asyncio.wait([exited, stdin.closed, stdout.closed], return_when=asyncio.FIRST_COMPLETED)
        await asyncio.wait([exited, stdout.closed, stderr.closed], timeout=_DRAIN_GRACE_S)
        self._on_stdout(b"\n")
        self._end(Fault("lost", _ending(child.returncode), stderr=self.stderr_tail(), exit_code=child.returncode))

    def _on_stdout(self, data: bytes) -> None:
        start = 0
        while (end := data.find(b"\n", start)) >= 0:
            self._line.add(data[start:end])
            self._receive(self._line.take_messages(may_follow_noise=True))
            start = end + 1
        self._line.add(data[start:])

    def _on_stderr(self, data: bytes) -> None:
        self._stderr = (self._stderr + data)[-_STDERR_TAIL_BYTES:]


def _exit_of(child: process.Process) -> asyncio.Future[None]:
    """A thread waits, because that is the one way that works on every system and every event loop."""
    loop = asyncio.get_running_loop()
    exited: asyncio.Future[None] = loop.create_future()

    def wait() -> None:
        child.wait()
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(exited.set_result, None)

    threading.Thread(target=wait, name=f"exit of {child.pid}", daemon=True).start()
    return exited


def _ending(exit_code: int | None) -> str:
    if exit_code is None:
        return "closed its input or output"
    with suppress(ValueError):
        return f"was ended by {signal.Signals(-exit_code).name}"
    return f"exited with code {exit_code}"
