"""A plan as a change list: grouped by tool, with the arguments that its calls share said once. Pure."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from callsheet.core.text import byte_length, clip, dumps, visible
from callsheet.rules.plan import Approval, PlannedCall

_WHOLE_ARGUMENTS = "(arguments)"
_FOLDED_VALUE_BYTES = 300


class Group(Struct, frozen=True):
    tool: str
    needs_approval: bool
    shared: dict[str, Any]  # the arguments that are the same in every call, if there are several calls
    columns: list[str]  # the names of the rest
    rows: list[tuple[PlannedCall, dict[str, Any]]]  # each call with its own arguments; one can lack a column


def groups_of(calls: Sequence[PlannedCall]) -> list[Group]:
    """In the order in which each tool is first called."""
    by_tool: dict[tuple[str, bool], list[tuple[PlannedCall, dict[str, Any]]]] = {}
    for call in calls:
        args = json.loads(call.args_json)
        row = call, args if isinstance(args, dict) else {_WHOLE_ARGUMENTS: args}
        by_tool.setdefault((call.tool, call.needs_approval), []).append(row)
    return [_group(tool, needs_approval, rows) for (tool, needs_approval), rows in by_tool.items()]


def _group(tool: str, needs_approval: bool, rows: list[tuple[PlannedCall, dict[str, Any]]]) -> Group:
    first = rows[0][1] if len(rows) > 1 else {}
    # Values are compared as text, because to Python 1 and true are equal.
    shared = {
        name: value
        for name, value in first.items()
        if (text := dumps(value)) and all(name in args and dumps(args[name]) == text for _, args in rows)
    }
    columns = list(dict.fromkeys(name for _, args in rows for name in args if name not in shared))
    own = [(call, {name: value for name, value in args.items() if name not in shared}) for call, args in rows]
    return Group(tool, needs_approval, shared, columns, own)


def notes_of(approval: Approval) -> list[str]:
    """What a person must know besides the calls."""
    notes = []
    if approval.partial:
        notes.append(f"The list ends early. {approval.partial} Later calls are under the ordinary policy.")
    if approval.replayed_reads:
        notes.append(
            f"{', '.join(approval.replayed_reads)} gives another answer every time, so it will not be read again: "
            "these calls go out as shown, from its earlier answer."
        )
    return notes


def summary_text(approval: Approval, max_bytes: int | None = None) -> str:
    """Every argument of every call. With `max_bytes`, a list that is longer is cut, and says so."""
    groups = groups_of(approval.calls)
    notes = notes_of(approval)
    text = visible("\n\n".join([*("\n".join(_lines_of(group, None)) for group in groups), *notes]))
    if max_bytes is None or byte_length(text) <= max_bytes:
        return text
    share = max_bytes // len(groups)
    cut = ("\n".join(_leading_lines(group, share)) for group in groups)
    notice = f"This is too long to show whole. Dismiss it, and `callsheet approve {approval.run}` shows all of it."
    return visible("\n\n".join([notice, *cut, *notes]))


def _leading_lines(group: Group, max_bytes: int) -> Iterator[str]:
    head_lines = 1 + bool(group.shared)
    for number, line in enumerate(_lines_of(group, _FOLDED_VALUE_BYTES)):
        if (max_bytes := max_bytes - byte_length(line)) < 0 and number > head_lines:
            yield f"  … and {len(group.rows) - (number - head_lines)} more"
            return
        yield line


def _lines_of(group: Group, max_value_bytes: int | None) -> Iterator[str]:
    def written(args: dict[str, Any]) -> str:
        texts = ((dumps(name), dumps(value)) for name, value in args.items())
        return (
            "{"
            + ", ".join(f"{name}: {clip(text, max_value_bytes) if max_value_bytes else text}" for name, text in texts)
            + "}"
        )

    count = f"{len(group.rows):,} call{'s' * (len(group.rows) != 1)}"
    yield f"{group.tool}: {count}{'' if group.needs_approval else ', with no need of approval'}".replace("\n", "\\n")
    if group.shared:
        yield f"  each with {written(group.shared)}"
    for call, args in group.rows:
        yield f"  {call.id}. {written(args)}"
