"""Works out the call that takes back a chain's writes to one thing, or why they are left."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from msgspec import field

from callsheet.catalog.refs import followed, listed
from callsheet.catalog.tool import Tool
from callsheet.core.digests import digest_of_call
from callsheet.core.text import dumps
from callsheet.core.values import Value
from callsheet.envelope.shorten import shorten
from callsheet.rules.entry import Entry, Key
from callsheet.rules.fields import BODY, put_at, types_of, value_at
from callsheet.rules.likeness import (
    is_empty,
    is_faithful,
    is_same,
    is_same_in_any_order,
    is_stored_as,
    member_that_is,
    reads_as,
)
from callsheet.rules.looks import Look
from callsheet.rules.own_writes import left_by
from callsheet.rules.plan import Cannot
from callsheet.rules.readers import Pair, Pairing
from callsheet.rules.side_effects import SideEffects
from callsheet.rules.surprises import is_opaque
from callsheet.rules.things import WHOLE, CannotUndo, Thing, View
from callsheet.rules.undo_files import content_to_restore
from callsheet.rules.words import is_time_or_count

NO_READER = "Nothing reads what it changes, so its old value is not known."

_LAST_VALUE_BYTES = 600
_BRIEF_BYTES = 60
_EMPTY: dict[str, Any] = {"string": "", "array": [], "object": {}}
_BY_KIND = {"string": ("login", "username", "name", "key", "slug", "id"), "integer": ("id",), "number": ("id",)}


class Step(Value, frozen=True):
    """One call of an undo."""

    call: Key
    writes: tuple[tuple[int, str], ...]  # the id and the tool of each write that it takes back
    wanted: View | None  # the old values; None if it deletes


class Undoing(Value, frozen=True):
    """What makes a chain an undo. Its record stores these fields under these names."""

    run: str  # the latest of the chain that it takes back
    steps: tuple[Step, ...] = ()
    cannot: tuple[Cannot, ...] = ()
    already: tuple[int, ...] = field(default=())  # the writes whose things already have their old values

    def leaving(self, edited: Mapping[Key, str]) -> "Undoing":
        """For the calls whose things have changed since it was planned, each with how."""
        left = (
            Cannot(write_id, tool, f"It is left alone, because {edited[step.call]}.")
            for step in self.steps
            for write_id, tool in (step.writes if step.call in edited else ())
        )
        return self.replaced(cannot=(*left, *self.cannot))

    def undone(self, entries: Iterable[Entry]) -> list[int]:
        """The ids of the writes that a read shows to be undone."""
        sent = {entry.key: entry for entry in entries if entry.status == "applied"}
        done = (step for step in self.steps if step.call in sent and _is_restored(step, sent[step.call]))
        return [*self.already, *(write_id for step in done for write_id, _ in step.writes)]

    def sent_in_vain(self, entries: Sequence[Entry]) -> list[int]:
        """The ids of the writes whose calls were applied, although no read shows them to be undone."""
        sent, undone = {entry.key for entry in entries if entry.status == "applied"}, set(self.undone(entries))
        return [n for step in self.steps if step.call in sent for n, _ in step.writes if n not in undone]

    def counts(self, entries: Iterable[Entry]) -> dict[str, int]:
        total = len(self.already) + len(
            {each.id for each in self.cannot} | {n for s in self.steps for n, _ in s.writes}
        )
        undone = len(self.undone(entries))
        return {"undone": undone, "left": total - undone}


def _is_restored(step: Step, write: Entry) -> bool:
    if (thing := write.thing) is None or not thing.was_read_back or step.wanted is None or thing.is_gone:
        return thing is not None and thing.is_gone and step.wanted is None
    now = left_by(write)
    is_old = all(_is_back(now.get(name), old) for name, old in step.wanted.items())
    has_side_effects = not thing.after.keys() <= step.wanted.keys() | thing.places.keys()
    return is_old and not (thing.unexplained or has_side_effects)


def _is_back(now: Any, old: Any) -> bool:
    return reads_as(now, old) or is_same(now, old, by_id=True) or is_same_in_any_order(now, old)


def by_thing(writes: Iterable[Entry]) -> list[list[Entry]]:
    """The thing that was written last comes first. A write with no known thing is alone."""
    groups: dict[str, list[Entry]] = {}
    for write in sorted(writes, key=lambda each: (each.answered_at_ms, each.number)):
        name = write.thing.name if write.thing is not None and write.thing.reader else str(write.number)
        groups[name] = [*groups.pop(name, ()), write]
    return list(reversed(groups.values()))


def can_be_undone(thing: Thing | None, tool: Tool, pairing: Pairing) -> bool:
    """As far as can be told before the write is made."""
    if (pair := pairing.of(tool)) is None:
        return False
    if pair.action == "delete" or (thing is not None and thing.old_file is not None):
        return thing is not None and thing.old_file is not None and (pair.action != "delete" or pair.reader.shows_files)
    if pair.action == "make" or (thing is not None and thing.was_read and thing.before is None):
        return pairing.deleter_of(pair.reader) is not None
    if thing is None or thing.before is None:
        return False
    names = list(thing.before) if is_opaque(thing) else [name for name in thing.places if name in thing.before]
    return bool(names) and all(is_faithful(thing.before[name]) for name in names)


class Restorer:
    """For the writes of one chain to one connector."""

    def __init__(self, writes: Sequence[Entry], pairing: Pairing, may_call: Callable[[Tool, Any], bool]) -> None:
        self._pairing, self._may_call = pairing, may_call
        self._adds: set[tuple[str, str]] = set()
        self._merges: set[tuple[str, str]] = set()
        self._erases: defaultdict[str, set[str]] = defaultdict(set)
        self._keeps: defaultdict[str, set[str]] = defaultdict(set)
        self._side_effects = SideEffects(writes)
        for write in writes:
            if (thing := write.thing) is not None and thing.was_read_back and thing.before is not None:
                self._adds.update((write.name, name) for name in thing.added_to)
                self._merges.update((write.name, name) for name in _merged_by(write))
                self._erases[write.name].update(thing.erased)
                unset = (n for n, old in thing.before.items() if n not in thing.places and not is_empty(old))
                self._keeps[write.name].update(name for name in unset if name not in thing.erased)

    def call_for(self, writes: Sequence[Entry], reader: Tool, now: View | None) -> tuple[Tool, Any, Step] | None:
        """None if the thing is already as it was. Raises CannotUndo."""
        things = [write.thing for write in writes if write.thing is not None]
        is_made = things[0].action == "make" or (things[0].was_read and things[0].before is None)
        if is_made and now is None and not things[0].is_gone:
            return None
        if deleted := [thing for thing in things if thing.action == "delete" and not is_made]:
            if now is not None and len(things) == 1 and is_same(deleted[0].before, now):
                return None
            last = f" Its last value: {dumps(shorten(deleted[0].before, _LAST_VALUE_BYTES))}" * deleted[0].was_read
            raise CannotUndo(f"What is deleted cannot be brought back.{last}")
        if now is None:
            raise CannotUndo("Its thing is not there any more, or has another name.")
        if is_made:
            (tool, args), wanted = self._deletion(writes, things[0], reader, now), None
        elif not all(thing.was_read and thing.before is not None for thing in things):
            raise CannotUndo("Its thing could not be read before it was written.")
        elif wanted := self._old_values(writes, now):
            tool, args = self._update(writes, reader, wanted, now)
        else:
            return None
        named = tuple((write.write_id or 0, write.name) for write in writes)
        return tool, args, Step((tool.address, digest_of_call(args)), named, wanted)

    def call_for_a_file(
        self, writes: Sequence[Entry], reader: Tool, now: Look, has_bytes: Callable[[str], bool]
    ) -> tuple[Tool, Any, Step] | None:
        """As `call_for`, if all its writes were made to it as a file."""
        if (found := content_to_restore(writes, now, has_bytes, takes_text=reader.shows_files)) is None:
            return None
        content, used = found[0], [write.name for write in writes]
        writers = (
            each for each in self._pairing.writers_of(reader) if (each[1].action == "delete") == (content is None)
        )
        if (writer := min(writers, key=lambda each: each[0].address not in used, default=None)) is None:
            raise CannotUndo(f"No tool can {'delete' if content is None else 'write'} its file.")
        tool, args = writer[0], _with_key(writer[1], writes[0], {})
        if content is not None:
            args[BODY if tool.method else "content"] = content
        if not self._may_call(tool, args):
            raise CannotUndo(f"Policy denies {tool.address}.")
        named = tuple((write.write_id or 0, write.name) for write in writes)
        return (
            tool,
            args,
            Step((tool.address, digest_of_call(args)), named, None if content is None else {WHOLE: content}),
        )

    def _old_values(self, writes: Sequence[Entry], now: View) -> View:
        """Of each field that the chain changed. If somebody set it between two writes, theirs is the old value."""
        olds, lefts, is_seen = dict[str, Any](), dict[str, list[Any]](), False
        for write in writes:
            assert write.thing is not None and write.thing.before is not None
            before, left = (
                write.thing.before,
                left_by(write) | self._erased_unseen(write, now) | self._side_effects.of(write),
            )
            if is_opaque(write.thing) and not write.thing.after and now.keys().isdisjoint(left):
                is_seen |= bool(before) and write.thing.was_read_back and len(before) == 1
                if not (is_seen and (len(writes) > 1 or is_same(before, {name: now.get(name) for name in before}))):
                    raise CannotUndo("Its reader does not show what it changed.")
            for name in (name for name in left if name in before or name in now):
                was = before.get(name)
                if name in olds and write.status != "applied" and is_same(was, now.get(name)):
                    continue  # It has replaced nothing, so an edit that came before it still stands.
                if not (name in olds and (is_same(olds[name], was) or any(_fits(each, was) for each in lefts[name]))):
                    olds[name], lefts[name] = was, []
                lefts[name] = [*lefts[name], left[name]] if write.status != "applied" else [left[name]]
        changed = [n for n, old in olds.items() if not all(reads_as(e, old) or is_same(e, old) for e in lefts[n])]
        masked = [
            name for name, old in olds.items() if not is_faithful(old) and (name in changed or _is_set(writes, name))
        ]
        if masked:
            raise CannotUndo(f"The old value of {_named(masked)} was masked or was not text, so it is not known.")
        wanted = {name: olds[name] for name in changed if not is_same(olds[name], now.get(name), by_id=True)}
        if edited := [name for name in wanted if not any(_fits(each, now.get(name)) for each in lefts[name])]:
            old, new, found = (_brief(each) for each in (olds[edited[0]], lefts[edited[0]][-1], now.get(edited[0])))
            raise CannotUndo(
                f"Somebody has changed {_named(edited)} since, or the server stored it in another form: it was {old}, "
                f"was set to {new}, and is now {found}. So {_named(wanted)} stayed."
            )
        return wanted

    def _erased_unseen(self, write: Entry, now: View) -> View:
        """A write that was not read back has erased what is empty now, unless its tool is known not to do that."""
        assert write.thing is not None and write.thing.before is not None
        if write.thing.was_read_back:
            return {}
        before, spared = write.thing.before, self._keeps[write.name] - self._erases[write.name]
        unset = (name for name, old in before.items() if name not in write.thing.places and not is_empty(old))
        suspects = (name for name in unset if name not in spared)
        return {name: now.get(name) for name in suspects if is_empty(now.get(name))}

    def _update(self, writes: Sequence[Entry], reader: Tool, wanted: View, now: View) -> tuple[Tool, Any]:
        used = [write.name for write in writes]
        writers = [each for each in self._pairing.writers_of(reader) if each[1].action == "update"]
        why = f"No tool can set {_named(wanted)}."
        for tool, pair in sorted(writers, key=lambda each: each[0].address not in used):
            taken = self._pairing.taken_by(tool, wanted | now)
            if not wanted.keys() <= taken.keys():
                continue
            if added := [name for name in wanted if (tool.address, name) in self._adds]:
                why = f"{tool.address} adds to {_named(added)}, or sets only a part of it, so it cannot set it back."
            elif not self._may_call(tool, args := self._arguments(writes, tool, pair, wanted, now)):
                why = f"Policy denies {tool.address}."
            elif issues := tool.checker.issues(args):
                why = f"{tool.address} does not take the old value of {issues[0]['path']}."
            else:
                return tool, args
        raise CannotUndo(why)

    def _arguments(self, writes: Sequence[Entry], tool: Tool, pair: Pair, wanted: View, now: View) -> dict[str, Any]:
        """What the tool would erase, or requires, is sent as it is now."""
        own = next((write for write in reversed(writes) if write.name == tool.address), None)
        sent, taken = json.loads(own.args_json) if own else {}, self._pairing.taken_by(tool, wanted | now)
        args = _with_key(pair, writes[0], {n: value for n, value in sent.items() if tool.method and n != BODY})
        at_risk = set(self._erases[tool.address])
        if tool.method == "PUT" or at_risk:
            at_risk = set(taken) - self._keeps[tool.address]
        elif own is not None and own.thing is not None:
            at_risk = set(own.thing.places) - self._keeps[tool.address]
        kept = {n: now[n] for n in taken if n in at_risk and not is_empty(now.get(n)) and is_faithful(now[n])}
        for name, value in (kept | wanted).items():
            sample = value_at(sent, taken[name].path), now.get(name)
            put_at(args, taken[name].path, _as_argument(value, tool.input_schema, taken[name].schema, sample))
        for name in (name for name in wanted if (tool.address, name) in self._merges):
            if isinstance(old := value_at(args, taken[name].path) or {}, dict) and isinstance(now.get(name), dict):
                put_at(args, taken[name].path, dict.fromkeys(now[name]) | old)  # Only a null takes a member away.
        by_path = {each.path: (name, each.schema) for name, each in taken.items()}
        for path in _missing_in(args, tool.input_schema):
            name, schema = by_path.get(path, ("", {}))
            if path in by_path and name in now:
                put_at(
                    args, path, _as_argument(now[name], tool.input_schema, schema, (value_at(sent, path), now[name]))
                )
            elif (value := value_at(sent, path)) is not None:
                put_at(args, path, value)
        return args

    def _deletion(self, writes: Sequence[Entry], first: Thing, reader: Tool, now: View) -> tuple[Tool, Any]:
        if (deleter := self._pairing.deleter_of(reader)) is None:
            raise CannotUndo("It made something new, and no tool deletes that.")
        if not (first.is_new or (first.was_read and first.before is None)):
            raise CannotUndo("Nothing shows that its thing was not there before, so it is not deleted.")
        if not first.after:
            raise CannotUndo("What it made could not be read then, so nothing shows that it is unchanged.")
        made = first.after.copy()
        for write in writes[1:]:
            made |= {name: value for name, value in left_by(write).items() if name in now}
        shown = set(now if first.was_read_back else made.keys() & now.keys())  # A result may lack some of a read's.
        shown |= self._pairing.settable_in(reader, now) & now.keys()
        names = (name for name in sorted(shown) if len(writes) == 1 or not is_time_or_count(name, now[name]))
        if edited := [n for n in names if not (_fits(made.get(n), now[n]) or is_same(made.get(n), now[n], by_id=True))]:
            raise CannotUndo(f"Somebody has changed what it made: {_named(edited)}.")
        tool, pair = deleter
        args = _with_key(pair, writes[0], {})
        for path in _missing_in(args, tool.input_schema):
            if path[-1] in now:
                put_at(args, path, now[path[-1]])
        if not self._may_call(tool, args):
            raise CannotUndo(f"Policy denies {tool.address}.")
        if issues := tool.checker.issues(args):
            raise CannotUndo(f"{tool.address} needs more than is known: {issues[0]['path']}.")
        return tool, args


def _merged_by(write: Entry) -> Iterator[str]:
    """The objects that kept members which the write did not give."""
    assert write.thing is not None
    for name, path in write.thing.places.items():
        if isinstance(after := write.thing.after.get(name), dict) and "id" not in after:
            sent = value_at(json.loads(write.args_json), path)
            if isinstance(sent, dict) and any(not is_empty(after[each]) for each in after.keys() - sent.keys()):
                yield name


def _fits(left: Any, now: Any) -> bool:
    """Only space at the ends is forgiven, since a person's edit can be as small as a comma."""
    if isinstance(left, str) and isinstance(now, str):
        return left.strip() == now.strip() or reads_as(left, now)
    return (
        reads_as(left, now)
        or is_same_in_any_order(left, now)
        or (not isinstance(left, dict) and is_stored_as(left, now))
    )


