"""The stored form of a record. The names in this file are the format, whatever the classes call their fields."""

import json

from callsheet.core.problems import Problem
from callsheet.core.text import dumps
from callsheet.records.entry import Arrival, Entry, Head, Outcome
from callsheet_connectors.outcomes import Reply


def encode_head(head: Head) -> str:
    clock = {"now_ms": head.now_ms, "remaining_ms": head.remaining_ms}
    return json.dumps({"caller": head.caller, "process": head.process, "seed": head.seed, **clock})


def decode_head(text: str) -> Head:
    stored = json.loads(text)
    return Head(stored["caller"], stored["process"], stored["seed"], stored["now_ms"], stored["remaining_ms"])


def encode_facts(entry: Entry) -> str:
    return dumps(
        {
            "name": entry.name,
            "digest": entry.digest,
            "asked": entry.asked_in_round,
            "write": entry.is_write,
            "status": "unknown" if entry.status == "sending" else entry.status,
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
