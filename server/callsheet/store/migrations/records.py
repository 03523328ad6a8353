"""Turns the record of one run into that of a chain which begins with that run.

A resume used to copy the record under its own id, and to leave a stub that named it as the successor. Each becomes a
chain of its own. A stub's latest run is its successor, so resuming it still says who has taken it over.

What became of an envelope used to be the run's value in the index `undelivered`: "lost", "failed" for a failure that
had been delivered, or else the process that was still to deliver it. A run whose success was delivered was not listed.
"""

import json
from collections.abc import Mapping
from typing import Any, Literal

from callsheet.store.base import Change, GivesWay
from callsheet.store.migrations.documents import DAY_S, WEEK_S, Document, Reading, as_json, digest_of, digest_of_text
from callsheet.store.migrations.entries import MAY_HAVE_HAPPENED, Facts, Key, entries_of, facts_as_stored

Delivery = Literal["pending", "delivered", "lost"]

_UNCHANGED = ("inputs", "plan", "wants_plan", "save_as", "spent_ms", "listening")
_INDEX_LASTS_S = WEEK_S + 2 * DAY_S


def migrated(record: Document) -> Reading[list[Change]]:
    old, run = record.fields, record.key
    if "epoch" in old or "head" not in old:
        return []
    log = yield "log", run
    summary = json.loads(log.fields.get("summary", "{}"))
    entries, last_id = entries_of(old)
    is_resume = bool(summary.get("resumed")) or any(facts.get("inherited") for facts in entries.values())
    resumed_in = 2 if is_resume else 1
    fields = _of_the_run(record, summary, resumed_in) | _of_the_program(record) | _of_people(old)
    if end := _end_of(old, summary, entries):
        fields["ended"] = as_json(end)
    if "successor" in old:
        return [_replacing(record, fields, WEEK_S, GivesWay.LAST)]

    fields["last_id"] = str(last_id)
    reads = _put_entries(old, entries, resumed_in, fields)
    caller, keys = json.loads(old["head"])["caller"], _index_keys(old, entries)
    job = (yield "job", run).fields
    delivery = yield from _delivery_of(record, caller, keys, job)
    if delivery != "pending":
        fields[delivery] = "1"
    statuses = {facts["status"] for facts in entries.values()}
    has_succeeded = end is not None and end["code"] is None and "code" not in job
    is_finished = has_succeeded and delivery == "delivered" and not statuses & {"sending", "unknown", "planned"}
    ttl_s = WEEK_S if statuses & {"failed", *MAY_HAVE_HAPPENED} else DAY_S

    rank = GivesWay.LAST if is_finished else GivesWay.NEVER
    changes = [_replacing(record, fields, ttl_s, rank), Change("log", run, {}, None, gives_way=rank)]
    if reads:
        rank = GivesWay.FIRST if is_finished else GivesWay.UNFINISHED_READS
        changes.append(Change("reads", run, reads, ttl_s, gives_way=rank))
    if not is_finished:
        changes += [Change("unfinished", digest_of([caller, *key]), {run: "1"}, _INDEX_LASTS_S) for key in keys]
    return changes


def _replacing(record: Document, fields: Mapping[str, str], ttl_s: int, rank: GivesWay) -> Change:
    """It sends only what differs, since arguments and results can be large."""
    old = record.fields
    differing = {name: fields.get(name) for name in {*old, *fields} if fields.get(name) != old.get(name)}
    return Change("record", record.key, differing, ttl_s, {"epoch": None, "head": old["head"]}, gives_way=rank)


def _of_the_run(record: Document, summary: Mapping[str, Any], resumed_in: int) -> dict[str, str]:
    """Format 1 kept no times on the record, so those come from the log."""
    old, head = record.fields, json.loads(record.fields["head"])
    began_at = float(old.get("began_at") or summary.get("began_at") or head["now_ms"] / 1000)
    number = resumed_in + int(old.get("leg", 0))
    epoch = {"process": head.pop("process"), "began_at": began_at, "number": number, "resumed_in": resumed_in}
    fields = {
        "head": as_json(head),
        "epoch": as_json(epoch | {"is_job": "spent_ms" in old}),
        "run": old.get("successor", record.key),
        "version": f"{number}.migrated.1",
        "stored_at": old.get("stored_at") or f"{began_at + summary.get('duration_ms', 0) / 1000:.3f}",
    }
    if "leg" in old:
        fields["unattended"] = "1"
    if "error" in old:
        fields[f"error:{record.key}"] = old["error"]
    if "servers" in old:
        fields["servers"] = as_json({name: _server(each) for name, each in json.loads(old["servers"]).items()})
    return fields