def _is_set(writes: Sequence[Entry], name: str) -> bool:
    """A masked field reads the same whatever it was set to."""
    return any(
        not is_same(
            value_at(json.loads(write.args_json), write.thing.places[name]), (write.thing.before or {}).get(name)
        )
        for write in writes
        if write.thing is not None and name in write.thing.places
    )


def _with_key(pair: Pair, write: Entry, args: dict[str, Any]) -> dict[str, Any]:
    for name, value in write.thing.key.items() if write.thing else ():
        put_at(args, pair.key.get(name, (name,)), value)
    return args


def _missing_in(args: Mapping[str, Any], root: Mapping[str, Any]) -> list[tuple[str, ...]]:
    """The required arguments that these lack. A required object that is missing counts by its own."""
    missing, pending = [], list[tuple[tuple[str, ...], Any]]([((), root)])
    for path, part in pending:
        schema, given = followed(root, part), value_at(args, path) or {}
        properties, required = schema.get("properties") or {}, listed(schema.get("required"))
        for name in dict.fromkeys([*required, *given]):
            is_object = isinstance(given.get(name), dict) or (name == BODY and name not in given)
            if is_object and len(path) < 2:
                pending.append(((*path, name), properties.get(name)))
            elif name not in given:
                missing.append((*path, name))
    return missing


