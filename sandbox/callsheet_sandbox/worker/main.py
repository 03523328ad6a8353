"""Reads the host's frames and acts on them, until its input closes."""

import ctypes
import json
import os
import re
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from callsheet_sandbox.compile.program import candidates
from callsheet_sandbox.compile.unsupported import Unsupported
from callsheet_sandbox.mentions import Parsers
from callsheet_sandbox.wire import SEPARATOR, Kind, allowance_mb
from callsheet_sandbox.worker import confine, services
from callsheet_sandbox.worker.channel import Channel
from callsheet_sandbox.worker.host_system import peak_mb
from callsheet_sandbox.worker.isolate import Handle, Isolate, Refusal, load_engine

if TYPE_CHECKING:
    from callsheet_sandbox.worker.parsers.exchange import Exchange

_GUEST = Path(__file__).parent.parent / "guest"
_HEADROOM_MB = 64  # so that a program usually meets the limit that names itself, before the kernel's
_POSITION = re.compile(r"[^\n]*?:(\d+): (?:Uncaught )?([^\n]*)")
_PULSE_S = 1

Fault = tuple[str, int]  # a syntax error's message and line


class Worker:
    def __init__(self, engine: ctypes.CDLL, guest: bytes) -> None:
        self._engine = engine
        self._guest = guest
        self._library, self._library_with_file_formats = _library_script("."), b""
        self._limits: dict[str, int] = {}
        self._names: dict[str, Any] = {}
        self._protections: dict[str, str | None] = {}
        self._run_is_over = threading.Semaphore(0)
        self._resting_mb = 0.0
        self._resting_data_bytes = 0
        self._parsers: Parsers | None = None  # that it has loaded
        self._new_exchange: Callable[[memoryview], Exchange] | None = None
        self._exchange: Exchange | None = None
        self._channel: Channel
        self._isolate: Isolate

    def load(self, parsers: Parsers, memory_mb: int) -> None:
        """Do all that needs a file. It leaves no thread running, so the process can be forked afterwards."""
        if parsers:
            from callsheet_sandbox.worker.parsers import exchange

            exchange.load(parsers, memory_mb)
            self._new_exchange = exchange.Exchange
        if parsers == self._parsers:
            return
        self._parsers = parsers
        if Parsers.FILE_FORMATS in parsers:
            self._library_with_file_formats = _library_script(".", "file_formats")
        trial = self._new_isolate(memory_mb)
        self._resting_data_bytes = confine.data_bytes()
        trial.close()

    def serve(self) -> NoReturn:
        self._channel = Channel()
        self._limits = json.loads(self._receive()[1])
        self.load(Parsers(self._limits["parsers"]), self._limits["memoryMb"])
        self._confine()
        while True:
            self._prepare()
            kind, body = self._receive()
            if kind == Kind.START:
                self._start(*body.split(SEPARATOR, 2))
                # The engine's thread plays the rounds, and reads nothing while the guest runs. If the host has died,
                # a pulse fails and ends this process.
                while not self._run_is_over.acquire(timeout=_PULSE_S):
                    self._channel.send(Kind.PULSE, b"")
            self._isolate.close()

    def _receive(self) -> tuple[int, bytes]:
        while True:
            kind, body = self._channel.receive()
            if kind != Kind.NAMES:
                return kind, body
            self._names = json.loads(body)

    def _send_report(self, report: bytes | None) -> None:
        try:
            if self._isolate.is_out_of_memory or self._grown_mb() > allowance_mb(self._limits["memoryMb"]):
                report = _failure("memory_exceeded")
            self._channel.send(
                Kind.REPORT, report or _failure("sandbox_crashed", "The sandbox could not make its report.")
            )
        except BaseException as error:
            die_of(error)

    def _await_round(self) -> None:
        """The engine's thread waits for the next round itself, since waking another would cost more than a round."""
        try:
            kind, body = self._receive()
            if kind == Kind.DELIVER:
                self._isolate.send("deliver", body)
                self._isolate.ask_for_report()
            elif kind == Kind.LOAD:
                self._load_saved(*body.decode("utf-8", "surrogatepass").split(SEPARATOR.decode(), 1))
            else:
                self._run_is_over.release()
        except BaseException as error:
            die_of(error)

    def _confine(self) -> None:
        confine.forbid_core_dumps()
        confine.die_with_parent()
        memory = confine.limit_memory(self._resting_data_bytes, allowance_mb(self._limits["memoryMb"]) + _HEADROOM_MB)
        self._protections = {"memory": memory, "landlock": confine.deny_files(), "seccomp": confine.deny_system_calls()}

    def _new_isolate(self, memory_mb: int) -> Isolate:
        return Isolate(
            self._engine,
            self._guest,
            memory_mb,
            on_report=self._send_report,
            on_rest=self._await_round,
            on_question=self._answer,
        )

    def _prepare(self) -> None:
        self._isolate = self._new_isolate(self._limits["memoryMb"])
        self._resting_mb = self._resting_mb or peak_mb()
        self._exchange = self._new_exchange(self._isolate.shared) if self._new_exchange else None
        facts = {"protections": self._protections, "grownMb": self._grown_mb()}
        self._channel.send(Kind.READY, json.dumps(facts).encode())

    def _start(self, head: bytes, inputs: bytes, code: bytes) -> None:
        def on_program(program: Handle) -> None:
            self._isolate.hand_over("start", program)
            self._isolate.ask_for_report()

        def on_fault(fault: Fault) -> None:
            self._send_report(_failure("syntax_error", *fault))
            self._await_round()

        facts = json.loads(head)
        if facts["usesLibrary"]:
            library = self._library_with_file_formats if facts["usesFileFormats"] else self._library
            self._isolate.hand_over("extend", self._isolate.evaluate(library))
        # The engine's thread takes this in while this one compiles.
        self._isolate.send("prepare", json.dumps(facts | self._limits).encode() + SEPARATOR + inputs)
        try:
            texts = self._compile(code.decode("utf-8", "surrogatepass"))
        except Unsupported as error:
            on_fault((str(error), error.line))
        else:
            self._evaluate_first(texts, "program.js", on_program, on_fault)

    def _compile(self, code: str) -> list[str]:
        """Raises Unsupported."""
        return candidates(code, self._parses)

    def _load_saved(self, address: str, code: str) -> None:
        """This is the engine's own thread, which cannot wait to hear whether a malformed text parses."""

        def on_program(program: Handle) -> None:
            self._isolate.send("nameSaved", json.dumps({"address": address}).encode())
            self._isolate.hand_over("keepSaved", program)
            self._await_round()

        def on_fault(fault: Fault) -> None:
            named = {"address": address, "message": fault[0], "line": fault[1]}
            self._isolate.send("nameSaved", json.dumps(named).encode())
            self._await_round()

        try:
            texts = candidates(code, lambda _: True, is_saved=True)
        except Unsupported as error:
            on_fault((str(error), error.line))
        else:
            self._evaluate_first(texts, address, on_program, on_fault)

    def _evaluate_first(
        self, texts: list[str], name: str, on_program: Callable[[Handle], None], on_fault: Callable[[Fault], None]
    ) -> None:
        """Take the first of two texts that the engine accepts. If it accepts neither, the fault is the first's."""

        def attempt(text: str, first_refusal: Refusal | None) -> None:
            def on_evaluated(program: Handle | Refusal) -> None:
                try:
                    if not isinstance(program, Refusal):
                        self._isolate.send("expect", b"%d" % (len(text.encode("utf-16-le")) // 2))
                        on_program(program)
                    elif first_refusal is None:
                        attempt(texts[1], program)
                    else:
                        found = _POSITION.match(first_refusal.text)
                        on_fault((found[2], int(found[1])) if found else (first_refusal.text, 1))
                except BaseException as error:
                    die_of(error)

            self._isolate.evaluate_then(f"({text})\n//# sourceURL={name}".encode(), on_evaluated)

        attempt(texts[0], None)

    def _grown_mb(self) -> float:
        return peak_mb() - self._resting_mb

    def _parses(self, text: str) -> bool:
        refusal = self._isolate.evaluate(f"throw 'parsed';({text})".encode())
        return "SyntaxError" not in refusal.text.partition("\n")[0]

    def _answer(self, question: str) -> str:
        topic, _, text = question.partition(" ")
        if topic in ("log", "dropped"):
            self._channel.send(Kind.LOG if topic == "log" else Kind.DROPPED, text.encode("utf-8", "surrogatepass"))
            return ""
        if topic == "parse":
            return self._exchange.answer(text) if self._exchange else ""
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


def _failure(code: str, message: str = "", line: int | None = None) -> bytes:
    outcome = {"code": code, "thrown": {"message": message[:2000], "line": line}}
    return json.dumps({"started": [], "outcome": outcome}).encode()


def _library_script(*folders: str) -> bytes:
    files = [file for folder in folders for file in sorted((_GUEST / "library" / folder).glob("*.js"))]
    return b'((define, use) => {"use strict";%s\n})' % b"\n".join(file.read_bytes() for file in files)


def guest_script(ending: bytes = b'return use("main")') -> bytes:
    files = sorted(_GUEST.glob("*.js"), key=lambda file: file.name != "loader.js")
    if sys.platform == "win32":
        files.insert(0, _GUEST / "windows" / "utc.js")
    return b'(() => {"use strict";%s\n%s})()' % (b"\n".join(file.read_bytes() for file in files), ending)


def die_of(error: BaseException) -> NoReturn:
    try:
        print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
    finally:
        os._exit(1)  # An ordinary exit would wait for a guest that may never stop.


def new_worker() -> Worker:
    os.environ["TZ"] = "UTC"  # A run may be resumed on another machine, and must see the same dates there.
    if sys.platform != "win32":
        time.tzset()
    return Worker(load_engine(), guest_script())


def main() -> None:
    try:
        new_worker().serve()
    except BaseException as error:
        die_of(error)
