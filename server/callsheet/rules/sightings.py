"""What the program has seen of a thing: in a read that has the write's key, or as the item of a list that has it."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Any

from msgspec import Struct

from callsheet.catalog.tool import Tool
from callsheet.core.digests import digest_of
from callsheet.core.outcomes import Outcome
from callsheet.core.problems import Problem
from callsheet.core.text import dumps
from callsheet.rules.entry import Entry
from callsheet.rules.fields import view_of
from callsheet.rules.looks import REFUSALS, Look, look_at, parsed, value_in
from callsheet.rules.readers import Target
from callsheet.rules.sections import sections_in, with_section
from callsheet.rules.things import Named, Path, View, file_name_in, is_id, is_naming, scalars_in
from callsheet.rules.words import nouns_of, plain, sets_fields, words_in
from callsheet_connectors import replies
from callsheet_connectors.outcomes import Reply

_MAX_OF_A_TOOL = 8  # Of the reads that share an argument with a write, only each tool's latest are looked at.
_FILE = "(file)"
_MAX_LISTS = 20
_MAX_NESTED_VALUES = 1_000
_MAX_LIST_DEPTH = 4
_NAMES_OF_AN_ITEM = ("name", "slug", "login", "username", "key", "id")


class Fresh:
    """A new answer to a read. A list's is looked into once, however many writes ask."""

    def __init__(self, outcome: Outcome, args: dict[str, Any]) -> None:
        self.outcome, self._args = outcome, args
        self._by_name: dict[str, defaultdict[str, list[Any]]] = {}

    @cached_property
    def items(self) -> list[Any]:
        return _items_in(_value_of(self.outcome), self._args)

    def items_with(self, name: str, value: str) -> list[Any]:
        if name not in self._by_name:
            self._by_name[name] = defaultdict(list)
            for item in self.items:
                self._by_name[name][_text_of(_field_of(item, name))].append(item)
        return self._by_name[name].get(value, [])


class Moment(Struct, frozen=True):
    at: float  # by the monotonic clock
    pauses: int  # how many of the program's had ended
    prompts: int


class Read(Struct, eq=False):
    """One of the program's reads, with what its pass knows of how fresh its answer is."""

    number: int  # of its entry
    tool: Tool
    args: dict[str, Any]
    page_url: str | None
    asked: Moment | None  # when its latest answer came; None if it has only been replayed
    is_for_a_file: bool = False
    fresh: Fresh | None = None  # that answer, if the read has been made again


class Sighting(Struct, frozen=True):
    read: Read
    view: View | None  # None if the read failed
    places: dict[str, Path]  # those of the write's fields that it is the latest to show
    item: Named | None = None  # the field and the value by which a list's item is found
    error: str | None = None

    def look_in(self, fresh: Fresh) -> Look | Problem:
        """What another answer to the same read shows."""
        if self.item is None:
            look = look_at(fresh.outcome, self.read.tool, absent_as=self.error)
            return Look(None) if self.view is None and isinstance(look, Problem) and look.code in REFUSALS else look
        if not fresh.items and isinstance(error := value_in(fresh.outcome), Problem):
            return error
        return Look(next((view_of(item, self.read.tool) for item in self._items_in(fresh)), None))

    def refreshed(self, old: Outcome, fresh: Fresh) -> Outcome:
        """The old answer with this one thing as the new one has it, so that the rest of the program stays as it was."""
        if self.item is None or not isinstance(old, Reply):
            return fresh.outcome
        value = _value_of(old)
        if sections_in(value, self.read.args) and (sections := self._items_in(fresh)):
            value = with_section(value, self.read.args, sections[0])
        for items in _lists_in(value):
            if (place := next((n for n, item in enumerate(items) if self._is_the_item(item)), None)) is not None:
                items[place : place + 1] = self._items_in(fresh)[:1]
                break
        return replies.with_other_value(old, dumps(value))

    def _items_in(self, fresh: Fresh) -> list[Any]:
        return list(filter(self._is_the_item, fresh.items_with(*self.item) if self.item else ()))

    def _is_the_item(self, item: Any) -> bool:
        """A list across projects can have the same number twice, and then the item's own id tells them apart."""
        if not isinstance(item, dict) or self.item is None or _text_of(_field_of(item, self.item[0])) != self.item[1]:
            return False
        return bool(view_of(item, self.read.tool).get("id") == (self.view or {}).get("id"))


