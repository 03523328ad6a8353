"""The real worker and the real guest, in V8 inside this process. A round blocks, and so is outside the schedule."""

import ctypes
import json
from functools import cache
from pathlib import Path
from queue import SimpleQueue

from callsheet_sandbox.seam import PoolLimits
from callsheet_sandbox.wire import SEPARATOR, Kind
from callsheet_sandbox.worker.channel import Channel
from callsheet_sandbox.worker.isolate import load_engine
from callsheet_sandbox.worker.main import Worker, guest_script

Frame = tuple[int, bytes]

_ROUND_WAIT_S = 60
_MEMORY_MB = 4_096  # The worker measures the whole process, which here holds much else.
_PROGRAMS_IN_AN_ISOLATE = 1_000  # The worker frees some values only with their isolate.
_MAX_COMPILED = 100


@cache
def _engine() -> ctypes.CDLL:
    return load_engine()


class _Queues(Channel):
    def __init__(self) -> None:
        self.to_worker: SimpleQueue[Frame] = SimpleQueue()
        self.to_host: SimpleQueue[Frame] = SimpleQueue()

    def receive(self) -> Frame:
        return self.to_worker.get()

    def send(self, kind: Kind, body: bytes) -> None:
        self.to_host.put((kind, body))


class Guest(Worker):
    """A worker with no process of its own, and no confinement. It cannot run a program that uses the library."""

    def __init__(self, script: bytes, compiled: dict[str, list[str]]) -> None:
        super().__init__(_engine(), script)
        self._channel = self._queues = _Queues()
        self.programs = 0
        self._compiled = compiled
        self._limits = {"memoryMb": _MEMORY_MB}
        self._isolate = self._new_isolate(_MEMORY_MB)

    def play(self, kind: Kind, body: bytes, limits: PoolLimits) -> list[Frame]:
        """Gives the frames that the worker sends in return."""
        if kind == Kind.START:
            self._end_program()
            self.programs += 1
            self._limits |= {"maxValueBytes": limits.max_value_bytes, "maxLogBytes": limits.max_log_bytes}
            self._start(*body.split(SEPARATOR, 2))
        elif kind == Kind.NAMES:
            self._names = json.loads(body)
        else:
            self._queues.to_worker.put((kind, body))
        frames: list[Frame] = []
        while kind in (Kind.START, Kind.DELIVER) and not (frames and frames[-1][0] == Kind.REPORT):
            frames.append(self._queues.to_host.get(timeout=_ROUND_WAIT_S))
        return frames

    def close(self) -> None:
        self._end_program()
        self._isolate.close()

    def _end_program(self) -> None:
        if self.programs:
            self._queues.to_worker.put((Kind.RESET, b""))
            self._run_is_over.acquire()

    def _compile(self, code: str) -> list[str]:
        if code not in self._compiled:
            if len(self._compiled) == _MAX_COMPILED:
                self._compiled.clear()
            self._compiled[code] = super()._compile(code)
        return self._compiled[code]


class Guests:
    """Lends guests out. Without `reuses_isolates`, each program gets a new isolate, as it does in a real worker."""

    def __init__(self, *, reuses_isolates: bool) -> None:
        reuse = Path(__file__).with_name("reuse.js")
        self._script = guest_script(reuse.read_bytes()) if reuses_isolates else guest_script()
        self._max_programs = _PROGRAMS_IN_AN_ISOLATE if reuses_isolates else 1
        self._compiled: dict[str, list[str]] = {}
        self._free: list[Guest] = []

    def take(self) -> Guest:
        return self._free.pop() if self._free else Guest(self._script, self._compiled)

    def give_back(self, guest: Guest) -> None:
        if guest.programs < self._max_programs:
            self._free.append(guest)
        else:
            guest.close()

    def close(self) -> None:
        while self._free:
            self._free.pop().close()
