"""What a write changes, as the agent and a person are shown it: each field's old and new value, and text as a diff."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec import field

from callsheet.core.values import Value
from callsheet.envelope.shorten import shorten
from callsheet.rules.fields import value_at
from callsheet.rules.likeness import is_empty, reads_as
from callsheet.rules.own_writes import left_of
from callsheet.rules.things import Path, Thing, View
from callsheet.rules.words import is_time_or_count

_LONG_TEXT = 200
_LONG_LINE = 400
_CONTEXT_LINES = 2
_CONTEXT_CHARACTERS = 40
_MAX_COMPARED = 250_000  # lines of one text times lines of the other; past this, all between the ends is one change
_MAX_OF_A_DELETE = 12
_TITLES = ("title", "name", "subject", "summary", "login", "username", "email")
_LONGEST_TITLE = 80


class FieldChange(Value, frozen=True, omit_defaults=True):
    name: str = field(name="field")
    old: Any = field(name="from")  # Of a long text, this and the next have only the lines that differ.
    new: Any = field(name="to")
    place: Path = ()  # in the write's arguments
    diff: str = ""  # for a long text; nothing is cut from it
    is_unread: bool = False  # Its reader left it out, so it may have had any value.

    def fields(self) -> dict[str, Any]:
        return {"field": self.name, "from": self.old, "to": self.new}


def planned_changes(thing: Thing | None, args: Any, earlier: View) -> tuple[FieldChange, ...] | None:
    """None if the write is unchecked. `earlier` has what the plan's earlier calls set, and gains this one's."""
    if thing is None or not (thing.reader and thing.was_read) or thing.action == "make":
        return None
    before, sent = (thing.before or {}) | earlier, {n: value_at(args, path) for n, path in thing.places.items()}
    sent = _after_edits(before, sent) or sent
    earlier |= sent
    return tuple(_of_a_delete(before) if thing.action == "delete" else _between(before, sent, thing.places))


def changes_made(thing: Thing, args: Any) -> tuple[FieldChange, ...] | None:
    """What a read after it showed, or else what it sent. None if it was unchecked."""
    if not thing.reader or not (thing.was_read or thing.action == "make"):
        return None
    if thing.action == "delete":
        return tuple(_of_a_delete(thing.before or {}))
    if thing.action == "make":
        return tuple(_between({}, thing.key, {}))
    left = {n: value for n, value in left_of(thing, args).items() if thing.before is not None or n in thing.places}
    is_only_an_order = thing.before is not None and thing.places.keys().isdisjoint(thing.before) and thing.after
    return tuple(_between(thing.before or {}, thing.after if is_only_an_order else left, thing.places))


def _after_edits(before: View, sent: View) -> View | None:
    """For a text, and a list of edits that each find their `oldText` in it."""
    (name, text), *others = before.items() or [("", None)]
    if others or not isinstance(text, str) or not isinstance(edits := sent.get("edits"), list) or sent.get("dryRun"):
        return None
    for edit in edits:
        match edit:
            case {"oldText": str(old), "newText": str(new)} if old in text:
                text = text.replace(old, new, 1)
            case _:
                return None
    return {name: text}


def _of_a_delete(before: View) -> Iterator[FieldChange]:
    """Enough to know the thing by."""
    telling = [(n, value) for n, value in before.items() if not (is_empty(value) or is_time_or_count(n, value))]
    simple = [each for each in telling if not isinstance(each[1], dict | list)]
    for name, value in (simple or telling)[:_MAX_OF_A_DELETE]:
        yield FieldChange(name or "text", shorten(value, _LONG_TEXT), None)


def _between(before: View, after: View, places: Mapping[str, Path]) -> Iterator[FieldChange]:
    for name, new in after.items():
        old, place = before.get(name), places.get(name, ())
        if reads_as(new, old):
            continue
        label = place[-1] if place else name or "text"
        is_text = isinstance(new, str) and isinstance(old, str | None)
        if is_text and any(len(each) > _LONG_TEXT or "\n" in each.strip() for each in (old or "", new)):
            yield _of_a_text(label, old, new, place)
        else:
            old = _as_named(old) if _only_names(new) else old
            yield FieldChange(label, old, new, place, is_unread=bool(before) and name not in before)


def _only_names(value: Any) -> bool:
    return not any(isinstance(each, dict) for each in (value if isinstance(value, list) else [value]))


def _as_named(value: Any) -> Any:
    """A thing that a write names by its id, such as a milestone, is shown by that and its name."""
    if isinstance(value, list):
        return list(map(_as_named, value))
    if not isinstance(value, dict) or "id" not in value:
        return value
    return {name: value[name] for name in ("id", *_TITLES) if name in value}


def title_of(thing: Thing) -> str:
    """What a person knows it by, if the write's own fields do not show that."""
    name = next((each for each in _TITLES if isinstance((thing.before or {}).get(each), str)), None)
    is_shown = name is None or name in thing.places or name in thing.key or thing.action != "update"
    return "" if is_shown else shorten((thing.before or {})[name or ""], _LONGEST_TITLE)


