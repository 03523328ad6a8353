"""The stored form of a record. The names in this file are the format, whatever the classes call their fields.

A record is one document:

    head, version           who owns it, and a count of its commits
    code, inputs, servers   what it ran, and against what
    entry:N                 the facts of a call or a timer, with `args:N` and `outcome:N` where they were kept
    plan, wants_plan        which entries are its plan; present while a run that was asked for a plan has none yet
    consent, pause          what a person has allowed, and the questions that a client holds
    leg, spent_ms           for a job: how often it has gone on in place, and how much of its time it has used
    stored_at, ended        when it was last stored, and how it ended
    listening               present while its gateway still waits for the answer to a write
    request, began_at       the digest of its code and inputs, and when it began, for the lost-run guard
    successor               the run that took it over; only the head, the code and the error are then left
    error, settled:ID       how it failed, for a person to read, and a person's word on an unknown write

The first format had no code, inputs, servers or times, fewer facts for each entry, and "1" for `ended`.
"""

import json
from collections.abc import Mapping

import pydantic_core
from msgspec.structs import astuple

from callsheet.core.problems import Problem
from callsheet.core.text import dumps
from callsheet.records.entry import Arrival, End, Entry, Head, Outcome, StoredOutcome
from callsheet_connectors.heavy_results import decode_in_steps
from callsheet_connectors.jsontext import decode_result, encode_result
from callsheet_connectors.outcomes import HttpReply, Reply
from callsheet_connectors.turns import ITEMS_PER_STEP, let_others_go, map_in_steps
from callsheet_sandbox.full_collections import postpone_full_collections


def facts_json(facts: object) -> str:
    """For the small objects that every write stores, on which `json` spends several times as long."""
    try:
        return pydantic_core.to_json(facts).decode()
    except pydantic_core.PydanticSerializationError:  # A name can hold a lone surrogate.
        return dumps(facts)


def encode_head(head: Head) -> str:
    clock = {"now_ms": head.now_ms, "remaining_ms": head.remaining_ms}
    return json.dumps({"caller": head.caller, "process": head.process, "seed": head.seed, **clock})


def decode_head(text: str) -> Head:
    stored = json.loads(text)
    return Head(stored["caller"], stored["process"], stored["seed"], stored["now_ms"], stored["remaining_ms"])


def encode_end(end: End) -> str:
    return json.dumps({"code": end.code, "fingerprint": end.fingerprint, "never_began": end.never_began})


def decode_end(text: str) -> End:
    if text == "1":
        return End()
    stored = json.loads(text)
    return End(stored["code"], stored["fingerprint"], stored["never_began"])


def encode_code(code: str) -> str:
    """As a JSON string, because a program's text can hold a lone surrogate, which no store takes."""
    return dumps(code)


def decode_code(text: str) -> str:
    return str(json.loads(text))


def encode_facts(entry: Entry) -> str:
    facts = {
        "name": entry.name,
        "digest": entry.digest,
        "asked": entry.asked_in_round,
        "status": entry.status,
        "arrival": entry.arrival and astuple(entry.arrival),
        "at": entry.answered_at_ms,
    }
    left_out_if_false = {
        "write": entry.is_write,
        "id": entry.write_id,
        "planned_as": entry.planned_as,
        "guess": entry.is_guess,
        "admitted": entry.admitted,
        "paid": entry.paid,
        "approved": entry.approved,
        "inherited": entry.inherited,
        "borrowed": entry.borrowed,
        "first_format": entry.first_format,
        "seen_as_unknown": entry.seen_as_unknown,
        "outlasted": entry.outlasted_its_run,
        "changes": entry.changes_in_a_row,
        "accepted_as_stale": entry.accepted_as_stale,
        "idempotency_key": entry.idempotency_key,
    }
    return facts_json(facts | {name: value for name, value in left_out_if_false.items() if value})


async def decode_entries(document: Mapping[str, str]) -> list[Entry]:
    numbers = sorted(int(name.removeprefix("entry:")) for name in document if name.startswith("entry:"))
    if len(numbers) > ITEMS_PER_STEP:
        postpone_full_collections()
    entries = await map_in_steps(lambda number: _decode_entry(number, document), numbers)
    if not any(entry.write_id for entry in entries):  # The first format gave writes no ids.
        for write_id, entry in enumerate((entry for entry in entries if entry.args_json), 1):
            entry.write_id = write_id
    return entries


def _decode_entry(number: int, document: Mapping[str, str]) -> Entry:
    facts, outcome = json.loads(document[f"entry:{number}"]), document.get(f"outcome:{number}")
    arrival = Arrival(*facts["arrival"]) if facts["arrival"] else None
    is_first_format = "at" not in facts
    return Entry(
        number,
        facts["name"],
        facts["digest"],
        facts["asked"],
        is_write=facts.get("write", False),
        status=facts["status"],
        arrival=arrival,
        args_json=document.get(f"args:{number}", ""),
        outcome=None if outcome is None else StoredOutcome(outcome),
        answered_at_ms=facts.get("at", arrival.now_ms if arrival else 0),
        write_id=facts.get("id"),
        planned_as=facts.get("planned_as"),
        is_guess=facts.get("guess", False),
        admitted=facts.get("admitted", False),
        paid=facts.get("paid", is_first_format and facts["admitted"]),
        approved=facts.get("approved", is_first_format and facts["admitted"]),
        inherited=facts.get("inherited", False),
        borrowed=facts.get("borrowed", False),
        first_format=facts.get("first_format", is_first_format),
        seen_as_unknown=facts.get("seen_as_unknown", False),
        outlasted_its_run=facts.get("outlasted", False),
        changes_in_a_row=facts.get("changes", 0),
        accepted_as_stale=facts.get("accepted_as_stale", False),
        idempotency_key=facts.get("idempotency_key"),
    )


def encode_outcome(outcome: Outcome | StoredOutcome) -> StoredOutcome:
    """JSON behind a letter that says which kind it is, so that a large value need not be encoded again."""
    if isinstance(outcome, StoredOutcome):
        return outcome
    if isinstance(outcome, Reply):
        kind = "h" if isinstance(outcome, HttpReply) else "r"
        return StoredOutcome(kind + encode_result(outcome.result, outcome.size_bytes).decode())
    return StoredOutcome("e" + dumps(outcome.fields()) if isinstance(outcome, Problem) else "v" + outcome)


async def decode_heavy_outcome(outcome: StoredOutcome) -> Outcome:
    """What `decode_outcome` gives, with pauses for other runs."""
    kind = outcome.text[0]
    if kind not in "rh":
        return decode_outcome(outcome)
    body = outcome.text[1:]
    await let_others_go()
    return (HttpReply if kind == "h" else Reply)(await decode_in_steps(body), len(body))


def decode_outcome(outcome: Outcome | StoredOutcome) -> Outcome:
    if not isinstance(outcome, StoredOutcome):
        return outcome
    kind, body = outcome.text[0], outcome.text[1:]
    if kind in "rh":
        return (HttpReply if kind == "h" else Reply)(decode_result(body), len(body))
    return Problem.from_fields(json.loads(body)) if kind == "e" else body
