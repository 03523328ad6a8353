"""The soak's kinds of run, each with the answer that it must get and the writes that it must have made.

Every program is given its run's number as `inputs.n`, and puts it in each write. One that succeeds returns 20 more.
"""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from benchmarks.soak_clients import SlowReader, new_drifter
from tests.kit.clients import WebClient
from tests.kit.jobs import end_of

Envelope = dict[str, Any]
Write = tuple[str, int]  # a server, and the `step` in the arguments

_CANCEL_AFTER_S = 0.5
_MAX_CRASHES = 5
_STEADY, _STEADY_AGAIN, _FLAKY, _REST = ("steady", 0), ("steady", 1), ("flaky", 0), ("rest", 0)
_FOLDER = ("folder", 0)


class WrongAnswer(Exception):
    pass


class Run:
    """One numbered piece of work. A plan with its application is one, as is a run with its resumes."""

    def __init__(self, client: WebClient, number: int, kind: "Kind", kill_a_worker: Callable[[], None]) -> None:
        self.crashes = 0
        self._client, self._number, self._kind, self._kill_a_worker = client, number, kind, kill_a_worker
        self._program = {"code": kind.code, "inputs": {"n": number}}

    def ending(self) -> str:
        """Raises WrongAnswer, or whatever the client raises for a malformed one."""
        envelope = self._kind.play(self)
        if envelope is None:
            return "cancelled"
        if not envelope["ok"]:
            ending = str(envelope["error"]["code"])
            _require(ending in self._kind.endings, envelope)
            _require(ending != "outcome_unknown" or envelope["writes"] == {"unknown": 1}, envelope)
            return ending
        _require("ok" in self._kind.endings and envelope["value"] == 20 + self._number, envelope)
        counted = envelope.get("writes", {})
        _require(counted.keys() <= {"applied", "replayed"}, envelope)
        _require(sum(counted.values()) == len(self._kind.endings["ok"].made), envelope)
        return "ok"

    def plainly(self) -> Envelope:
        return self._execute(**self._program)

    def as_a_job(self) -> Envelope:
        return self._execute(**self._program, background=True)

    def planned_then_applied(self) -> Envelope:
        planned = self._execute(**self._program, plan=True, tool="execute_read_code")
        _require(planned["ok"] and "writes" not in planned, planned)
        _require(planned["plan"]["writes"] == {"steady.write": 2} and "partial" not in planned["plan"], planned)
        return self._execute(resume=planned["run"])

    def resumed_after_an_unknown_write(self) -> Envelope:
        first = self.plainly()
        if first["ok"] and self.crashes:  # The resume that followed the crash has sent the write again.
            return first
        _require(not first["ok"] and first["error"]["code"] == "outcome_unknown", first)
        return self._execute(resume=first["run"])

    def with_little_time(self) -> Envelope:
        return self._execute(**self._program, timeout_ms=150)

    def beside_a_kill(self) -> Envelope:
        self._kill_a_worker()
        return self.plainly()

    def in_a_session_that_is_abandoned(self) -> Envelope:
        self._client = new_drifter(self._client.port)
        return self.plainly()

    def hung_up_on(self) -> None:
        """The client never reads its answer, and leaves its session behind."""
        client = new_drifter(self._client.port)
        request = client.start(self._kind.code, inputs=self._program["inputs"])
        time.sleep(_CANCEL_AFTER_S)
        client.hang_up(request)

    def read_slowly(self) -> Envelope:
        self._client = SlowReader(self._client)
        return self.plainly()

    def beside_a_colleague(self) -> Envelope:
        envelope = self.plainly()
        _require(not envelope["ok"] or self.crashes, envelope)  # After a crash, the program reads the edit itself.
        return envelope

    def cancelled(self) -> Envelope | None:
        """The protocol gives a cancelled request no result, unless the result came first."""
        request = self._client.start(self._kind.code, inputs=self._program["inputs"])
        time.sleep(_CANCEL_AFTER_S)
        self._client.notify("notifications/cancelled", requestId=request)
        try:
            reply = self._client.reply_to(request)
        except EOFError:
            return None
        if "result" in reply:
            _require("sandbox_crashed" in reply["result"]["content"][0]["text"], reply)
            self.crashes += 1
        return None

    def _execute(self, tool: str = "execute_code", **arguments: object) -> Envelope:
        """A run that loses its worker is resumed, as an agent would, or sent again if it left nothing to resume."""
        while True:
            request = self._client.ask("tools/call", {"name": tool, "arguments": arguments})
            envelope: Envelope = end_of(self._client, self._client.envelope_of(request))
            if envelope["ok"] or envelope["error"]["code"] != "sandbox_crashed":
                return envelope
            self.crashes += 1
            _require(self.crashes <= _MAX_CRASHES, envelope)
            if "run" in envelope:
                arguments = {"resume": envelope["run"]}


def _require(holds: object, answer: Envelope) -> None:
    if not holds:
        raise WrongAnswer(str(answer)[:600])


@dataclass(frozen=True, slots=True)
class Writes:
    made: tuple[Write, ...] = ()
    perhaps_made: tuple[Write, ...] = ()


@dataclass(frozen=True, slots=True)
class Kind:
    name: str
    code: str
    endings: dict[str, Writes]
    play: Callable[[Run], Envelope | None] = Run.plainly