class Sightings:
    """It follows the answers of one pass. Nothing is looked into until a write asks."""

    def __init__(self, entry_of: Callable[[int], Entry | None]) -> None:
        self._entry_of = entry_of
        self._reads: defaultdict[str, list[Read]] = defaultdict(list)  # by connector
        self._unfiled: list[Read] = []
        self._by_argument: defaultdict[tuple[str, Named], dict[str, list[Read]]] = defaultdict(dict)
        self._counts: defaultdict[str, int] = defaultdict(int)  # of each tool's reads
        self._nested_names: set[str] = set()  # of the arguments that are lists or objects
        # By connector and key: how many reads have been looked into, and where each value of that key was found.
        self._indexed: defaultdict[tuple[str, str], int] = defaultdict(int)
        self._items: defaultdict[tuple[str, Named], list[tuple[Read, str, int]]] = defaultdict(list)
        self._items_of = lru_cache(maxsize=4)(self._parse_items)

    def note(self, read: Read) -> None:
        self._reads[read.tool.connector].append(read)
        self._unfiled.append(read)
        self._counts[read.tool.address] += 1

    def has_any(self, connector: str) -> bool:
        return connector in self._reads

    def has_shrunk(self, read: Read, fresh: Fresh) -> bool:
        """Only then is a missing item gone. Otherwise it may have moved to another page, or past a limit."""
        return self._counts[read.tool.address] == 1 and len(fresh.items) < len(self._items_of(read))

    def outcome_of(self, read: Read) -> Outcome | None:
        entry = self._entry_of(read.number)
        return entry.outcome.value() if entry and entry.outcome else None

    def look_into_lists(self, write: Target) -> Iterator[None]:
        """Exhaust it before `of`. It yields after each answer."""
        if (key := main_key_of(write)) is None or not (write.pair or write.deletes or sets_fields(write.tool)):
            return
        connector, names = write.tool.connector, names_in_an_item(key[0])
        while (count := self._indexed[connector, key[0]]) < len(self._reads[connector]):
            self._indexed[connector, key[0]] += 1
            items = self._items_of(read := self._reads[connector][count])
            name = next((each for each in names if items and _field_of(items[0], each) is not None), "")
            for place, item in enumerate(items if name else ()):
                self._items[connector, (key[0], _text_of(_field_of(item, name)))].append((read, name, place))
            yield

    def of(self, write: Target, asked_in_round: int, has_written_to: Callable[[str], bool]) -> list[Sighting]:
        """The latest that show each field which the write sets. Reads with the write's own noun go first.

        `has_written_to` tells the names of files that the chain has written, under whichever spelling of their paths.
        """
        reads = self._with_key_of(write) or self._of_the_same_file(write, has_written_to)
        found: list[tuple[Read, str, int]] = [(read, "", 0) for read in reads]
        if (key := main_key_of(write)) is not None:
            found += self._items.get((write.tool.connector, (key[0], _text_of(key[1]))), [])[-_MAX_LISTS:]
        noun, sightings, covered = nouns_of(write.tool)[-1:], list[Sighting](), set[Path]()
        ranked = [
            ((nouns_of(each[0].tool)[-1:] == noun or (write.pair and each[0].tool is write.pair.reader), came), each)
            for each in found
            if (came := self._round_of(each[0])) is not None and came <= asked_in_round
        ]
        for _, (read, name, place) in sorted(ranked, key=lambda each: (bool(each[0][0]), each[0][1]), reverse=True):
            sighting = self._in_list(write, read, name, place, found) if name else self._in_answer(write, read)
            if sighting is None:
                continue
            if sighting.view is None or write.deletes:
                return sightings or [sighting]
            shown = {n: path for n, path in sighting.places.items() if n in sighting.view and path not in covered}
            if shown or not sightings:
                sightings.append(Sighting(read, sighting.view, shown, sighting.item))
                covered.update(shown.values())
            if covered.issuperset(sighting.places.values()):
                break
        return sightings

    def with_all_arguments_in(self, write: Target) -> list[Read]:
        self._file()
        near = self._sharing(write.tool.connector, _arguments_in(write.args, self._nested_names))
        return [read for read in near if recur_in(read.args, write.args)]

    def _file(self) -> None:
        for read in self._unfiled:
            self._nested_names.update(name for name, value in read.args.items() if isinstance(value, dict | list))
            files = [(_FILE, file) for each in read.args.items() if (file := file_name_in(*each))]
            for argument in _arguments_of(read) + files or [("", read.tool.name)]:
                self._by_argument[read.tool.connector, argument].setdefault(read.tool.name, []).append(read)
        self._unfiled.clear()

    def _sharing(self, connector: str, arguments: frozenset[Named]) -> list[Read]:
        by_tool = (self._by_argument.get((connector, each), {}) for each in arguments)
        reads = {read for filed in by_tool for of_a_tool in filed.values() for read in of_a_tool[-_MAX_OF_A_TOOL:]}
        return sorted(reads, key=lambda read: read.number)

    def _with_key_of(self, write: Target) -> list[Read]:
        self._file()
        if write.pair is not None and write.key is not None:
            needed = [name for name in write.key if name in write.pair.required or not write.pair.required]
            names = [{name, write.pair.key[name][-1]} for name in needed]
            key = [{(name, _text_of(write.key[its])) for name in both} for its, both in zip(needed, names, strict=True)]
            near = self._sharing(write.tool.connector, frozenset({("", write.pair.reader.name)}.union(*key)))
            return [read for read in near if _has_key(read, key, write) and (key or read.tool is write.pair.reader)]
        if not (naming := frozenset((n, _text_of(value)) for n, value in scalars_in(write.args) if is_naming(n))):
            return []
        return [read for read in self._sharing(write.tool.connector, naming) if _shares_key(read, naming, write)]

    def _of_the_same_file(self, write: Target, has_written_to: Callable[[str], bool]) -> list[Read]:
        """A program may read by a relative path, and write by the whole one."""
        if len(write.key or ()) != 1 or (key := main_key_of(write)) is None or not (file := file_name_in(*key)):
            return []
        near = self._sharing(write.tool.connector, frozenset({(_FILE, file)}))
        same = [read for read in near if _may_be_one_file(str(read.args.get(key[0])), key[1])]
        return same if same and not has_written_to(file) else []

    def _round_of(self, read: Read) -> int | None:
        entry = self._entry_of(read.number)
        return entry.arrival.round if entry and entry.arrival else None

    def _in_answer(self, write: Target, read: Read) -> Sighting | None:
        if (outcome := self.outcome_of(read)) is None:
            return None
        if isinstance(error := value_in(outcome), Problem):
            return Sighting(read, None, {}, error=error.message) if error.code in REFUSALS else None
        look = look_at(outcome, read.tool)
        if not isinstance(look, Look):
            return None
        return Sighting(read, None, {}) if look.view is None else _sighting(write, read, look.view, None)

    def _in_list(
        self, write: Target, read: Read, name: str, place: int, found: list[tuple[Read, str, int]]
    ) -> Sighting | None:
        key, items = write.key or {}, self._items_of(read)
        if any(own in read.args and _text_of(read.args[own]) != _text_of(value) for own, value in key.items()):
            return None
        if len(alike := [each for other, by, each in found if other is read and by]) > 1:
            fitting = [n for n in alike if all(_text_of(value) in dumps(items[n]) for value in key.values())]
            if fitting != [place]:
                return None
        return _sighting(write, read, view_of(items[place], read.tool), (name, _text_of(_field_of(items[place], name))))

    def _parse_items(self, read: Read) -> list[Any]:
        outcome = self.outcome_of(read)
        value_json = None if outcome is None else value_in(outcome)
        has_a_list = any(isinstance(value, list) for value in read.args.values())
        may_have_items = isinstance(value_json, str) and (has_a_list or "[" in value_json)
        return _items_in(parsed(str(value_json)), read.args) if may_have_items else []


