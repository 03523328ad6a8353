"""What a plan comes to as a whole, and which of its calls are unlike the rest. Pure."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from callsheet.core.text import clip, dumps
from callsheet.rules.likeness import is_empty
from callsheet.rules.plan import PlannedCall
from callsheet.rules.things import is_id

_NAMED_FIELDS = 8
_FEWEST_TO_COMPARE = 5
_ODD_SHARE = 0.05  # At most this share of a tool's calls, or else one call, can be the odd ones.
_FAR_FACTOR = 5
_MUCH_TEXT = 200
_SHOWN_VALUE_BYTES = 60
_LEFT_OUT = "left out"


class Summary(Struct, frozen=True):
    changed: int  # things, each counted once
    made: int
    deleted: int
    fields: list[tuple[str, int]]  # with the number of things in which each changes, the commonest first
    idle: int  # calls that change nothing
    unchecked: int
    lasting: int  # writes that cannot be undone

    @property
    def headline(self) -> str:
        counts = ((self.changed, "changes", "change"), (self.made, "is made", "are made"))
        parts = [
            _with_verb("thing", *each) for each in (*counts, (self.deleted, "is deleted", "are deleted")) if each[0]
        ]
        return f"{', '.join(parts)}." if parts else ""

    @property
    def fields_text(self) -> str:
        named = ", ".join(f"{name} ({count:,})" for name, count in self.fields[:_NAMED_FIELDS])
        more = len(self.fields) - _NAMED_FIELDS
        return named and f"Fields: {named}{f', and {more:,} more' * (more > 0)}."

    @property
    def caveats(self) -> list[str]:
        counts = [
            (self.idle, "changes nothing", "change nothing"),
            (self.unchecked, "is unchecked", "are unchecked"),
            (self.lasting, "cannot be undone", "cannot be undone"),
        ]
        return [f"{_with_verb('call', *each)}." for each in counts if each[0]]


def is_unchecked(call: PlannedCall) -> bool:
    """A thing that is made has no old values to show, and is read afterwards if it could be deleted."""
    return call.is_write and call.changes is None and not call.can_be_undone


def summary_of(calls: Sequence[PlannedCall]) -> Summary:
    deleted = {call.thing or call.id for call in calls if call.action == "delete" and call.changes}
    updates = [call for call in calls if call.changes and (call.thing or call.id) not in deleted]
    in_things = dict.fromkeys((call.thing or call.id, each.name) for call in updates for each in call.changes or ())
    return Summary(
        changed=len({thing for thing, _ in in_things}),
        made=sum(call.changes is None and call.can_be_undone for call in calls),
        deleted=len(deleted),
        fields=Counter(name for _, name in in_things).most_common(),
        idle=sum(call.changes == () for call in calls),
        unchecked=sum(map(is_unchecked, calls)),
        lasting=sum(call.is_write and not call.can_be_undone and call.changes != () for call in calls),
    )


def odd_ones(calls: Sequence[PlannedCall]) -> dict[int, str]:
    """By id, why a call is unlike nearly all the others of its tool."""
    by_tool: defaultdict[str, list[PlannedCall]] = defaultdict(list)
    for call in calls:
        by_tool[call.tool].append(call)
    found: dict[int, str] = {}
    for tool, alike in by_tool.items():
        if len(alike) == 1 and len(calls) >= 4 * _FEWEST_TO_COMPARE and len(by_tool) <= _ODD_SHARE * len(calls) + 1:
            found[alike[0].id] = f"It is the only call of {tool}."
        for call_id, why in _odd_among(alike) if len(alike) >= _FEWEST_TO_COMPARE else ():
            found.setdefault(call_id, why)
    return dict(sorted(found.items()))


def _odd_among(calls: Sequence[PlannedCall]) -> Iterator[tuple[int, str]]:
    """The more telling reasons come first."""
    fields: dict[int, Any] = {c.id: ", ".join(sorted(e.name for e in c.changes)) for c in calls if c.changes}
    for call_id, usual in _unlike(fields):
        yield call_id, f"It changes {fields[call_id]}, and the others change {usual}."
    old, new, args = (defaultdict[str, dict[int, Any]](dict) for _ in range(3))
    for call in calls:
        for change in call.changes or ():
            old[change.name][call.id], new[change.name][call.id] = change.old, change.new
        for name, value in _leaves(json.loads(call.args_json)):
            args[name][call.id] = value
    for name, values in new.items():
        yield from _odd_values(f"Its new {name}", values)
        pairs = [(call_id, old[name][call_id], value) for call_id, value in values.items()]
        factors = {n: abs(to / was) for n, was, to in pairs if _is_number(was) and _is_number(to) and was}
        shrunk = {n: 1 / factor for n, factor in factors.items() if factor}
        for call_id in (*_far_above(factors), *_far_above(shrunk)):
            yield call_id, f"Its {name} changes by a far larger factor than the others' do."
        lost = {
            n: len(was) - len(to or "") for n, was, to in pairs if isinstance(was, str) and isinstance(to, str | None)
        }
        for call_id in _far_above(lost, at_least=_MUCH_TEXT):
            yield call_id, f"Its {name} loses {lost[call_id]:,} characters, far more than the others do."
    for name, values in args.items():
        has_it = {call.id: "given" if call.id in values else _LEFT_OUT for call in calls}
        for call_id, usual in _unlike(has_it):
            yield call_id, f"Its {name} is {has_it[call_id]}, and in the others it is {usual}."
        yield from _odd_values(f"Its {name}", values, compares_sizes=not is_id(name))
    for name, values in old.items():
        yield from _odd_values(f"Its old {name}", values, compares_sizes=False)


def _odd_values(subject: str, values: dict[int, Any], *, compares_sizes: bool = True) -> Iterator[tuple[int, str]]:
    if len(values) < _FEWEST_TO_COMPARE:
        return
    for described in ({n: dumps(value) for n, value in values.items()}, {n: _kind_of(v) for n, v in values.items()}):
        for call_id, usual in _unlike(described):
            own, usual = (clip(text, _SHOWN_VALUE_BYTES) for text in (described[call_id], usual))
            yield call_id, f"{subject} is {own}, and in the others it is {usual}."
    for call_id in _far_above({n: abs(value) for n, value in values.items() if _is_number(value) and compares_sizes}):
        yield call_id, f"{subject}, {dumps(values[call_id])}, is far larger than in the others."


def _unlike(described: dict[int, str]) -> Iterator[tuple[int, str]]:
    """Those that differ from what nearly all have, each with that."""
    if len(described) >= _FEWEST_TO_COMPARE:
        ((usual, count),) = Counter(described.values()).most_common(1)
        if len(described) - count <= _most_odd_among(len(described)):
            yield from ((call_id, usual) for call_id, text in described.items() if text != usual)


def _far_above(sizes: dict[int, Any], at_least: float = 0) -> list[int]:
    """Those above the first wide gap near the top. A smooth long tail has none."""
    if len(sizes) < _FEWEST_TO_COMPARE:
        return []
    top = sorted(sizes, key=sizes.__getitem__)[-1 - _most_odd_among(len(sizes)) :]
    for place in range(1, len(top)):
        below, size = sizes[top[place - 1]], sizes[top[place]]
        if size > max(_FAR_FACTOR * below, at_least) and (below > 0 or at_least):
            return top[place:]
    return []


def _most_odd_among(count: int) -> int:
    return max(int(count * _ODD_SHARE), 1)


def _leaves(args: Any) -> Iterator[tuple[str, Any]]:
    """Each argument, or each field of one that is an object, such as a body."""
    for name, value in args.items() if isinstance(args, dict) else ():
        if isinstance(value, dict) and value:
            yield from ((f"{name}.{inner}", each) for inner, each in value.items())
        else:
            yield name, value


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e300


def _kind_of(value: Any) -> str:
    if is_empty(value):
        return "empty"
    if _is_number(value):
        return "negative" if value < 0 else "a number"
    if isinstance(value, str) and (slip := next((w for w in ("undefined", "NaN", "[object ") if w in value), None)):
        return f'text with "{slip.strip()}" in it'
    return {str: "text", bool: "true or false", list: "a list", dict: "an object"}.get(type(value), "a number")


def _with_verb(noun: str, count: int, singular: str, plural: str) -> str:
    return f"1 {noun} {singular}" if count == 1 else f"{count:,} {noun}s {plural}"
