"""A plan as a change list: grouped by tool, with the arguments that its calls share said once. Pure."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from msgspec import Struct

from callsheet.core.policy import OUTBOUND, OWN_FILES, reason_of
from callsheet.core.text import clip, dumps, visible
from callsheet.history.plan_summary import is_unchecked, odd_ones, summary_of
from callsheet.rules.changes import FieldChange
from callsheet.rules.fields import value_at
from callsheet.rules.plan import Approval, PlannedCall
from callsheet.rules.strikes import Follower

LEFT = "These calls were approved, and are no longer in the plan. To approve is to confirm the rest without them."
CANNOT = "These writes are left as they are:"
NAMED_ODD_ONES = 10

_GUARDS = (OWN_FILES, OUTBOUND)
_NAMED_IDS_BYTES = 200
_WHOLE_ARGUMENTS = "(arguments)"
_SHARED_VALUE_BYTES = 100


Standing = Literal["asked", "approved", "allowed"]  # now, in an earlier plan, or by policy


class Group(Struct, frozen=True):
    tool: str
    standing: Standing
    shared: dict[str, Any]  # the arguments that are the same in every call, if there are several calls
    columns: list[str]  # the names of the rest
    rows: list[tuple[PlannedCall, dict[str, Any]]]  # each call with its own arguments; one can lack a column


def groups_of(calls: Sequence[PlannedCall], *, is_brief: bool = False) -> list[Group]:
    """In the order in which each tool is first called. With `is_brief`, what a change shows is left out."""
    by_tool: dict[tuple[str, Standing], list[tuple[PlannedCall, dict[str, Any]]]] = {}
    for call in calls:
        args = (_without_changed if is_brief else without_diffed)(json.loads(call.args_json), call.changes or ())
        row = call, args if isinstance(args, dict) else {_WHOLE_ARGUMENTS: args}
        standing: Standing = "asked" if call.needs_approval else "approved" if call.was_approved else "allowed"
        by_tool.setdefault((call.tool, standing), []).append(row)
    return [_group(tool, standing, rows) for (tool, standing), rows in by_tool.items()]


def _group(tool: str, standing: Standing, rows: list[tuple[PlannedCall, dict[str, Any]]]) -> Group:
    first = rows[0][1] if len(rows) > 1 else {}
    # Values are compared as text, because to Python 1 and true are equal.
    shared = {
        name: value
        for name, value in first.items()
        if (text := dumps(value)) and all(name in args and dumps(args[name]) == text for _, args in rows)
    }
    columns = list(dict.fromkeys(name for _, args in rows for name in args if name not in shared))
    own = [(call, {name: value for name, value in args.items() if name not in shared}) for call, args in rows]
    return Group(tool, standing, shared, columns, own)


def without_diffed(args: Any, changes: Sequence[FieldChange]) -> Any:
    """A text that a diff shows is not shown whole as well."""
    for change in changes:
        if change.diff and change.place and isinstance(holder := value_at(args, change.place[:-1]), dict):
            holder.pop(change.place[-1], None)
    return args


def _without_changed(args: Any, changes: Sequence[FieldChange]) -> Any:
    for change in changes:
        holder = value_at(args, change.place[:-1]) if change.place else None
        if isinstance(holder, dict) and (change.diff or dumps(holder.get(change.place[-1])) == dumps(change.new)):
            holder.pop(change.place[-1], None)
            if not holder and len(change.place) == 2:
                del args[change.place[0]]
    return args


def change_lines(changes: Sequence[FieldChange]) -> Iterator[str]:
    for change in changes:
        name = change.name.replace("\n", "\\n")
        if change.diff:
            yield from (f"{name}:", *(f"  {line}".replace("\t", "    ") for line in change.diff.split("\n")))
        else:
            yield f"{name}: {'(not read)' if change.is_unread else dumps(change.old)} → {dumps(change.new)}"
    if not changes:
        yield "It changes nothing."


def standing_text(calls: Sequence[PlannedCall]) -> str:
    """How many of these writes are unchecked, how many cannot be undone, and which rules decided them."""
    writes = [call for call in calls if call.is_write]
    counts = {
        "unchecked": sum(map(is_unchecked, writes)),
        "cannot be undone": sum(not call.can_be_undone for call in writes),
        **Counter(f"by {call.rule}" for call in calls if call.rule and call.rule not in _GUARDS),
    }
    return ", ".join(f"{f'{count:,} ' * (count < len(calls))}{what}" for what, count in counts.items() if count)


def notes_of(approval: Approval) -> list[str]:
    """What a person must know besides the calls."""
    notes = [f"This takes back the writes of run {approval.undoes}."] if approval.undoes else []
    still_approved = sum(call.was_approved for call in approval.calls) if approval.gated else 0
    if approval.has_changed or still_approved:
        new = sum(call.is_new for call in approval.calls)
        how = f"{_counted(new)} {'is' if new == 1 else 'are'} new or different" if new else "it has fewer calls"
        holds = f" The approval of {_counted(still_approved)} that did not change still holds." * bool(still_approved)
        notes.append(f"The plan has changed{f': {how}' * approval.has_changed}.{holds}")
    for guard in _GUARDS:
        if ids := [str(call.id) for call in approval.calls if call.rule == guard]:
            notes.append(f"Look closely at call {clip(', '.join(ids), _NAMED_IDS_BYTES)}. {reason_of(guard)}")
    if approval.still_struck:
        notes.append(f"Not listed, and not to be sent: {_counted(approval.still_struck)} struck or denied before.")
    if approval.partial:
        notes.append(f"The list ends early. {approval.partial} Later calls are under the ordinary policy.")
    if approval.replayed_reads:
        notes.append(
            f"{', '.join(approval.replayed_reads)} gives another answer every time, so it will not be read again: "
            "these calls go out as shown, from its earlier answer."
        )
    return notes


def summary_text(approval: Approval) -> str:
    """Every argument of every call, but for the calls that the person has approved before."""
    fresh = [call for call in approval.calls if not (call.was_approved and approval.gated)]
    parts = [overview_of(fresh), _text_of(fresh), *notes_of(approval)]
    if approval.cannot:
        left = (f"  Write {each.id}, {each.tool}: {each.why}".replace("\n", "\\n") for each in approval.cannot)
        parts.append("\n".join([CANNOT, *left]))
    if approval.left:
        parts.append(f"{LEFT}\n{_text_of(approval.left, is_numbered=False)}")
    return visible("\n\n".join(filter(None, parts)))


def follower_text(follower: Follower) -> str:
    if follower.shared_value is None:
        return f"uses the result of call {follower.leader}"
    return f"shares {clip(dumps(follower.shared_value), _SHARED_VALUE_BYTES)} with call {follower.leader}"


def overview_of(calls: Sequence[PlannedCall]) -> str:
    """One call needs none."""
    summary, odd = summary_of(calls), odd_ones(calls)
    lines = [" ".join(filter(None, (summary.headline, summary.fields_text, *summary.caveats)))] * (len(calls) > 1)
    lines += [f"Call {call_id} stands out. {why}" for call_id, why in list(odd.items())[:NAMED_ODD_ONES]]
    lines += [f"{_counted(len(odd) - NAMED_ODD_ONES)} more stand out."] * (len(odd) > NAMED_ODD_ONES)
    return "\n".join(line.replace("\n", "\\n") for line in lines if line)


def _text_of(calls: Sequence[PlannedCall], *, is_numbered: bool = True) -> str:
    return "\n\n".join("\n".join(_lines_of(group, is_numbered=is_numbered)) for group in groups_of(calls))


def _lines_of(group: Group, *, is_numbered: bool) -> Iterator[str]:
    def written(args: dict[str, Any]) -> str:
        return "{" + ", ".join(f"{dumps(name)}: {dumps(value)}" for name, value in args.items()) + "}"

    standing = ", which policy allows unasked" if is_numbered and group.standing == "allowed" else ""
    if is_numbered and (checks := standing_text([call for call, _ in group.rows])):
        standing += f" ({checks})"
    yield f"{group.tool}: {_counted(len(group.rows))}{standing}".replace("\n", "\\n")
    if group.shared:
        yield f"  each with {written(group.shared)}"
    for call, args in group.rows:
        title = f" ({dumps(call.title)})" if call.title else ""
        yield f"  {f'{call.id}.' if is_numbered else '-'} {written(args)}{title}"
        if is_numbered and call.is_new:
            yield "       This call is new or different."
        if is_numbered and call.changes is not None:
            yield from (f"       {line}" for line in change_lines(call.changes))


def _counted(calls: int) -> str:
    return f"{calls:,} call{'s' * (calls != 1)}"