def recur_in(read_args: Any, write_args: Any) -> bool:
    """Whether a read's arguments, at least one, are all among a write's, so that it may be of the same thing."""
    if not (read_args and isinstance(read_args, dict)):
        return False
    return _arguments_in(write_args, read_args).issuperset((name, _text_of(each)) for name, each in read_args.items())


def _arguments_in(args: Any, nested_names: Container[str]) -> frozenset[Named]:
    """At any depth, since a write often holds in a body or a list what a read takes directly."""
    found, pending = set[Named](), [args] if isinstance(args, dict | list) else []
    for value in pending:
        for name, item in value.items() if isinstance(value, dict) else (("", item) for item in value):
            if name and (not isinstance(item, dict | list) or name in nested_names):
                found.add((name, _text_of(item)))
            if isinstance(item, dict | list) and len(pending) < _MAX_NESTED_VALUES:
                pending.append(item)
    return frozenset(found)


def _arguments_of(read: Read) -> list[Named]:
    return [(name, _text_of(value)) for name, value in read.args.items()]


def main_key_of(write: Target) -> tuple[str, Any] | None:
    """The argument that tells the thing from the others of its list: `number`, and not `repo`."""
    if write.pair is not None and write.key:
        named = [(name, write.key[name]) for name in write.pair.required or write.key]
        if (last := write.pair.reader.path.rpartition("{")[2].partition("}")[0]) in write.key:
            return last, write.key[last]
    else:
        named = [(name, value) for name, value in scalars_in(write.args) if is_naming(name)]
    noun, ids = nouns_of(write.tool)[-1:], [each for each in named if is_id(each[0])]
    own = (each for each in ids if words_in(each[0])[:-1] in ((), noun))
    return next(own, None) or next(reversed(ids), None) or next(reversed(named), None)


