"""What `callsheet runs --json` prints. Scripts read it, so fields are added and never changed."""

import json
from typing import Any

from msgspec import to_builtins
from pydantic.alias_generators import to_camel

from callsheet.history import outlook, run_text
from callsheet.history.attention import Item
from callsheet.history.chains import Work
from callsheet.history.payloads import Excerpt
from callsheet.history.run_details import Account, Calls, Changes, Stopped, conflict_in
from callsheet.records.log_shapes import Row, Summary
from callsheet.rules.plan import Approval

_INTERNAL = ("process", "follows_prompt", "stop", "unmade", "unmade_to_resend", "may_repeat_all", "is_tagged")


def of_work(work: Work) -> dict[str, Any]:
    chain = {"chain": [summary.run for summary in work.runs], "chainWrites": work.writes}
    return _of_summary(work.last, work.standing) | chain


def of_item(item: Item) -> dict[str, Any]:
    return _of_summary(item.summary, item.standing) | {"attention": item.kinds, "reasons": outlook.reasons_of(item)}


def _of_summary(summary: Summary, standing: str) -> dict[str, Any]:
    is_partial = run_text.shown_standing(summary, standing) == run_text.PARTIAL
    return _camel(to_builtins(summary)) | {"standing": standing, "partial": is_partial}


def of_account(account: Account, calls: Calls, plan: Approval | None) -> dict[str, Any]:
    def of_row(row: Row) -> dict[str, Any]:
        shown = _camel(to_builtins(row)) | {"result": run_text.result_of(row, account.summary)}
        excerpt, note = calls.arguments_of(row), calls.note_of(row)
        shown |= {"message": note.message} if note.message else {}
        shown |= {"stop": _of_stop(conflict)} if (conflict := conflict_in(account, note)) else {}
        return shown | (_arguments(excerpt) if excerpt else {}) | _of_changes(calls.changes_of(row))

    program = account.program
    return _of_summary(account.summary, account.standing) | {
        "attention": account.item.kinds if account.item and account.needs_attention else [],
        "notes": [note.text for note in outlook.notes_of(account)],
        "stop": account.stopped and _of_stop(account.stopped),
        "console": account.console,
        "events": to_builtins(account.events),
        "refused": [{"id": call.id, "tool": call.tool, **_arguments(call.args)} for call in calls.refused],
        "chain": [summary.run for summary, _ in account.chain],
        "successor": account.successor,
        "undoneBy": account.undone_by,
        "progress": account.progress or None,
        "program": program and program.text,
        "programIsWhole": program and program.is_whole,
        "error": account.error and to_builtins(account.error),
        "settledForNextResume": [to_builtins(word) for word in account.words],
        "decisions": [to_builtins(decided) for decided in account.decisions],
        "plan": plan and _of_plan(plan),
        "rows": [of_row(row) for row in account.rows],
    }


def _of_stop(stopped: Stopped) -> dict[str, Any]:
    return {"reason": stopped.stop.reason, "override": stopped.stop.token, "holds": stopped.holds, **stopped.values}


def _of_plan(plan: Approval) -> dict[str, Any]:
    calls = [
        {"id": call.id, "tool": call.tool, "args": json.loads(call.args_json), "needsApproval": call.needs_approval}
        | {"undo": call.can_be_undone, **_of_changes(call.changes)}
        for call in plan.calls
    ]
    return {"calls": calls, "partial": plan.partial} | ({"cannot": to_builtins(plan.cannot)} if plan.undoes else {})


def _of_changes(changes: Changes | None) -> dict[str, Any]:
    return {} if changes is None else {"changes": [change.fields() for change in changes]}


def _arguments(excerpt: Excerpt) -> dict[str, Any]:
    """Arguments that were cut short, or that had a secret outside any string, are no longer JSON."""
    try:
        return {"args": json.loads(excerpt.text)} if excerpt.is_whole else {"argsText": f"{excerpt.text}…"}
    except (ValueError, RecursionError):
        return {"argsText": excerpt.text}


def _camel(stored: dict[str, Any]) -> dict[str, Any]:
    return {to_camel(name): value for name, value in stored.items() if name not in _INTERNAL}
