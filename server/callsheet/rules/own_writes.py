"""What a chain's own writes have left of a thing, so that those changes are not taken for somebody else's."""

import json
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from msgspec import Struct, field

from callsheet.catalog.tool import Tool
from callsheet.rules.entry import Entry
from callsheet.rules.fields import value_at
from callsheet.rules.likeness import is_start_of, is_stored_as, reads_as
from callsheet.rules.readers import Target
from callsheet.rules.sightings import main_key_of
from callsheet.rules.things import Thing, View, file_name_in, is_id, name_of, scalars_in
from callsheet.rules.words import adds, is_time_or_count, nouns_of, plain, sets_fields, words_in

_MAX_OF_A_THING = 50


def left_of(thing: Thing, args: Any) -> View:
    """The fields that a checked write set or changed, as far as is known."""
    return {name: value_at(args, path) for name, path in thing.places.items()} | thing.after


def left_by(write: Entry) -> View:
    return {} if write.thing is None else left_of(write.thing, json.loads(write.args_json or "{}"))


class Left(Struct):
    values: dict[str, list[Any]] = field(default_factory=dict)  # that each field may have, by its plain name
    confirmed: dict[str, int] = field(default_factory=dict)  # the round of the write that a read showed to have set it
    nouns: set[str] = field(default_factory=set)  # of what was added to the thing, such as a label
    has_written: bool = False
    has_come_or_gone: bool = False
    may_be_anything: bool = False  # A write such as `close_issue` does not say which fields it changes.

    def explains(self, name: str, now: Any, *, is_in_a_list: bool = False) -> bool:
        if self.may_be_anything or not self.nouns.isdisjoint(words_in(name)):
            return True
        if self.has_written and plain(name) not in self.values and is_time_or_count(name, now):
            return True
        is_exact = plain(name) in self.confirmed and not is_in_a_list
        return any(
            reads_as(each, now)
            or (not is_exact and (is_stored_as(each, now) or (is_in_a_list and is_start_of(now, each))))
            for each in self.values.get(plain(name), ())
        )

    def has_replaced(self, name: str, seen_in_round: int) -> bool:
        """Whether the value that the program saw is known to be gone, so that only an edit could bring it back."""
        return self.confirmed.get(plain(name), -1) >= seen_in_round


class OwnWrites:
    """It follows the writes of one pass, live and replayed. Nothing is looked into until a check asks."""

    def __init__(self, entry_of: Callable[[int], Entry | None]) -> None:
        self._entry_of = entry_of
        self._unfiled: list[tuple[int, Tool]] = []
        self._files: set[str] = set()
        self._by_value: defaultdict[tuple[str, str], list[tuple[int, Tool, str]]] = defaultdict(list)

    def note(self, number: int, tool: Tool) -> None:
        self._unfiled.append((number, tool))

    def has_written_to(self, file: str) -> bool:
        self._file()
        return file in self._files

    def left_of(self, write: Target, view: View, *, but: int) -> Left:
        self._file()
        left, key = Left(), main_key_of(write)
        thing = name_of(write.pair.reader.address, write.key) if write.pair and write.key is not None else None
        near = self._by_value.get((write.tool.connector, str(key[1]) if key else ""), [])[-_MAX_OF_A_THING:]
        for number, tool, name in dict.fromkeys(near):
            if number == but or (entry := self._entry_of(number)) is None or not entry.may_have_happened:
                continue
            if entry.thing is not None and entry.thing.reader and entry.thing.name == thing:
                _take_checked(left, entry)
            elif key is not None and (isinstance(key[1], str) or _are_alike(name, key[0])):
                _take_other(left, entry, tool, write, view)
        return left

    def _file(self) -> None:
        unfiled, self._unfiled = self._unfiled, []
        for number, tool in unfiled:
            if (entry := self._entry_of(number)) is None or not entry.args_json:
                continue
            named = {str(value): name for name, value in reversed(list(scalars_in(json.loads(entry.args_json))))}
            if entry.thing is not None and not entry.thing.key:
                named[""] = ""
            for value, name in named.items():
                self._by_value[tool.connector, value].append((number, tool, name))
                self._files.add(file_name_in(name, value))


def _take_checked(left: Left, entry: Entry) -> None:
    assert entry.thing is not None
    thing, left.has_written = entry.thing, True
    left.has_come_or_gone |= thing.action != "update" or thing.before is None or thing.is_gone
    is_opaque = thing.action == "update" and thing.places.keys().isdisjoint(thing.before or thing.places)
    left.may_be_anything |= is_opaque and not thing.was_read_back
    for name, value in left_by(entry).items():
        if thing.was_read_back and entry.status == "applied" and name not in thing.unexplained:
            left.values[plain(name)], left.confirmed[plain(name)] = [value], entry.asked_in_round
        else:
            left.values.setdefault(plain(name), []).append(value)
            left.confirmed.pop(plain(name), None)


def _take_other(left: Left, entry: Entry, tool: Tool, write: Target, view: View) -> None:
    """For a write that has the thing's id, and no reader or another one."""
    is_checked = entry.thing is not None and bool(entry.thing.reader)
    is_of_the_kind = nouns_of(tool)[-1:] == nouns_of(write.tool)[-1:]
    if is_checked and is_of_the_kind and entry.thing is not None and entry.thing.action != "make" and write.pair:
        return
    left.has_written = True
    args = json.loads(entry.args_json)
    places = Target(tool, args).places_in(view) if sets_fields(tool) else {}
    key = main_key_of(write)
    shown = {name: path for name, path in places.items() if name in view and value_at(args, path) != (key or "  ")[1]}
    for name, path in shown.items():
        left.values.setdefault(plain(name), []).append(value_at(args, path))
        left.confirmed.pop(plain(name), None)
    left.has_come_or_gone |= is_of_the_kind
    if is_checked or adds(tool):
        left.nouns.update(nouns_of(tool)[-1:])
    elif not shown:
        left.may_be_anything = left.has_come_or_gone = True


def _are_alike(name: str, key: str) -> bool:
    """Numbers are too often equal by chance, unless they stand under like names."""
    return plain(name) == plain(key) or (is_id(name) and words_in(name)[-1:] == words_in(key)[-1:])