def _as_argument(value: Any, root: Any, schema: Mapping[str, Any], sample: tuple[Any, Any]) -> Any:
    """A read's value in the form that a write takes. `sample` is what was sent for this field, and how that reads."""
    types, (sent, shown) = types_of(schema), sample
    if value is None:
        empty = _EMPTY | dict.fromkeys(("integer", "number"), 0) if isinstance(shown, dict) else _EMPTY
        return None if "null" in types else next((empty[each] for each in types if each in empty), None)
    if isinstance(value, list):
        first = tuple(each[0] if isinstance(each, list) and each else None for each in sample)
        return [_as_argument(item, root, followed(root, schema.get("items")), (first[0], first[1])) for item in value]
    if not isinstance(value, dict):
        return str(value) if types == ["string"] and type(value) in (int, float) else value
    if "object" in types or (not types and isinstance(sent, dict | None)):
        properties = schema.get("properties")
        return {name: item for name, item in value.items() if not properties or name in properties}
    learned = member_that_is(sent, shown) if isinstance(shown, dict) else None
    members = (learned, *(name for each in types for name in _BY_KIND.get(each, ())))
    return next((value[name] for name in members if name in value), value)


def _brief(value: Any) -> str:
    return dumps(shorten(value, _BRIEF_BYTES))


def _named(names: Iterable[str]) -> str:
    return ", ".join(f"`{name[:60]}`" if name else "its text" for name in list(names)[:5])
