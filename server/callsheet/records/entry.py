"""One line of a run's record, and the form that it is stored in."""

import hashlib
import json
from dataclasses import dataclass
from typing import Literal, NamedTuple

from callsheet.core.problems import Problem
from callsheet.core.text import dumps
from callsheet_connectors.outcomes import Reply

Status = Literal[
    "open",  # no answer is on record
    "waiting",  # for a person's approval
    "answered",  # a read, another host call, or a timer
    "refused",  # a read that failed, or any call that was not sent
    "applied",  # this and the rest are writes that were sent
    "failed",
    "unknown",
]

# A tool's whole reply, so that it can answer `.raw` too; an error; or a value as JSON text.
Outcome = Reply | Problem | str

Key = tuple[str, str]  # a call's name, and the digest of its arguments

TIMER = "timer"
_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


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
        return self.status in ("applied", "unknown")


def digest_of(args: object) -> str:
    """The same for the same arguments, whatever the order of their keys."""
    return hashlib.blake2b(_canonical(args).encode(), digest_size=16).hexdigest()


def encode_facts(entry: Entry) -> str:
    return dumps(
        {
            "name": entry.name,
            "digest": entry.digest,
            "asked": entry.asked_in_round,
            "write": entry.is_write,
            "status": entry.status,
            "arrival": entry.arrival,
            "admitted": entry.admitted,
            "inherited": entry.inherited,
        }
    )


def encode_outcome(outcome: Outcome) -> str:
    """JSON behind a letter that says which kind it is, so that a large value need not be encoded again."""
    if isinstance(outcome, Reply):
        return "r" + json.dumps(outcome.result, separators=(",", ":"))
    return "e" + dumps(outcome.fields()) if isinstance(outcome, Problem) else "v" + outcome


def _decode_outcome(text: str) -> Outcome:
    kind, body = text[0], text[1:]
    if kind == "r":
        return Reply(json.loads(body), len(body))
    return Problem.from_fields(json.loads(body)) if kind == "e" else body


def decode_entries(document: dict[str, str]) -> list[Entry]:
    """The entries among a record's fields: `entry:N`, with `args:N` and `outcome:N` where they were kept."""
    entries = []
    for name, text in document.items():
        kind, _, number = name.partition(":")
        if kind == "entry":
            facts, outcome = json.loads(text), document.get(f"outcome:{number}")
            entries.append(
                Entry(
                    int(number),
                    facts["name"],
                    facts["digest"],
                    facts["asked"],
                    is_write=facts["write"],
                    status=facts["status"],
                    arrival=Arrival(*facts["arrival"]) if facts["arrival"] else None,
                    args_json=document.get(f"args:{number}", ""),
                    outcome=None if outcome is None else _decode_outcome(outcome),
                    admitted=facts["admitted"],
                    inherited=facts["inherited"],
                )
            )
    return sorted(entries, key=lambda entry: entry.number)
