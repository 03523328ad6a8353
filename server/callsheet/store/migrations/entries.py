"""The entries of a record of format 1 or 2, and what format 3 stores for each."""

import json
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from callsheet.store.migrations.documents import as_json

Facts = dict[str, Any]  # under the names of format 2
Key = tuple[str, str]  # a call's name, and the digest of its arguments

MAY_HAVE_HAPPENED = ("sending", "applied", "unknown")

_NEW_NAMES = {
    "name": "name",
    "digest": "digest",
    "status": "status",
    "arrival": "arrival",
    "at": "answered_at_ms",
    "paid": "is_paid",
    "admitted": "is_admitted",
    "approved": "is_approved",
    "planned_as": "planned_as",
    "guess": "is_guess",
    "changes": "changes_in_a_row",
    "write": "is_write",
    "id": "write_id",
    "idempotency_key": "idempotency_key",
    "seen_as_unknown": "seen_as_unknown",
}
_USUAL_BACKOFFS_MS = (250, 500, 1000, 2000, 4000, 8000)


def entries_of(record: Mapping[str, str]) -> tuple[dict[int, Facts], int]:
    """Those that format 3 keeps, in the order of their numbers, and the highest id that any write has had.

    It drops the writes that were borrowed from a lost run, whose own record now guards them, and the calls that a pass
    had planned when it was cut short, which nobody was shown.
    """
    numbers = sorted(int(name.removeprefix("entry:")) for name in record if name.startswith("entry:"))
    entries = {number: _in_format_2(json.loads(record[f"entry:{number}"])) for number in numbers}
    if not any(facts.get("id") for facts in entries.values()):  # Format 1 gave writes no ids.
        for write_id, number in enumerate((number for number in numbers if f"args:{number}" in record), 1):
            entries[number]["id"] = write_id
    last_id = max((facts.get("id") or 0 for facts in entries.values()), default=0)
    plan = json.loads(record.get("plan", "null"))
    listed = set(plan["ids"]) if plan and plan["asked_for"] and plan["partial"] is None else None
    kept = {
        number: facts
        for number, facts in entries.items()
        if not facts.get("borrowed")
        and (listed is None or facts["status"] != "planned" or facts["planned_as"] in listed)
    }
    _allow_for_retries({number: facts for number, facts in kept.items() if facts.get("first_format")}, record)
    return kept, last_id


def facts_as_stored(number: int, facts: Facts, epoch: int) -> str:
    renamed = {new: facts[old] for old, new in _NEW_NAMES.items() if facts.get(old)}
    return as_json({"number": number, "digest": "", "asked_in_round": facts["asked"], "epoch": epoch} | renamed)


def _in_format_2(facts: Facts) -> Facts:
    if "at" in facts:
        return facts
    answered_at_ms = facts["arrival"][2] if facts["arrival"] else 0
    return facts | {
        "at": answered_at_ms,
        "paid": facts["admitted"],
        "approved": facts["admitted"],
        "first_format": True,
    }


def _allow_for_retries(entries: Mapping[int, Facts], record: Mapping[str, str]) -> None:
    """In format 1 each attempt of a `retry` made its writes afresh. Now an attempt must reuse those of the one before.

    A resumed program would so never make both copies of a write, and could not catch up with its record. One copy
    therefore becomes `answered`: the record still answers it, but neither the replay nor `retry` insists on it. As a
    rule that is the failed attempt's. The program then takes its old path, on which the later writes keep it from
    sending anything new. But if the record ends while an attempt has repeated only some writes, it is those repeats,
    so that the rest are not made again.
    """
    for backoff in _backoffs_among(entries, record):
        causes = _causes_of(entries, backoff)
        if (start := _start_of_attempt(entries, backoff, causes)) is None:
            continue
        calls = {number: _key_of(facts) for number, facts in entries.items() if facts["name"] != "timer"}
        before = {number: key for number, key in calls.items() if start <= number < backoff}
        after = {number: key for number, key in calls.items() if number > backoff}
        sent_before, sent_after = _sent_among(entries, before), _sent_among(entries, after)
        if not sent_after:
            continue
        repeated = set(sent_after.values())
        if set(after.values()) <= set(before.values()) and repeated < set(sent_before.values()):
            copies = list(sent_after)
        else:
            copies = [number for number, key in sent_before.items() if number in causes or key in repeated]
        for number in copies:
            if entries[number]["status"] == "applied" and entries[number]["arrival"] and f"outcome:{number}" in record:
                entries[number]["status"] = "answered"


def _sent_among(entries: Mapping[int, Facts], calls: Mapping[int, Key]) -> dict[int, Key]:
    return {number: key for number, key in calls.items() if entries[number]["status"] in MAY_HAVE_HAPPENED}


def _backoffs_among(entries: Mapping[int, Facts], record: Mapping[str, str]) -> list[int]:
    """The timers that followed a retryable failure, and were as long as `retry` would have made them."""
    backoffs, delays_ms = [], list[object]()  # one for each failure that no backoff has followed yet
    for number, facts in entries.items():
        if (outcome := record.get(f"outcome:{number}", "")).startswith("e"):
            if (error := json.loads(outcome[1:])).get("retryable"):
                delays_ms.append(error.get("retryAfterMs"))
        elif facts["name"] == "timer" and facts["arrival"] and delays_ms:
            expected = {max(ms, 1) for ms in (*delays_ms, *_USUAL_BACKOFFS_MS) if isinstance(ms, int)}
            if facts["digest"] in map(str, expected):
                backoffs.append(number)
                delays_ms.pop(0)
    return backoffs


def _start_of_attempt(entries: Mapping[int, Facts], backoff: int, causes: set[int]) -> int | None:
    """The failed attempt began with the call with which the next one did.

    If the arguments differ, any call of that tool which led to the backoff may be the one. The earliest is taken,
    because too late a start would leave the record with no way on.
    """
    first = next((facts for facts in entries.values() if facts["asked"] == entries[backoff]["arrival"][0]), None)
    if first is None:
        return None
    alike = [number for number, facts in entries.items() if number < backoff and facts["name"] == first["name"]]
    same = [number for number in alike if _key_of(entries[number]) == _key_of(first)]
    return max(same) if same else min(causes.intersection(alike), default=None)


def _causes_of(entries: Mapping[int, Facts], number: int) -> set[int]:
    """The answers that led to this entry, as far back as each round had only one."""
    answers_by_round = defaultdict(list)
    for each, facts in entries.items():
        if facts["arrival"]:
            answers_by_round[facts["arrival"][0]].append(each)
    causes: set[int] = set()
    while len(answers := answers_by_round[entries[number]["asked"]]) == 1 and answers[0] not in causes:
        causes.add(number := answers[0])
    return causes


def _key_of(facts: Facts) -> Key:
    return facts["name"], facts["digest"]