def _of_a_text(label: str, old: str | None, new: str, place: Path) -> FieldChange:
    before, after = _lines_of(old or ""), _lines_of(new)
    diff, gone, come, shown_up_to = list[str](), list[str](), list[str](), 0
    edits = list(_edits(before, after))
    for number, (start, end, new_start, new_end) in enumerate(edits):
        first = max(start - _CONTEXT_LINES, shown_up_to)
        last = min(end + _CONTEXT_LINES, edits[number + 1][0] if number + 1 < len(edits) else len(before))
        removed, added = _without_common_ends(before[start:end], after[new_start:new_end])
        diff += [f"@@ line {first + 1}"] * (first > shown_up_to or not diff)
        diff += (f" {line[:_LONG_LINE].rstrip()}" for line in before[first:start])
        diff += (*(_marked("-", line) for line in removed), *(_marked("+", line) for line in added))
        diff += (f" {line[:_LONG_LINE].rstrip()}" for line in before[end:last])
        gone, come, shown_up_to = [*gone, *removed], [*come, *added], last
    if max(len(old or ""), len(new)) <= _LONG_TEXT:
        return FieldChange(label, old, new, place, "\n".join(diff))
    return FieldChange(label, None if old is None else "".join(gone), "".join(come), place, "\n".join(diff))


def _lines_of(text: str) -> list[str]:
    *whole, last = text.split("\n")
    return [*(f"{line}\n" for line in whole), *[last] * bool(last)]


def _edits(before: list[str], after: list[str]) -> Iterator[tuple[int, int, int, int]]:
    head = _length_in_common(before, after)
    tail = _length_in_common(before[head:][::-1], after[head:][::-1])
    old, new = before[head : len(before) - tail], after[head : len(after) - tail]
    if len(old) == len(new) and len(old) ** 2 > _MAX_COMPARED:
        yield from ((n, n + 1, n, n + 1) for n in range(head, head + len(old)) if before[n] != after[n])
    elif len(old) * len(new) > 100 * _MAX_COMPARED:
        yield head, head + len(old), head, head + len(new)
    else:
        for kind, *ends in difflib.SequenceMatcher(None, old, new).get_opcodes():
            if kind != "equal":
                yield head + ends[0], head + ends[1], head + ends[2], head + ends[3]


def _without_common_ends(removed: list[str], added: list[str]) -> tuple[list[str], list[str]]:
    """Of one very long line, such as a paragraph, only the part that differs is shown."""
    if len(removed) != 1 or len(added) != 1 or len(removed[0]) <= _LONG_LINE:
        return removed, added
    old, new = removed[0], added[0]
    head = _length_in_common(old, new)
    tail = max(_length_in_common(old[head:][::-1], new[head:][::-1]) - _CONTEXT_CHARACTERS, 0)
    head = max(head - _CONTEXT_CHARACTERS, 0)
    old, new = ("…" * bool(head) + line[head : len(line) - tail] + "…\n" * bool(tail) for line in (old, new))
    return [old], [new]


def _length_in_common(one: Sequence[str], other: Sequence[str]) -> int:
    unlike = (n for n, (own, its) in enumerate(zip(one, other, strict=False)) if own != its)
    return next(unlike, min(len(one), len(other)))


def _marked(sign: str, line: str) -> str:
    return f"{sign}{line[:-1]}" if line.endswith("\n") else f"{sign}{line}\n\\ with no line end"
