"""Finds out what became of an unknown write, by sending it again with its idempotency key.

The record says `unknown` throughout, and only a success changes that. A refusal of the second request says nothing of
the first: the key may still be in use, or a check may come before the server looks the key up.
"""

import uuid
from collections.abc import Iterable

from msgspec.structs import replace

from callsheet.core.problems import Problem
from callsheet.records.entry import Entry
from callsheet.records.replay import Terms
from callsheet_connectors import clock
from callsheet_connectors.connector import Connector
from callsheet_connectors.spec import RestApi

_KEY_LIFE_MS = 23 * 3_600_000  # Servers commonly keep a key for a day.


def key_for(entry: Entry, connector: Connector) -> str | None:
    """A write that is made anew, after it was known to have failed, is another entry and gets another key."""
    target = connector.spec.target
    if isinstance(target, RestApi) and target.idempotency_header:
        return entry.idempotency_key or str(uuid.UUID(clock.new_id(16), version=4))
    return None


def mark_for_sending_again(entries: Iterable[Entry], terms: Terms) -> None:
    now_ms = clock.now() * 1000
    for entry in entries:
        has_live_key = entry.idempotency_key is not None and now_ms - entry.answered_at_ms < _KEY_LIFE_MS
        entry.may_be_sent_again = has_live_key and entry.status == "unknown" and not terms.may_repeat(entry)


def second_try_of(unknown: Entry, asked_in_round: int) -> Entry:
    """It takes the place of that entry, and this run tries no third time."""
    own = replace(unknown, asked_in_round=asked_in_round, arrival=None, outcome=None, is_second_try=True)
    own.inherited = own.borrowed = own.may_be_sent_again = False
    return own


def keyed_unknown_ids(entries: Iterable[Entry]) -> set[int | None]:
    """The unknown writes that this run sent for the first time, and that a resume would send again."""
    return {
        entry.write_id
        for entry in entries
        if entry.status in ("sending", "unknown")
        and entry.idempotency_key
        and not (entry.inherited or entry.is_second_try)
    }


def with_key_hint(error: Problem, *, is_only_doubt: bool) -> Problem:
    """With no other write in doubt, the advice to check with a read would only be a detour."""
    hint = "An unknown write that had an idempotency key needs no check: resuming sends it again with that key."
    return replace(error, hints=(hint, *(() if is_only_doubt and error.code == "outcome_unknown" else error.hints)))


def still_unknown(entry: Entry, cause: Problem) -> Problem:
    message = f"{entry.name} may or may not have happened, and its idempotency key did not settle that: {cause.message}"
    hint = (
        f'Resume again once that is mended. Or check with a read, and say what you found in settle: {{"{entry.write_id}'
        '": "applied"}; "failed" sends it anew.'
    )
    return Problem("outcome_unknown", message, entry.name, hints=(hint,), details=cause.details)
