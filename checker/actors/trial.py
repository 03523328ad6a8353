"""One job while it runs: the agent's turns, the server's diary, and a transcript of both."""

import asyncio
import json
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from random import Random

from callsheet_connectors import clock
from checker.actors.client import Request
from checker.programs.faults import Fault
from checker.programs.generator import Job
from checker.programs.items import Moment
from checker.programs.ledger import Json, Ledger
from checker.programs.program import Call, Revision

STOPS = ("repeat", "stale", "server_changed", "conflict", "erased")

_EDITS_OF_ITEMS = 3
_STRAGGLER_WAIT_S = 0.7
_LOST_JOB_WAIT_S = 8  # A background job that the agent never heard of may be taken up after a kill.


def details_of(envelope: Json) -> Json:
    return dict(envelope.get("error", {}).get("details", {}))


def stop_in(envelope: Json) -> str | None:
    """The reason, if the envelope is a stop, which only its token gets past."""
    reason = details_of(envelope).get("reason")
    return str(reason) if reason in STOPS else None


@dataclass(slots=True)
class Turn:
    """One request to run the program, and the waits that follow it if the run is a job."""

    arguments: Json
    request: Request  # the one that the agent is waiting on
    envelope: Json | None = None  # None if it never arrived
    effects_by_then: int = 0  # how many writes had happened when the turn ended
    interim_answers: list[Json] = field(default_factory=list)  # those that a job gave before its envelope
    cancel_job: Callable[[], Awaitable[None]] | None = None  # It is set once the agent knows the job's id.
    ended: Moment | None = None
    prompts: int = 0  # how many the client showed
    lost_jobs_envelope: Json | None = None  # if the turn's own envelope pointed to a job that was still going

    @property
    def is_planning(self) -> bool:
        return "plan" in self.arguments

    @property
    def plan(self) -> Json | None:
        """The one that the agent was shown."""
        return (self.lost_jobs_envelope or self.envelope or {}).get("plan")


@dataclass(frozen=True, slots=True)
class Decision:
    calls: list[Json]  # as they were shown, each with `id`, `tool` and `args`
    refused: frozenset[int]  # the ids of those that were struck or denied
    is_strike: bool = False  # The others were approved, so the job must go on without the refused ones.
    chain: str | None = None  # A prompt does not show it.
    held: frozenset[int] = frozenset()  # the ids of those that were shown as approved before, and not decided again
    left: tuple[Json, ...] = ()  # the approved calls that were shown as no longer in the plan
    turn: int = 0  # the agent's, in which it was made
    denies_unlisted: bool = False  # It declines a prompt that leaves out the calls that were approved before.

    def labels(self, *, refused: bool) -> list[str]:
        return [call["args"]["id"] for call in self.calls if (call["id"] in self.refused) == refused]


@dataclass(slots=True)
class Arrival:
    """A write that reached the server."""

    tool: str
    args: Json
    turn: int
    decisions_by_then: int
    moment: Moment
    had_effect: bool = False
    is_slow: bool = False  # The server is taking its time over it at this moment.
    overtook: bool = False  # It came while the server was taking its time over another write of its turn.


@dataclass(slots=True)
class Trial:
    job: Job
    ledger: Ledger = field(default_factory=Ledger)
    undo: "Trial | None" = None  # Once the agent has begun one, all that happens is noted there.
    has_stopped_early: bool = False  # The agent chose to undo a chain that had failed, or the store went back.
    edits_left: int = _EDITS_OF_ITEMS
    turns: list[Turn] = field(default_factory=list)
    gave_up: str | None = None  # why the agent stopped short of success
    ended_by_refusal: bool = False  # The agent stopped because the person had refused a write.
    decisions: list[Decision] = field(default_factory=list)
    wrong_strikes: list[str] = field(default_factory=list)  # where the gateway struck other calls than it should have
    settled_as_failed: set[str] = field(default_factory=set)  # labels
    arrivals: list[Arrival] = field(default_factory=list)
    hours_passed: float = 0  # between turns
    writes_after_a_cancel: int = 0  # that were recorded once the store had their run's cancel
    turn_when_store_went_back: int | None = None
    # The writes that the server is holding and will still make, and whether the agent's check may overtake each.
    held_writes: dict[asyncio.Event, bool] = field(default_factory=dict)
    _notes: list[tuple[float, str, object]] = field(default_factory=list)
    _chances: int = 0
    _struck: set[int] = field(default_factory=set)
    _arrivals: Counter[Call] = field(default_factory=Counter)
    _began_at: float = field(default_factory=clock.monotonic)

    def __post_init__(self) -> None:
        self.ledger.items.quirk = self.job.quirk

    @property
    def current(self) -> "Trial":
        return self.undo or self

    def maybe_edit_an_item(self, chance: float) -> None:
        """A person does this at any moment, whatever is under way."""
        items = self.ledger.items
        keys = [key for key, item in items.by_key.items() if not item.is_deleted]
        if not (keys and self.job.person_edits and self.edits_left):
            return
        self._chances += 1
        if (random := Random(f"edits {self.job.seed} {items.author} {self._chances}")).random() < chance:
            self.edits_left -= 1
            items.edit(key := random.choice(keys), name := random.choice(["text", "owner"]))
            self.note(f"  a person edits the {name} of {key}:", items.by_key[key].value(name))

    @property
    def refused_labels(self) -> set[str]:
        return {label for each in self.decisions for label in each.labels(refused=True)}

    @property
    def has_denial(self) -> bool:
        return any(each.refused and not each.is_strike for each in self.decisions)

    @property
    def lacks_a_result(self) -> bool:
        """Whether the person has struck a write without whose result the program cannot go on."""
        needed = {label for step in self.job.program.steps if step.needs_result for label in step.uses_result.values()}
        return not needed.isdisjoint(self.refused_labels)

    @property
    def straggler_wait_s(self) -> float:
        """A job is judged this long after its last turn, so that a write which straggles in counts against it."""
        may_have_lost_a_job = self.job.in_background and any(turn.envelope is None for turn in self.turns)
        return _LOST_JOB_WAIT_S if may_have_lost_a_job else _STRAGGLER_WAIT_S

    def note_store_went_back(self) -> None:
        self.turn_when_store_went_back = len(self.turns) - 1
        self.note("  the store has gone back to its snapshot")

    def note(self, event: str, facts: object = None) -> None:
        """Few transcripts are ever shown, so the facts are written out only then, and must not change meanwhile."""
        self._notes.append((clock.monotonic() - self._began_at, event, facts))

    def transcript(self) -> str:
        lines = [
            f"Faults: {'; '.join(map(str, self.job.faults)) or 'none'}. Quirk: {self.job.quirk}",
            self.job.program.text(Revision()),
        ]
        for at, event, facts in (*self._notes, *(self.undo._notes if self.undo else ())):
            lines.append(f"{at:8.4f} {event}" + ("" if facts is None else " " + json.dumps(facts)))
        return "\n".join(lines) + "\n"

    def take_fault(self, call: Call) -> Fault | None:
        """The fault that strikes this arrival of the call, if any. Each strikes once."""
        self._arrivals[call] += 1
        for number, fault in enumerate(self.job.faults):
            if fault.call == call and number not in self._struck and self._arrivals[call] > fault.spared_calls:
                self._struck.add(number)
                return fault
        return None
