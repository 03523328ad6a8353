"""What the run log says of a run, of each of its calls, and of what people decided.

A run's document has `summary`, and its calls in groups as `calls:0`, `calls:1` and so on. Others add to it: `successor`
is the run that resumed it, `settled:ID` is a person's word on a write, `decision:TIME` is one on its calls, and
`act:TIME` is anything else that a person did about it. It also has the tags of `log_tags.py`.
"""

from typing import Literal

from msgspec import Struct, field

from callsheet.core.problems import Problem
from callsheet.core.values import Value
from callsheet.rules.entry import WriteStatus
from callsheet.rules.settling import Settlement

State = Literal["running", "ok", "failed", "waiting", "planned", "paused", "crashed"]

Verdict = Literal["approved", "denied"]

UNNAMED = "(unknown tool)"  # A name that resolves to nothing is the program's text, so it is not logged.


class Row(Struct):
    """One host call. Times are milliseconds since the run began."""

    name: str
    began_ms: float
    args_bytes: int
    sent_ms: float | None = None  # when it left the queue
    ended_ms: float | None = None
    result_bytes: int = 0
    code: str | None = None
    write: WriteStatus | None = None
    replayed: bool = False
    entry: int | None = None  # its number in the record
    write_id: int | None = None
    asked_ms: float | None = None  # when it began to wait for a person
    decided_ms: float | None = None
    is_planned: bool = field(default=False, name="planned")  # it was listed in a plan, and not sent
    denied_by: Literal["policy", "person"] | None = None
    is_skipped: bool = field(default=False, name="skipped")  # A person struck it, or a call that it follows from.


class Decided(Struct, frozen=True):
    verdict: Verdict
    by: str  # who, and where: on the command line, on the page, or in the client's prompt
    at: float  # seconds since the epoch
    calls: dict[str, int]  # how many calls of each tool the verdict is for
    struck: tuple[int, ...] = ()  # the ids of the calls that were denied although the rest were approved
    rest: bool = False  # it also approves these tools for the rest of the work


class Act(Struct, frozen=True):
    what: Literal["overrode", "resumed", "dismissed", "began"]  # The last is on the run that a person set off.
    by: str
    at: float
    token: str = ""


class Stop(Value, frozen=True):
    """A stop that ended a run. Its values are data, so they are not here but with the run's error."""

    reason: str
    token: str
    message: str = ""  # only if it holds nothing but names
    resume: str | None = None  # the run that was to be resumed, if the stop came before its record was taken over
    undo: str | None = None  # or the one that was to be undone
    repeats: tuple[str, ...] = ()  # the runs that it would have repeated, the latest first
    write_digest: str = ""  # if it would have repeated just one write of theirs
    request_digest: str = ""  # of its code and inputs, if it would have repeated anything


def stop_in(problem: Problem | None) -> Stop | None:
    """A server's error has details too, but never one of these codes."""
    if problem is None or problem.code not in ("resume_failed", "conflict", "unexpected_change"):
        return None
    if (token := problem.details.get("override")) is None:
        return None
    reason = problem.details["reason"]
    return Stop(reason, token, problem.message if reason in ("repeat", "server_changed", "record_incomplete") else "")


class Summary(Struct):
    run: str
    caller: str
    process: str
    began_at: float  # seconds since the epoch
    read_only: bool
    code_bytes: int
    state: State = "running"
    duration_ms: float = 0
    code: str | None = None
    resumed: str | None = None  # the run whose record this one took over
    calls: int = 0
    writes: dict[str, int] = field(default_factory=dict)
    tool_bytes: int = 0
    agent_bytes: int = 0
    is_job: bool = field(default=False, name="job")
    settled: list[Settlement] = field(default_factory=list)
    overrides: list[str] = field(default_factory=list)  # the tokens that its request gave
    client: str | None = None
    tools: list[str] = field(default_factory=list)  # in the order of their first calls
    follows_prompt: bool = False  # it goes on after a client's prompt, and counts the writes of `resumed` as its own
    open_calls: int = 0
    writes_in_flight: int = 0  # `writes` counts these as unknown, which is what a crash would leave them as
    programs: list[str] = field(default_factory=list)  # the saved programs that it called or saved
    stop: Stop | None = None
    unmade: int | None = None  # its chain's writes that failed, and that no later try made; None until it has ended
    unmade_to_resend: int = 0  # those of them that a resume tries again without being told to
    may_repeat_all: bool = False  # All its writes that may have happened are under `policy.repeat`.
    is_tagged: bool = False

    @property
    def failed_writes(self) -> int:
        return self.writes.get("failed", 0) if self.unmade is None else self.unmade

    @property
    def has_leftovers(self) -> bool:
        return bool(self.failed_writes or self.writes.get("unknown") or self.writes.get("conflict"))
