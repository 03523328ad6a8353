"""An entry: a record's line for one call or timer, its states, and the one way in which it changes.

A call begins `open`. If policy wants a person's word it is `waiting`, and it is `open` again once they approve.

A read, a host function or a timer then ends as `answered`, or as `refused` if it fails. Any call that is turned away
before it is sent ends as `refused` too. In a plan, a write or a call that needs approval ends as `planned`.
When the plan is applied, a call that a person struck can end as `skipped`.

A write becomes `sending` when that is about to be stored, which is always before it leaves this process. The server's
answer makes it `applied` or `failed`. No answer, or one that only looks failed, makes it `unknown`. If it proves never
to have left, it is `refused`, or `open` again when the run ended first. It is also `open` again while a job waits out a
rate limit. Someone who has checked can settle an `unknown` write as `applied` or `failed`. Sending it again with its
idempotency key can show it to be `applied`, and until then it stays `unknown`.

No last state leads back to `sending`. A call that goes out again on resume gets a new entry in the old one's place.
"""

from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace  # noqa: TID251

from callsheet.core.outcomes import KeptOutcome
from callsheet.core.values import Value
from callsheet.rules.things import Thing

Status = Literal[
    "open", "waiting", "planned", "skipped", "answered", "refused", "sending", "applied", "failed", "unknown"
]
WriteStatus = Literal["applied", "failed", "unknown"]
Key = tuple[str, str]  # a call's name, and the digest of its arguments

TIMER = "timer"

_MOVES: dict[Status, frozenset[Status]] = {
    "open": frozenset({"waiting", "planned", "skipped", "answered", "refused", "sending"}),
    "waiting": frozenset({"open", "refused"}),
    "sending": frozenset({"applied", "failed", "unknown", "refused", "open"}),
    "unknown": frozenset({"applied", "failed"}),
}

# A write that is on its way is reported as unknown, because that is what a crash would leave it as.
_REPORTED_AS: dict[Status, WriteStatus] = {
    "sending": "unknown",
    "applied": "applied",
    "failed": "failed",
    "unknown": "unknown",
}


class IllegalMove(Exception):
    """A fault in Callsheet. The run ends, and its call keeps the state that it had."""


class Arrival(Value, frozen=True, order=True, array_like=True):
    """When an answer reached the program, what its clock then said, and how many random values it had drawn."""

    round: int
    position: int
    now_ms: int
    remaining_ms: int
    numbers_drawn: int = 0
    ids_drawn: int = 0


class Entry(Struct, frozen=True, omit_defaults=True):
    """A record stores these fields under these names, with `args_json`, `outcome` and `thing` apart from the rest."""

    number: int
    name: str  # a tool's address, another host call, or TIMER
    digest: str  # of the arguments
    asked_in_round: int
    epoch: int = 1  # in which it was made, or last sent
    status: Status = "open"
    arrival: Arrival | None = None
    answered_at_ms: int = 0  # by the real clock
    args_json: str = ""  # for writes and planned calls only
    outcome: KeptOutcome | None = None
    is_paid: bool = False  # It has spent a host call.
    is_admitted: bool = False  # It passed every check.
    is_approved: bool = False  # by a person
    planned_as: int | None = None  # the id of the planned call that this is, or is another try of
    is_guess: bool = False  # It is a read or a pause that a plan made after a write that was not really sent.
    changes_in_a_row: int = 0  # how often a read has been made again and given another answer
    is_write: bool = False
    write_id: int | None = None  # as receipts show it
    is_idempotent: bool = False  # Its tool says that making it twice is the same as making it once.
    idempotency_key: str | None = None
    resends: int = 0  # how often it has been sent again with that key
    seen_as_unknown: bool = False  # The program was given `outcome_unknown`, and the write has since been settled.
    looks_failed: bool = False  # Its result, which is its outcome, reads like an error.
    is_settled: bool = False  # Somebody has said what became of it, and so wants it sent if it failed.
    is_earlier_try: bool = False  # A later entry has sent it again with its key, and has its id and its receipt.
    site: str = ""  # of a write's call in the code
    goes_early: bool = False  # It may be sent before the program has caught up: see `passed_over.py`.
    thing: Thing | None = None  # that a write changes, as a person was shown it or as it was when the write was sent
    rule: str = ""  # that decided it, if one did
    conflict: str = ""  # the token of the conflict that refused it

    @property
    def key(self) -> Key:
        return self.name, self.digest

    @property
    def is_timer(self) -> bool:
        return self.name == TIMER

    @property
    def may_have_happened(self) -> bool:
        return self.status in ("sending", "applied", "unknown")

    @property
    def write_status(self) -> WriteStatus | None:
        """What receipts and the log say of it. It is None unless it is a write that was sent."""
        return None if self.is_earlier_try else _REPORTED_AS.get(self.status)

    @property
    def only_looks_failed(self) -> bool:
        return self.looks_failed and self.status == "unknown"

    def changed(self, **facts: Any) -> "Entry":
        """Raises IllegalMove."""
        if "status" in facts and facts["status"] not in _MOVES.get(self.status, ()):
            raise IllegalMove(f"A call cannot go from {self.status} to {facts['status']}.")
        return replace(self, **facts)

    def made_again(self, epoch: int, asked_in_round: int, arrival: Arrival | None = None) -> "Entry":
        """An open entry for the same call, which takes this one's place in the record."""
        return Entry(
            self.number,
            self.name,
            self.digest,
            asked_in_round,
            epoch,
            arrival=arrival,
            is_paid=self.is_paid,
            is_approved=self.is_approved,
            planned_as=self.planned_as,
            changes_in_a_row=self.changes_in_a_row,
            is_write=self.is_write,
            write_id=self.write_id,
            site=self.site,
            thing=self.thing if self.status in ("open", "waiting") or self.planned_as is not None else None,
            goes_early=self.goes_early and self.status in ("open", "waiting", "planned"),
            idempotency_key=None if self.may_have_happened else self.idempotency_key,
        )
