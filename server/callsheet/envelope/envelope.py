"""The one JSON object that answers a run, within its bounds. Pure."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from callsheet.core.problems import Problem
from callsheet.core.text import byte_length, clip, dumps, size_of

MAX_FAILURE_BYTES = 11_000

_MAX_RECEIPTS_BYTES = 3_000
_MAX_CALLS_BYTES = 1_000
_MAX_WARNINGS_BYTES = 1_800
_MAX_WARNING_BYTES = 400
_NOTICES_BYTES = 120
_LEAST_CLIPPED_LINE_BYTES = 40


@dataclass(frozen=True, slots=True)
class Receipt:
    tool: str
    status: str
    args_json: str


@dataclass(slots=True)
class Contents:
    error: Problem | None = None
    value_json: str = "null"  # already shortened, if it had to be
    is_shortened: bool = False
    handle: str | None = None
    run: str | None = None
    writes: Mapping[str, int] = field(default_factory=dict)
    receipts: Sequence[Receipt] = ()
    calls: Mapping[str, int] = field(default_factory=dict)
    warnings: Mapping[str, str] = field(default_factory=dict)  # message, then code
    rejections: Iterable[Problem] = ()
    rejections_dropped: int = 0
    logs: Sequence[str] = ()
    logs_dropped: int = 0


def envelope_json(contents: Contents, max_output_bytes: int) -> str:
    """`value` comes last, so that a client which cuts the tail loses only data."""
    failed = contents.error is not None
    shown: dict[str, Any] = {"ok": not failed}
    receipts = _receipts(contents.receipts) if failed or "unknown" in contents.writes else []
    calls = dict(_leading(contents.calls.items(), _MAX_CALLS_BYTES))
    warnings = ({"code": code, "message": clip(text, _MAX_WARNING_BYTES)} for text, code in contents.warnings.items())
    parts: dict[str, Any] = {
        "error": contents.error and contents.error.fields(),
        "run": contents.run,
        "writes": contents.writes,
        "receipts": receipts,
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
    lacks_more = len(calls) < len(contents.calls) or 0 < len(receipts) < len(contents.receipts)
    parts = {
        "unhandledRejections": rejections,
        "unhandledRejectionsTruncated": lacks_rejections,
        "truncated": contents.is_shortened or lacks_rejections or lacks_logs or lacks_more,
        "handle": contents.handle,
        "logs": logs,
    }
    head = dumps(shown | {name: part for name, part in parts.items() if part})
    return head if failed else f'{head[:-1]},"value":{contents.value_json}}}'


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
    """An unknown write's arguments matter most, then that each write is listed, then the others' arguments."""
    ordered = sorted(receipts, key=lambda receipt: receipt.status != "unknown")
    shown: list[dict[str, Any]] = []
    room = _MAX_RECEIPTS_BYTES - 1
    for is_unknown in (True, False):
        group = [receipt for receipt in ordered if (receipt.status == "unknown") == is_unknown]
        listed = _leading(({"tool": clip(each.tool, 300), "status": each.status} for each in group), room + 1)
        room -= sum(size_of(each) + 1 for each in listed)
        for receipt, fields in zip(group, listed, strict=False):
            if (
                0 < len(receipt.args_json) < room
                and (size := size_of(args := json.loads(receipt.args_json)) + 8) <= room
            ):
                fields["args"], room = args, room - size
        shown += listed
    return shown


def _logs(lines: Sequence[str], dropped: int, max_bytes: int) -> tuple[list[str], bool]:
    kept = _leading(lines, max_bytes)
    is_whole = len(kept) == len(lines) and not dropped
    if len(kept) < len(lines) and (room := max_bytes - size_of(kept) - 1) >= _LEAST_CLIPPED_LINE_BYTES:
        kept.append(clip(lines[len(kept)], room))
    if missing := len(lines) - len(kept) + dropped:
        kept.append(f"… [{'at least ' * bool(dropped)}{missing} more lines]")
    return kept, not is_whole
