"""The host's hold on one worker process. Nothing that the worker sends is trusted or unbounded."""

import asyncio
import json
import re
import signal
from collections.abc import Callable
from contextlib import suppress

from callsheet_sandbox.forks import Forker
from callsheet_sandbox.launch import launch
from callsheet_sandbox.mentions import Parsers
from callsheet_sandbox.seam import PoolLimits
from callsheet_sandbox.wire import HEADER, MALFORMED, Kind, frame

_LARGE_FRAME_BYTES = 65_536
_STDERR_BYTES = 4096
_MAX_READY_BYTES = 4096
_OUT_OF_MEMORY = re.compile(
    r"out of memory|\bOOM\b|invalid (?:size|array|table)|bad_alloc|MemoryError|memory allocation of", re.IGNORECASE
)
_LAST_WORDS_S = 0.2
_RESET_DELAY_S = 0.002  # so that the next isolate does not compete for a core with this run's reply
_DOUBTFUL_RESET_DELAY_S = 1


class _Reader(asyncio.Protocol):
    def __init__(self, on_data: Callable[[bytes], None]) -> None:
        self._on_data = on_data
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def data_received(self, data: bytes) -> None:
        self._on_data(data)

    def connection_lost(self, exc: Exception | None) -> None:
        if not self.closed.done():
            self.closed.set_result(None)


class Worker:
    def __init__(self, limits: PoolLimits, parsers: Parsers, forker: Forker | None = None) -> None:
        """Raises OSError."""
        loop = asyncio.get_running_loop()
        self.parsers = parsers
        self.owner: str | None = None  # whose programs it has run
        self.names_version: int | None = None
        self.protections: dict[str, str | None] = {}
        self.grown_mb = 0.0
        self.idle_since = loop.time()
        self.ready: asyncio.Future[None] = loop.create_future()  # for its next program
        self.on_frame: Callable[[int, bytes], None] | None = None  # may raise ValueError
        self.was_killed = False
        self.limits = limits
        self.is_forked = forker is not None
        self._process = launch() if forker is None else forker.fork(parsers)
        self._input: asyncio.WriteTransport | None = None
        self._received = bytearray()
        self._stderr = b""
        self._resetting: asyncio.TimerHandle | None = None
        self._killed: asyncio.Future[None] = loop.create_future()
        self.ended: asyncio.Future[None] = asyncio.create_task(self._live())

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def ran_out_of_memory(self) -> bool:
        return _OUT_OF_MEMORY.search(self._stderr.decode(errors="replace")) is not None

    @property
    def ending(self) -> str:
        code = self._process.returncode
        if self.was_killed:
            return "stopped answering as it should"
        with suppress(ValueError):
            return f"was ended by {signal.Signals(-(code or 0)).name}"
        if self.owner is None and (lines := self._stderr.decode(errors="replace").strip().splitlines()):
            return f"could not start ({lines[-1][:300]})"  # No program has run there, so the words are our own.
        return f"exited with code {code}"

    def send(self, kind: Kind, body: bytes = b"") -> None:
        if self._input is not None and not self._input.is_closing():
            if len(body) < _LARGE_FRAME_BYTES:
                self._input.write(frame(kind, body))
            else:  # Joining the two would copy it.
                self._input.write(HEADER.pack(len(body), kind))
                self._input.write(body)

    def reset(self, *, may_be_retired: bool) -> None:
        """One that is likely to be retired first does not hasten to make an isolate that nobody will use."""
        loop = asyncio.get_running_loop()
        self.ready, self.idle_since = loop.create_future(), loop.time()
        self._resetting = loop.call_later(_DOUBTFUL_RESET_DELAY_S if may_be_retired else _RESET_DELAY_S, self.hurry)

    def hurry(self) -> None:
        """Have it make its next isolate now, if it has not been told to yet."""
        if self._resetting is not None:
            self._resetting.cancel()
            self._resetting = None
            self.send(Kind.RESET)

    def kill(self) -> None:
        if not self.was_killed and not self.ended.done():
            self.was_killed = True
            self._process.kill()
            self._killed.set_result(None)

    async def _live(self) -> None:
        loop, process = asyncio.get_running_loop(), self._process
        output, errors = _Reader(self._on_output), _Reader(self._on_stderr)
        transports: list[asyncio.BaseTransport] = []
        try:
            self._input, _ = await loop.connect_write_pipe(asyncio.Protocol, process.stdin)
            transports.append((await loop.connect_read_pipe(lambda: output, process.stdout))[0])
            transports.append((await loop.connect_read_pipe(lambda: errors, process.stderr))[0])
            limits = self.limits
            setup = {"memoryMb": limits.memory_mb, "maxValueBytes": limits.max_value_bytes}
            setup |= {"maxLogBytes": limits.max_log_bytes, "parsers": self.parsers}
            self.send(Kind.SETUP, json.dumps(setup).encode())
            await asyncio.wait([output.closed, self._killed], return_when=asyncio.FIRST_COMPLETED)
            await asyncio.wait([output.closed, errors.closed], timeout=_LAST_WORDS_S)
        finally:
            process.kill()
            if self._input is not None and not self._input.is_closing():
                self._input.abort()
            for transport in transports:
                transport.close()
        while process.poll() is None:
            await asyncio.sleep(0.002)

    def _on_output(self, data: bytes) -> None:
        received = self._received
        received += data
        try:
            while len(received) >= HEADER.size:
                length, kind = HEADER.unpack_from(received)
                if length > (self.limits.memory_mb * 2**20 if self.on_frame else _MAX_READY_BYTES):
                    raise ValueError("The frame is too long.")
                if len(received) < (end := HEADER.size + length):
                    return
                body = bytes(memoryview(received)[HEADER.size : end])
                del received[:end]
                if kind != Kind.PULSE:
                    (self.on_frame or self._on_idle_frame)(kind, body)
        except MALFORMED:
            self._received = bytearray()
            self.kill()

    def _on_idle_frame(self, kind: int, body: bytes) -> None:
        if kind != Kind.READY or self.ready.done():
            raise ValueError("An idle worker has nothing else to say.")
        facts = json.loads(body)
        self.grown_mb = float(facts["grownMb"])
        if self.owner is None:
            self.protections = facts["protections"]
        self.ready.set_result(None)

    def _on_stderr(self, data: bytes) -> None:
        self._stderr = (self._stderr + data)[:_STDERR_BYTES]
