"""Reads the host's frames and acts on them, until its input closes."""

import json
import os
import re
import sys
import threading
import time
from pathlib import Path
from typing import Any

from callsheet_sandbox.compile.program import candidates
from callsheet_sandbox.compile.source import Unsupported
from callsheet_sandbox.wire import HEADER, SEPARATOR, Kind, allowance_mb, frame
from callsheet_sandbox.worker import confine, services
from callsheet_sandbox.worker.isolate import Isolate, Refusal, load_engine

if sys.platform != "win32":
    import resource

_GUEST = Path(__file__).parent.parent / "guest"
_HEADROOM_MB = 64  # so that a program usually meets the limit that names itself, before the kernel's
_POSITION = re.compile(r"[^\n]*?:(\d+): (?:Uncaught )?([^\n]*)")
_WARM_UP = b"new Date().toLocaleString(); 'a'.localeCompare('b')"


class Worker:
    def __init__(self) -> None:
        self._engine = load_engine()
        self._library = _guest_library()
        self._limits: dict[str, int] = {}
        self._names: dict[str, list[str]] = {}
        self._protections: dict[str, str | None] = {}
        self._sending = threading.Lock()
        self._resting_mb = 0.0
        self._isolate: Isolate

    def handle(self, kind: int, body: bytes) -> None:
        if kind == Kind.DELIVER:
            self._isolate.send("deliver", body)
            self._isolate.ask_for_report()
        elif kind == Kind.START:
            self._start(*body.split(SEPARATOR, 2))
        elif kind == Kind.NAMES:
            self._names = json.loads(body)
        elif kind == Kind.RESET:
            self._isolate.close()
            self._prepare()
        else:
            self._limits = json.loads(body)
            self._confine()
            self._prepare()

    def _confine(self) -> None:
        trial = self._new_isolate()
        trial.evaluate(_WARM_UP)  # Whatever the engine reads from disk, it reads now.
        self._resting_mb = _peak_mb()
        confine.forbid_core_dumps()
        memory = confine.limit_memory(allowance_mb(self._limits["memoryMb"]) + _HEADROOM_MB)
        trial.close()
        self._protections = {"memory": memory, "landlock": confine.deny_files(), "seccomp": confine.deny_system_calls()}

    def _new_isolate(self) -> Isolate:
        memory_mb = self._limits["memoryMb"]
        return Isolate(self._engine, self._library, memory_mb, on_report=self._report, on_question=self._answer)

    def _prepare(self) -> None:
        self._isolate = self._new_isolate()
        facts = {"protections": self._protections, "grownMb": _peak_mb() - self._resting_mb}
        self._send(Kind.READY, json.dumps(facts).encode())

    def _start(self, head: bytes, inputs: bytes, code: bytes) -> None:
        refusals = []
        try:
            for text in candidates(code.decode("utf-8", "surrogatepass"), self._parses):
                program = self._isolate.evaluate(f"({text})\n//# sourceURL=program.js".encode())
                if not isinstance(program, Refusal):
                    break
                refusals.append(program)
            else:
                found = _POSITION.match(refusals[0].text)
                raise Unsupported(found[2], int(found[1])) if found else Unsupported(refusals[0].text, 1)
        except Unsupported as error:
            self._fail("syntax_error", str(error)[:2000], error.line)
            return
        settings = json.loads(head) | self._limits | {"wrapperLength": len(text.encode("utf-16-le")) // 2}
        self._isolate.send("prepare", json.dumps(settings).encode() + SEPARATOR + inputs)
        self._isolate.start(program)
        self._isolate.ask_for_report()

    def _parses(self, text: str) -> bool:
        refusal = self._isolate.evaluate(f"throw 'parsed';({text})".encode())
        return "SyntaxError" not in refusal.text.partition("\n")[0]

    def _report(self, report: bytes | None) -> None:
        if self._isolate.is_out_of_memory or _peak_mb() - self._resting_mb > allowance_mb(self._limits["memoryMb"]):
            self._fail("memory_exceeded")
        elif report is None:
            self._fail("sandbox_crashed", "The sandbox could not say how the program stands.")
        else:
            self._send(Kind.REPORT, report)

    def _fail(self, code: str, message: str = "", line: int | None = None) -> None:
        outcome = {"code": code, "thrown": {"message": message, "line": line}}
        self._send(Kind.REPORT, json.dumps({"started": [], "cleared": [], "listed": [], "outcome": outcome}).encode())

    def _answer(self, question: str) -> str:
        topic, _, text = question.partition(" ")
        if topic in ("log", "dropped"):
            self._send(Kind.LOG if topic == "log" else Kind.DROPPED, text.encode("utf-8", "surrogatepass"))
            return ""
        answer: Any
        try:
            args = json.loads(text)
            if topic == "names":
                answer = services.names(self._names, *args)
            else:
                answer = services.url_parts(*args) if topic == "url" else services.decode(*args)
        except (ValueError, TypeError):
            answer = None
        return json.dumps(answer, ensure_ascii=False)

    def _send(self, kind: Kind, body: bytes) -> None:
        with self._sending:
            sys.stdout.buffer.write(frame(kind, body))
            sys.stdout.buffer.flush()


def _guest_library() -> bytes:
    files = sorted(_GUEST.glob("*.js"), key=lambda file: file.name != "loader.js")
    return b'(() => {"use strict";%s\nreturn use("main")})()' % b"\n".join(file.read_bytes() for file in files)


def _peak_mb() -> float:
    if sys.platform == "win32":
        return 0  # The host watches the memory there.
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> None:
    os.environ["TZ"] = "UTC"  # A run may be resumed on another machine, and must see the same dates there.
    if sys.platform != "win32":
        time.tzset()
    try:
        worker, read = Worker(), sys.stdin.buffer.read
        while len(header := read(HEADER.size)) == HEADER.size:
            length, kind = HEADER.unpack(header)
            worker.handle(kind, read(length))
    except BaseException as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
    finally:
        os._exit(1)  # An ordinary exit would wait for a guest that may never stop.
