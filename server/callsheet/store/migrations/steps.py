"""The steps that lead from format 1 or 2 to format 3, and their order. Those for records are in `records.py`.

A backend goes through `SPACES` in order, and commits what `changes_for` gives for each document, in one batch. A step
gives nothing for a document that it has already changed. So a migration that was cut short can begin again, and
several gateways can make it at once.
"""

import json
from collections.abc import Callable

from msgspec.structs import replace

from callsheet.store.base import Change, GivesWay
from callsheet.store.migrations import records, sign_in_notes
from callsheet.store.migrations.documents import WEEK_S, Document, OldSpace, Reading, as_json, digest_of


def _log(log: Document) -> Reading[list[Change]]:
    """Format 1 had no link from a run to its successor, and neither format kept the log of a run that wrote."""
    if "summary" not in log.fields:
        return []
    summary, changes = json.loads(log.fields["summary"]), []
    if summary["writes"] and "kept_until" not in log.fields:
        kept_until = summary["began_at"] + summary["duration_ms"] / 1000 + WEEK_S
        has_succeeded = summary["state"] == "ok" and "unknown" not in summary["writes"]
        pinned = log.edited({"kept_until": f"{kept_until:.0f}"}, GivesWay.LAST if has_succeeded else None)
        changes.append(replace(pinned, expect={"kept_until": None}))
    if summary["resumed"]:
        earlier = yield "log", summary["resumed"]
        if earlier.fields and "successor" not in earlier.fields:
            changes.append(earlier.edited({"successor": log.key}))
    return changes


def _approval(approval: Document) -> list[Change]:
    """A request of format 1 had only the calls that waited, without ids."""
    if "request" not in approval.fields or "shown" in approval.fields:
        return []
    request = json.loads(approval.fields["request"])
    calls = [{"id": number, "gated": True, "write": True} | call for number, call in enumerate(request["calls"], 1)]
    shown = digest_of([[[call["id"], call["tool"], call["args"], call["gated"]] for call in calls], None, []])
    undecided = None if "verdict" in approval.fields else shown
    return [approval.edited({"request": as_json(request | {"calls": calls}), "shown": shown, "undecided": undecided})]


def _listing(listing: Document) -> list[Change]:
    """Format 1 had it on one line."""
    if "listing" not in listing.fields or "\n" in listing.fields["listing"]:
        return []
    kept = json.loads(listing.fields["listing"])
    head = as_json({"instructions": kept["instructions"], "remembered": kept["remembered"], "left_out": {}})
    lines = [f'{head[:-1]},"tools":[', ",\n".join(map(as_json, kept["tools"])), '],"definitions":[', "", "]}"]
    return [listing.edited({"listing": "\n".join(lines)})]


def _job(job: Document) -> list[Change]:
    return [job.edited({"is_known": None})] if "is_known" in job.fields else []


def _erased(document: Document) -> list[Change]:
    return [document.edited(dict.fromkeys(document.fields))]


# A record has the last word on whether its log gives way, so logs come before records. What a record takes from a job
# and from `undelivered` is erased only after every record has been migrated.
_STEPS: dict[OldSpace, Callable[[Document], list[Change] | Reading[list[Change]]]] = {
    "log": _log,
    "record": records.migrated,
    "approval": _approval,
    "listing": _listing,
    "token": sign_in_notes.set_aside,
    "job": _job,
    "undelivered": _erased,
}
SPACES = tuple(_STEPS)


def changes_for(document: Document) -> Reading[list[Change]]:
    """A damaged document is left as it is, so that it cannot keep the rest of the store from opening."""
    try:
        changes = _STEPS[document.space](document) if document.fields else []
        return changes if isinstance(changes, list) else (yield from changes)
    except (ValueError, LookupError, TypeError, AttributeError):
        return []
