"""One line of a run's record."""

import hashlib
import json
from dataclasses import dataclass
from typing import NamedTuple

from callsheet.core.problems import Problem
from callsheet.records.call_states import Status, check_move
from callsheet_connectors.outcomes import Reply

# A tool's whole reply, so that it can answer `.raw` too; an error; or a value as JSON text.
Outcome = Reply | Problem | str

Key = tuple[str, str]  # a call's name, and the digest of its arguments

TIMER = "timer"
_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


@dataclass(frozen=True, slots=True)
class Head:
    """Who owns a record, and how the first run of its chain began."""

    caller: str
    process: str
    seed: str
    now_ms: int
    remaining_ms: int


class Arrival(NamedTuple):
    """When an answer reached the program, and what its clock then said."""

    round: int
    position: int
    now_ms: int
    remaining_ms: int


@dataclass(slots=True)
class Entry:
    number: int
    name: str  # a tool's address, another host call, or TIMER
    digest: str  # of the arguments
    asked_in_round: int
    is_write: bool = False
    status: Status = "open"
    arrival: Arrival | None = None
    args_json: str = ""  # for writes only
    outcome: Outcome | None = None
    admitted: bool = False  # it passed every check
    inherited: bool = False  # from a run whose envelope the agent resumed

    @property
    def key(self) -> Key:
        return self.name, self.digest

    @property
    def may_have_happened(self) -> bool:
        return self.status in ("sending", "applied", "unknown")

    def move_to(self, status: Status) -> None:
        """Raises IllegalMove. Nothing else changes the status."""
        check_move(self.status, status)
        self.status = status


def digest_of(args: object) -> str:
    """The same for the same arguments, whatever the order of their keys."""
    return hashlib.blake2b(_canonical(args).encode(), digest_size=16).hexdigest()
