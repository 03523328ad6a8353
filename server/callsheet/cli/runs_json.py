"""What `callsheet runs --json` prints. Scripts read it, so fields are added and never changed."""

import json
from collections.abc import Mapping
from typing import Any

from msgspec import to_builtins
from pydantic.alias_generators import to_camel

from callsheet.history import run_text
from callsheet.history.chains import Work
from callsheet.history.payloads import Excerpt
from callsheet.history.run_details import Account, Changes
from callsheet.records.log_shapes import Row
from callsheet.rules.plan import Approval

_INTERNAL = ("process", "follows_prompt")


def of_work(work: Work) -> dict[str, Any]:
    chain = {"chain": [summary.run for summary in work.runs], "chainWrites": work.writes}
    return _camel(to_builtins(work.last)) | {"standing": work.standing} | chain


def of_account(
    account: Account, arguments: Mapping[int, Excerpt], changes: Mapping[int, Changes], plan: Approval | None
) -> dict[str, Any]:
    def of_row(row: Row) -> dict[str, Any]:
        shown = _camel(to_builtins(row)) | {"result": run_text.result_of(row, account.summary)}
        excerpt = arguments.get(row.write_id or 0) if row.write else None
        changed = changes.get(row.write_id or 0) if row.write else None
        return shown | (_arguments(excerpt) if excerpt else {}) | _of_changes(changed)

    program = account.program
    return _camel(to_builtins(account.summary)) | {
        "standing": account.standing,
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
