"""One job while it runs: the agent's turns, the server's diary, and a transcript of both."""

import asyncio
import json
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from checker.clients import Request
from checker.faults import Fault
from checker.generator import Job
from checker.ledger import Json, Ledger
from checker.program import Call


@dataclass(slots=True)
class Turn:
    """One request to run the program, and the waits that follow it if the run is a job."""

    arguments: Json
    request: Request  # the one that the agent is waiting on
    envelope: Json | None = None  # None if it never arrived
    effects_by_then: int = 0  # how many writes had happened when the turn ended
    interim_answers: list[Json] = field(default_factory=list)  # those that a job gave before its envelope
    cancel_job: Callable[[], Awaitable[None]] | None = None  # It is set once the agent knows the job's id.

    @property
    def is_planning(self) -> bool:
        return "plan" in self.arguments


@dataclass(frozen=True, slots=True)
class Decision:
    calls: list[Json]  # as they were shown, each with `id`, `tool` and `args`
    refused: frozenset[int]  # the ids of those that were struck or denied
    was_told_of_old_reads: bool = False


@dataclass(slots=True)
class Arrival:
    """A write that reached the server."""

    tool: str
    args: Json
    turn: int
    decisions_by_then: int
    had_effect: bool = False


@dataclass(slots=True)
class Trial:
    job: Job
    ledger: Ledger = field(default_factory=Ledger)
    turns: list[Turn] = field(default_factory=list)
    gave_up: str | None = None  # why the agent stopped short of success
    ended_by_refusal: bool = False  # The agent stopped because the person had refused a write.
    decisions: list[Decision] = field(default_factory=list)
    arrivals: list[Arrival] = field(default_factory=list)
    transcript: list[str] = field(default_factory=list)
    # The writes that the server is holding and will still make, and whether the agent's check may overtake each.
    held_writes: dict[asyncio.Event, bool] = field(default_factory=dict)
    _struck: set[int] = field(default_factory=set)
    _arrivals: Counter[Call] = field(default_factory=Counter)
    _began_at: float = field(default_factory=time.monotonic)

    @property
    def refused_labels(self) -> set[str]:
        return {call["args"]["id"] for each in self.decisions for call in each.calls if call["id"] in each.refused}

    def note(self, event: str, facts: object = None) -> None:
        shown = "" if facts is None else " " + json.dumps(facts)
        self.transcript.append(f"{time.monotonic() - self._began_at:7.3f} {event}{shown}")

    def take_fault(self, call: Call) -> Fault | None:
        """The fault that strikes this arrival of the call, if any. Each strikes once."""
        self._arrivals[call] += 1
        for number, fault in enumerate(self.job.faults):
            if fault.call == call and number not in self._struck and self._arrivals[call] > fault.spared_calls:
                self._struck.add(number)
                return fault
        return None
