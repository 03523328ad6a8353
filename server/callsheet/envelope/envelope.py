"""The one JSON object that answers a run, within its bounds. Pure."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct, field

from callsheet.core.problems import Problem
from callsheet.core.text import byte_length, clip, dumps, masked_value, size_of
from callsheet.envelope.shorten import fits, shorten
from callsheet.envelope.warning_codes import WarningCode

MAX_FAILURE_BYTES = 11_000

_MAX_RECEIPTS_BYTES = 3_000
_MAX_APPLIED_RECEIPTS_BYTES = 1_000
_LEAST_RECEIPT_BYTES = 40
_MAX_PLAN_CALLS_BYTES = 3_000
_MAX_CHECKED_ARGS_BYTES = 400
_MAX_CALLS_BYTES = 1_000
_MAX_WARNINGS_BYTES = 1_800
_MAX_WARNING_BYTES = 400
_NOTICES_BYTES = 120
_LEAST_CLIPPED_LINE_BYTES = 40


class Receipt(Struct, frozen=True):
    tool: str
    status: str
    args_json: str
    id: int = 0  # the same along a chain of resumes
    looks_failed: bool = False
    override: str = ""  # the token of its conflict


class Planned(Struct, frozen=True):
    id: int
    tool: str
    args_json: str
    is_write: bool
    is_new: bool = False  # since an earlier plan
    changes: list[dict[str, Any]] | None = None  # None if it is unchecked
    can_be_undone: bool = False
    rule: str = ""


class Contents(Struct):
    error: Problem | None = None
    value_json: str = "null"  # already shortened, if it had to be
    is_shortened: bool = False
    handle: str | None = None
    run: str | None = None
    writes: Mapping[str, int] = field(default_factory=dict)
    receipts: Sequence[Receipt] = ()
    calls: Mapping[str, int] = field(default_factory=dict)
    warnings: Mapping[str, WarningCode] = field(default_factory=dict)  # message, then code
    rejections: Iterable[Problem] = ()
    rejections_dropped: int = 0
    logs: Sequence[str] = ()
    logs_dropped: int = 0
    plan: Sequence[Planned] | None = None
    partial: str | None = None
    cannot: list[dict[str, Any]] | None = None  # of an undo
    hint: str | None = None
    saved: str | None = None  # how the program can be called from now on


def envelope_json(contents: Contents, max_output_bytes: int, mask: Callable[[str], str] = str) -> str:
    """`value` comes last, so that a client which cuts the tail loses only data."""
    failed = contents.error is not None
    shown: dict[str, Any] = {"ok": not failed}
    wanted = [receipt for receipt in contents.receipts if failed or receipt.status in ("failed", "unknown", "conflict")]
    receipts = _receipts(wanted)
    plan = None if contents.plan is None else _plan(contents.plan, contents.partial) | _cannot(contents.cannot)
    calls = dict(_leading(contents.calls.items(), _MAX_CALLS_BYTES))
    warnings = ({"code": code, "message": clip(text, _MAX_WARNING_BYTES)} for text, code in contents.warnings.items())
    parts: dict[str, Any] = {
        "error": contents.error and contents.error.fields(),
        "run": contents.run,
        "writes": contents.writes,
        "receipts": masked_value(receipts, mask),
        "plan": masked_value(plan, mask),
        "hint": contents.hint,
        "saved": contents.saved,
        "calls": calls,
        "warnings": _leading(warnings, _MAX_WARNINGS_BYTES),
    }
    shown |= {name: part for name, part in parts.items() if part}

    if failed:
        room = min(max_output_bytes, MAX_FAILURE_BYTES - size_of(shown) - _NOTICES_BYTES)
    else:
        room = max_output_bytes - byte_length(contents.value_json)
    unhandled = list(contents.rejections)
    rejections = _leading((problem.fields() for problem in unhandled), room)
    lacks_rejections = len(rejections) < len(unhandled) or contents.rejections_dropped > 0
    logs, lacks_logs = _logs(contents.logs, contents.logs_dropped, room - (size_of(rejections) if rejections else 0))
    lacks_more = len(calls) < len(contents.calls) or len(receipts) < len(wanted)
    parts = {
        "unhandledRejections": rejections,
        "unhandledRejectionsTruncated": lacks_rejections,
        "truncated": contents.is_shortened or lacks_rejections or lacks_logs or lacks_more,
        "handle": contents.handle,
        "logs": logs,
    }
    head = dumps(shown | {name: part for name, part in parts.items() if part})
    return head if failed else f'{head[:-1]},"value":{contents.value_json}}}'


def with_logs(text: str, lines: Sequence[str], dropped: int, max_output_bytes: int) -> str:
    """The same envelope with other console lines, within the same bounds."""
    shown = json.loads(text)
    shown.pop("logs", None)
    last = {"value": shown.pop("value")} if "value" in shown else {}
    if shown["ok"]:
        room = max_output_bytes - size_of(last["value"]) - size_of(shown.get("unhandledRejections", []))
    else:
        room = min(max_output_bytes, MAX_FAILURE_BYTES - size_of(shown) - _NOTICES_BYTES)
    logs, lacks_logs = _logs(lines, dropped, room)
    parts = {"truncated": lacks_logs, "logs": logs}
    return dumps(shown | {name: part for name, part in parts.items() if part} | last)


def unfinished_json(
    state: str,
    run: str,
    writes: Mapping[str, int],
    calls: Mapping[str, int],
    logs: Sequence[str],
    hint: str,
    plan: object = None,
) -> str:
    """Says that a job goes on. It has no `ok`, so that it cannot be taken for the end."""
    shown_calls = dict(_leading(calls.items(), _MAX_CALLS_BYTES))
    parts = {
        "state": state,
        "run": run,
        "writes": writes,
        "calls": shown_calls,
        "plan": plan,
        "logs": logs,
        "hint": hint,
    }
    return dumps({name: part for name, part in parts.items() if part})


def refusal_json(problem: Problem) -> str:
    """The envelope of a request that never became a run."""
    return envelope_json(Contents(problem), 0)


def _leading(items: Iterable[Any], max_bytes: int) -> list[Any]:
    kept, room = [], max_bytes - 1
    for item in items:
        if (room := room - size_of(item) - 1) < 0:
            break
        kept.append(item)
    return kept


def _receipts(receipts: Sequence[Receipt]) -> list[dict[str, Any]]:
    """The unknown writes and the conflicts, the failed, and the latest applied, which show where the run stopped."""
    unknown = [receipt for status in ("unknown", "conflict") for receipt in receipts if receipt.status == status]
    shown = _leading(map(_without_args, unknown), _MAX_RECEIPTS_BYTES)
    room = _MAX_RECEIPTS_BYTES - size_of(shown)
    for receipt, fields in zip(unknown, shown, strict=False):
        if (whole := _with_args(receipt, room + size_of(fields))) is not None:
            room -= size_of(whole) - size_of(fields)
            fields.update(whole)
    failed = [receipt for receipt in receipts if receipt.status == "failed"]
    made = [receipt for receipt in receipts if receipt.status in ("applied", "replayed")]
    for group in (failed, made):
        latest_first, room = [], min(room, _MAX_APPLIED_RECEIPTS_BYTES) if group is made else room
        for receipt in reversed(group):
            if (whole := _with_args(receipt, room - 1)) is not None:
                latest_first.append(whole)
                room -= size_of(whole) + 1
        shown += reversed(latest_first)
    return shown


def _without_args(receipt: Receipt) -> dict[str, Any]:
    fields = {"id": receipt.id, "tool": clip(receipt.tool, 300), "status": receipt.status}
    fields |= {"override": receipt.override} if receipt.override else {}
    return fields | {"looksFailed": True} if receipt.looks_failed else fields


def _with_args(receipt: Receipt, max_bytes: int) -> dict[str, Any] | None:
    if not 0 < len(receipt.args_json) < max_bytes - _LEAST_RECEIPT_BYTES:
        return None
    whole = _without_args(receipt) | {"args": json.loads(receipt.args_json)}
    return whole if size_of(whole) <= max_bytes else None


def _plan(planned: Sequence[Planned], partial: str | None) -> dict[str, Any]:
    """The first call to each tool, shortened if it must be, and then as many others as fit. New ones go first."""
    by_interest = sorted(planned, key=lambda call: not call.is_new)
    firsts = list({call.tool: call for call in reversed(by_interest)}.values())
    share = _MAX_PLAN_CALLS_BYTES // max(len(firsts), 1) - 2
    shown: dict[int, dict[str, Any]] = {}
    for call in firsts:
        shown[call.id] = _planned(call, share)
    room = _MAX_PLAN_CALLS_BYTES - size_of(list(shown.values()))
    for call in (call for call in by_interest if call.id not in shown):
        if len(call.args_json) > room and not call.changes:
            break
        if (room := room - size_of(fields := _planned(call, None)) - 1) < 0:
            break
        shown[call.id] = fields
    writes = dict(Counter(call.tool for call in planned if call.is_write))
    calls = _leading((shown[call.id] for call in planned if call.id in shown), _MAX_PLAN_CALLS_BYTES)
    return {"writes": writes, "calls": calls, **({"partial": partial} if partial else {})}


def _planned(call: Planned, max_bytes: int | None) -> dict[str, Any]:
    """Where the changes show what matters of a long text, the arguments have only its start."""
    head, args = {"id": call.id, "tool": clip(call.tool, 300)}, json.loads(call.args_json)
    tail: dict[str, Any] = {"undo": call.can_be_undone} | ({"rule": call.rule} if call.rule else {})
    if call.changes is not None:
        tail = {"changes": call.changes if max_bytes is None else _shortened(call.changes, max_bytes * 2 // 3)} | tail
        args = shorten(args, _MAX_CHECKED_ARGS_BYTES) if call.changes else args
    if max_bytes is not None:
        args = shorten(args, max(max_bytes - size_of(head | tail) - 8, 2))
    return head | {"args": args} | tail


def _shortened(changes: list[dict[str, Any]], max_bytes: int) -> list[dict[str, Any]]:
    if fits(changes, max_bytes):
        return changes
    share = max(max_bytes // len(changes) // 2 - _NOTICES_BYTES // 2, _LEAST_CLIPPED_LINE_BYTES)
    short = ({name: shorten(part, share) for name, part in change.items()} for change in changes)
    return _leading(short, max_bytes)


def _cannot(left: list[dict[str, Any]] | None) -> dict[str, Any]:
    if left is None:
        return {}
    shown = _leading(left, _MAX_PLAN_CALLS_BYTES)
    return {"cannot": shown} | ({"cannotCount": len(left)} if len(shown) < len(left) else {})


def _logs(lines: Sequence[str], dropped: int, max_bytes: int) -> tuple[list[str], bool]:
    kept = _leading(lines, max_bytes)
    is_whole = len(kept) == len(lines) and not dropped
    if len(kept) < len(lines) and (room := max_bytes - size_of(kept) - 1) >= _LEAST_CLIPPED_LINE_BYTES:
        kept.append(clip(lines[len(kept)], room))
    if missing := len(lines) - len(kept) + dropped:
        kept.append(f"… [{'at least ' * bool(dropped)}{missing} more lines]")
    return kept, not is_whole