def _server(old: Mapping[str, str]) -> dict[str, object]:
    identity = {name: old[name] for name in ("place", "env", "headers", "folder")}
    return {"identity": identity, "session_token": old["session"]}


def _of_the_program(record: Document) -> dict[str, str]:
    """Format 1 kept no code. A stub kept its code without its inputs, for a person to read."""
    old = record.fields
    fields = {name: text for name, text in old.items() if name in _UNCHANGED or name.startswith("saved:")}
    if "code" not in old:
        return fields | {f"run:{record.key}": ""}
    request = old.get("request") or digest_of([json.loads(old["code"]).strip(), {}])
    return fields | {f"run:{record.key}": request, f"code:{request}": old["code"]}


def _of_people(old: Mapping[str, str]) -> dict[str, str]:
    fields = {new: old[name] for name, new in (("consent", "grants"), ("pause", "pause")) if name in old}
    if words := [json.loads(text) for name, text in old.items() if name.startswith("settled:")]:
        fields["settled"] = as_json(sorted(words, key=lambda word: word["at"]))
    return fields


def _end_of(old: Mapping[str, str], summary: Mapping[str, Any], entries: Mapping[int, Facts]) -> dict[str, Any] | None:
    """Format 1 left the error's code to the log. A run whose log is gone is not known to have succeeded."""
    if "ended" not in old:
        return None
    end = {"code": summary.get("code", "interrupted")} if old["ended"] == "1" else json.loads(old["ended"])
    code = end["code"] or ("interrupted" if end.get("never_began") else None)
    unanswered = [number for number, facts in entries.items() if facts.get("outlasted")]
    return {"code": code, "fingerprint": end.get("fingerprint", ""), "unanswered": unanswered}


def _put_entries(
    old: Mapping[str, str], entries: Mapping[int, Facts], own_epoch: int, fields: dict[str, str]
) -> dict[str, str]:
    """Gives the outcomes that belong in the document of reads."""
    reads: dict[str, str] = {}
    for number, facts in entries.items():
        fields[f"entry:{number}"] = facts_as_stored(number, facts, 1 if facts.get("inherited") else own_epoch)
        if (name := f"args:{number}") in old:
            fields[name] = old[name]
        if (name := f"outcome:{number}") in old:
            (fields if facts.get("write") else reads)[name] = old[name]
    return reads


def _index_keys(old: Mapping[str, str], entries: Mapping[int, Facts]) -> list[Key]:
    """That of the request comes first. A job is listed by it before it has written."""
    writes = {(facts["name"], facts["digest"]) for facts in entries.values() if facts["status"] in MAY_HAVE_HAPPENED}
    may_write = "spent_ms" in old and "wants_plan" not in old
    return [*([("(request)", old["request"])] if "request" in old and (writes or may_write) else []), *sorted(writes)]


def _delivery_of(record: Document, caller: str, keys: list[Key], job: Mapping[str, str]) -> Reading[Delivery]:
    """Of the notes on what the agent had been told, only that on a changed plan still counts for anything."""
    run, old, listed_as = record.key, record.fields, None
    for key in keys[:2]:  # The index had a run under all of its keys, with the same value.
        index = yield "undelivered", digest_of_text(json.dumps([caller, *key]))
        listed_as = listed_as or index.fields.get(run)
    if listed_as == "lost":
        return "lost"
    if json.loads(old.get("plan", "{}")).get("unseen"):
        note = yield "undelivered", f"told:{run}:plan_changed"
        return "delivered" if note.fields.get("told") == "told" else "pending"
    is_known = "is_known" in job or listed_as == "failed" or (listed_as is None and "ended" in old)
    return "delivered" if is_known else "pending"