def _succeeds(*made: Write) -> dict[str, Writes]:
    return {"ok": Writes(made)}


_ROWS = "const rows = await tools.steady.read({rows: 20});"
_WRITE = Kind(
    "write",
    """const [rows, {n}] = await Promise.all([tools.steady.read({rows: 20}), tools.steady.read(inputs)]);
    return (await tools.steady.write({n})).n + rows.length""",
    _succeeds(_STEADY),
)
_READ = Kind("read", f"{_ROWS} return rows.length + inputs.n", _succeeds())
_JOB = Kind(  # It outlasts `limits.waitMs`, so its result has to be fetched.
    "job",
    f"""{_ROWS} const first = await tools.steady.write(inputs);
    await sleep(120);
    return (await tools.steady.write({{n: first.n, step: 1}})).n + rows.length""",
    _succeeds(_STEADY, _STEADY_AGAIN),
    Run.as_a_job,
)
_PLAN = Kind(
    "plan",
    f"""{_ROWS} const first = await tools.steady.write(inputs);
    await tools.steady.write({{n: first.n, step: 1}});
    return rows.length + inputs.n""",
    _succeeds(_STEADY, _STEADY_AGAIN),
    Run.planned_then_applied,
)
_PAGES = Kind(
    "REST",
    """const items = [];
    for await (const page of tools.rest.list.pages(inputs)) items.push(...page);
    return (await tools.rest.create({body: {n: items[0]}})).n + items[1]""",
    _succeeds(_REST),
)
_RELOADED = Kind(
    "reloaded connectors",
    """const [rows, {n}] = await Promise.all([tools.changing.read({rows: 20}), tools.own.read(inputs)]);
    return (await tools.own.write({n})).n + rows.length""",
    _succeeds(_STEADY),
)
_CHANGE = """await tools.rest.thing({id});
    await sleep(1); // With no wait at all, the program's own read would stand for the check.
    await tools.rest.change({id, body: {n: inputs.n, size: 20}});
    return inputs.n + 20"""
_CHECKED = Kind("checked write", f"const id = `own${{inputs.n}}`; {_CHANGE}", _succeeds(_REST))
_FILE = Kind(
    "file",
    """const path = `${inputs.n}.json`, content = await tools.steady.read.file({...inputs, pad: 'x'.repeat(5e4)});
    await tools.folder.write({path, content});
    return JSON.parse(await files.text(await tools.folder.read.file({path}))).n + 20""",
    _succeeds(_FOLDER),
)
_ABANDONED = Kind("abandoned session", _WRITE.code, _WRITE.endings, Run.in_a_session_that_is_abandoned)
_LARGE_ANSWER = f"emit({{type: 'image', mimeType: 'image/png', data: 'A'.repeat(8e5)}}); {_WRITE.code}"
# One fault on the flaky server can strike another's call.
_STRUCK = {"outcome_unknown": Writes(perhaps_made=(_FLAKY,)), "unavailable": Writes()}

# Of fifty runs. A job or a plan costs as much as two or three of the others.
HEALTHY = [
    *[_READ] * 23,
    *[_WRITE] * 14,
    *[_PAGES] * 4,
    *[_CHECKED] * 3,
    *[_RELOADED] * 2,
    _FILE,
    _ABANDONED,
    _JOB,
    _PLAN,
]
random.Random(0).shuffle(HEALTHY)

FAULTS = (
    Kind("runaway", "for (;;);", {"deadline_exceeded": Writes()}, Run.with_little_time),
    Kind("killed worker", "await sleep(300); return 20 + inputs.n", _succeeds(), Run.beside_a_kill),
    Kind("killed server", "await tools.flaky.write({...inputs, exit: 1})", _STRUCK),
    Kind("hanging server", "await tools.flaky.write({...inputs, hold: 1})", _STRUCK),
    Kind(
        "429",
        "await retry(() => tools.steady.write({...inputs, status: 429, headers: {'retry-after': '0'}}))",
        {"rate_limited": Writes()},
    ),
    Kind(
        "cancel",
        "await tools.steady.write(inputs); await sleep(20000)",
        {"cancelled": Writes(perhaps_made=(_STEADY,))},
        Run.cancelled,
    ),
    Kind(
        "lost REST answer",
        "return (await tools.rest.create({body: {...inputs, drop: true}})).n + 20",
        _succeeds(_REST),
        Run.resumed_after_an_unknown_write,
    ),
    Kind("slow reader", _LARGE_ANSWER, _WRITE.endings, Run.read_slowly),
    Kind("unread answer", _LARGE_ANSWER, {"cancelled": Writes(perhaps_made=(_STEADY,))}, Run.hung_up_on),
    Kind(
        "colleague's edit",
        f"const id = `edited${{inputs.n}}`; {_CHANGE}",
        {"conflict": Writes()} | _succeeds(_REST),
        Run.beside_a_colleague,
    ),
)


def kind_of(number: int, fault_every: int) -> Kind:
    faults_so_far, since_the_last = divmod(number, fault_every)
    if since_the_last == 0:
        return FAULTS[faults_so_far % len(FAULTS)]
    return HEALTHY[(number - faults_so_far) % len(HEALTHY)]
