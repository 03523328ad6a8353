"""The parts of a run's record: its head, a line for each call and timer, and how it ended."""

import hashlib
import json
from collections.abc import Iterator
from itertools import islice

from msgspec import Struct

from callsheet.core.problems import Problem
from callsheet.records.call_states import Status, check_move
from callsheet_connectors.outcomes import Reply

# A tool's whole reply, so that it can answer `.raw` too; an error; or a value as JSON text.
Outcome = Reply | Problem | str

Key = tuple[str, str]  # a call's name, and the digest of its arguments

TIMER = "timer"
_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False)
_TOKENS_PER_SLICE = 2_000
_CHARACTERS_PER_SLICE = 2**20


class StoredOutcome(Struct, frozen=True):
    """An outcome as the store has it. This takes far less memory, and is decoded only if it is replayed."""

    text: str


class Head(Struct, frozen=True):
    """Who owns a record, and how the first run of its chain began."""

    caller: str
    process: str
    seed: str  # of the random numbers, which also tells one chain of resumes from another
    now_ms: int
    remaining_ms: int


class End(Struct, frozen=True):
    """How a run ended, as far as its successor needs to know."""

    code: str | None = None  # of its error
    fingerprint: str = ""  # of its error, to tell whether the next run fails in the same way
    never_began: bool = False  # it took a record over just as the store failed, and ran nothing


class Arrival(Struct, frozen=True, order=True):
    """When an answer reached the program, what its clock then said, and how many random values it had drawn."""

    round: int
    position: int
    now_ms: int
    remaining_ms: int
    numbers_drawn: int = 0
    ids_drawn: int = 0


class Entry(Struct):
    number: int
    name: str  # a tool's address, another host call, or TIMER
    digest: str  # of the arguments
    asked_in_round: int
    is_write: bool = False
    status: Status = "open"
    arrival: Arrival | None = None
    args_json: str = ""  # for writes only
    outcome: Outcome | StoredOutcome | None = None
    answered_at_ms: int = 0  # by the real clock
    write_id: int | None = None  # as receipts show it
    planned_as: int | None = None  # the id of the planned call that this is, or is another try of
    is_guess: bool = False  # a read or a pause that a plan made after a write that was not really sent
    admitted: bool = False  # it passed every check
    paid: bool = False  # it has spent a host call
    approved: bool = False  # by a person
    inherited: bool = False  # its answer was obtained by an earlier run, whose envelope the agent resumed
    borrowed: bool = False  # a lost run made this write, and the program need not repeat it
    first_format: bool = False  # it was recorded when `retry` still made its writes again
    seen_as_unknown: bool = False  # the program was given `outcome_unknown`, and the write has since been settled
    outlasted_its_run: bool = False  # a write that was still under way when the latest envelope called it unknown
    changes_in_a_row: int = 0  # how often a read has been made again and given another answer
    accepted_as_stale: bool = False  # the agent was told that this read has changed, and resumed all the same
    idempotency_key: str | None = None  # that a write to a REST API carried
    may_be_sent_again: bool = False  # an unknown write whose key still counts; each resume works this out anew
    is_second_try: bool = False  # this run has sent it again with that key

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
    def is_failure(self) -> bool:
        """Whether the program was given an error that need not stand if the call is looked at again."""
        can_be_found_out = self.may_be_sent_again and self.arrival is not None
        return self.status in ("refused", "failed") or self.seen_as_unknown or can_be_found_out

    def move_to(self, status: Status) -> None:
        """Raises IllegalMove. Nothing else changes the status."""
        check_move(self.status, status)
        self.status = status

    def made_again(self, asked_in_round: int, arrival: Arrival | None = None) -> "Entry":
        """An open entry for the same call, which takes this one's place in the record."""
        return Entry(
            self.number,
            self.name,
            self.digest,
            asked_in_round,
            self.is_write,
            arrival=arrival,
            write_id=self.write_id,
            planned_as=self.planned_as,
            paid=self.paid,
            approved=self.approved,
            changes_in_a_row=self.changes_in_a_row,
        )


def digest_of(value: object) -> str:
    """The same for the same JSON value, whatever the order of its keys."""
    return hashlib.blake2b(_CANONICAL.encode(value).encode(), digest_size=16).hexdigest()


def digest_in_slices(value: object) -> Iterator[str]:
    """The digests of ever more of the value, so that the caller can pause. The last is what `digest_of` gives."""
    digest, tokens = hashlib.blake2b(digest_size=16), _CANONICAL.iterencode(value)
    while text := "".join(islice(tokens, _TOKENS_PER_SLICE)):
        for start in range(0, len(text), _CHARACTERS_PER_SLICE):
            yield digest.hexdigest()
            digest.update(text[start : start + _CHARACTERS_PER_SLICE].encode())
    yield digest.hexdigest()