def _sighting(write: Target, read: Read, view: View, item: Named | None) -> Sighting:
    places = write.places_in(view) if write.pair or sets_fields(write.tool) else {}
    return Sighting(read, view, places, item)


def _has_key(read: Read, key: list[set[Named]], write: Target) -> bool:
    """A read with another id besides, or with another value for the same name, is of another thing."""
    arguments, known = set(_arguments_of(read)), {(name, _text_of(value)) for name, value in (write.key or {}).items()}
    others = (name for name, _ in arguments - known.union(*key))
    return all(each & arguments for each in key) and not any(is_id(n) or n in (write.key or ()) for n in others)


def _may_be_one_file(one: str, other: str) -> bool:
    short, long = sorted((posixpath.normpath(each.replace("\\", "/")) for each in (one, other)), key=len)
    return short == long or (long.endswith(f"/{short}") and (long.startswith("/") or long[1:2] == ":"))


def _shares_key(read: Read, naming: frozenset[Named], write: Target) -> bool:
    """`get_project` says nothing of the issue that `update_issue` names within that project."""
    own = {each for each in _arguments_of(read) if is_naming(each[0])}
    nouns, its_nouns = set(nouns_of(write.tool)), set(nouns_of(read.tool))
    is_foreign = nouns and its_nouns and nouns.isdisjoint(its_nouns)
    return own <= naming and not (is_foreign and any(is_id(name) for name, _ in naming - own))


@lru_cache(maxsize=256)
def names_in_an_item(key: str) -> tuple[str, ...]:
    """What a list's items may call the write's key: `issue_number` is `number` there, and `repo` is `name`."""
    last = "".join(words_in(key)[-1:])
    others = ("number",) if last == "index" else (last,) if is_id(key) else _NAMES_OF_AN_ITEM
    return tuple(dict.fromkeys([key, plain(key), "_".join(words_in(key)), *others]))


def _field_of(item: Any, name: str) -> Any:
    for holder in (item, item.get("node"), item.get("data"), item.get("attributes"), item.get("fields")):
        if isinstance(holder, dict) and not isinstance(holder.get(name), dict | list | None):
            return holder[name]
    return None


def _lists_in(value: Any, depth: int = 1) -> Iterator[list[Any]]:
    if isinstance(value, list):
        yield value
    elif isinstance(value, Mapping) and depth < _MAX_LIST_DEPTH:
        for member in value.values():
            yield from _lists_in(member, depth + 1)


def _items_in(value: Any, args: dict[str, Any]) -> list[dict[str, Any]]:
    return [item for items in _lists_in(value) for item in items if isinstance(item, dict)] or sections_in(value, args)


def _value_of(outcome: Outcome) -> Any:
    return parsed(value_json) if isinstance(value_json := value_in(outcome), str) else None


def _text_of(value: Any) -> str:
    return digest_of(value) if isinstance(value, dict | list) else str(value)
