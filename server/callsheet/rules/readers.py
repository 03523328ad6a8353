"""Pairs a write with its reader, which is the read that shows the thing that the write changes.

The first of these is the reader: what the entry's `readers` names; the GET of the write's own path; a read with the
same noun, which in GraphQL needs no verb. A write that makes a thing is paired too, with the reader of the delete
that would take it back.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

from callsheet.catalog.names import Spellings
from callsheet.catalog.refs import followed, listed
from callsheet.catalog.tool import Tool
from callsheet.core.values import Value
from callsheet.rules.fields import BODY, Taken, fields_taken, places_of, value_at
from callsheet.rules.things import Action, Path, View, is_naming
from callsheet.rules.words import DELETING, READING, SETTING, deletes, nouns_of, sets_fields, words_in
from callsheet_connectors.files import is_file
from callsheet_connectors.spec import NamedReader

_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
# A read that took one of these from a write would carry the write out, as `read_query` would for `write_query`.
_OF_A_STATEMENT = frozenset({"query", "sql", "statement", "command", "script", "code", "cypher", "prompt"})
_OF_A_VALUE = frozenset({"content", "text", "body", "data", "value"})
_HOLDERS_OF_A_KEY = ("pk_columns", "where", "identifier", "input")
_ABOUT_A_THING = frozenset({"info", "metadata", "stat"})


class Pair(Value, frozen=True):
    reader: Tool
    key: Mapping[str, Path]  # where in the write's arguments each of the reader's stands
    action: Action
    required: tuple[str, ...]  # of the reader's arguments; what `key` lacks of them, the write's result gives


class Target(Value, frozen=True):
    """One write, and the thing that it names."""

    tool: Tool
    args: dict[str, Any]
    pair: Pair | None = None
    key: dict[str, Any] | None = None  # the reader's arguments, if the write has them all

    @property
    def key_paths(self) -> list[Path]:
        return [path for name, path in self.pair.key.items() if name in (self.key or ())] if self.pair else []

    @property
    def deletes(self) -> bool:
        return self.pair.action == "delete" if self.pair else deletes(self.tool)

    @property
    def sends_a_file(self) -> bool:
        """Whether its whole body is one, so that its thing is a file too."""
        return self.tool.method == "PUT" and is_file(self.args.get(BODY))

    def places_in(self, view: View) -> dict[str, Path]:
        return {} if self.deletes else places_of(self.tool, self.args, [*self.key_paths, *_no_fields(self.tool)], view)


class Pairing:
    """For the tools of one connector."""

    def __init__(
        self,
        tools: Spellings[Tool],
        named: Mapping[str, NamedReader | None] | Literal[False],
        may_read: Callable[[Tool], bool],
    ) -> None:
        """`may_read` tells the reads that policy allows unasked."""
        self.tools, self._named, self._may_read = tools, named, may_read
        self._pairs: dict[str, Pair | None] = {}
        self._writers: dict[str, list[tuple[Tool, Pair]]] = {}
        self._taken: dict[tuple[str, tuple[str, ...]], dict[str, Taken]] = {}

    def of(self, write: Tool) -> Pair | None:
        if write.name not in self._pairs:
            self._pairs[write.name] = None  # A tool is never its own delete.
            self._pairs[write.name] = next((pair for pair in self._candidates(write) if pair is not None), None)
        return self._pairs[write.name]

    def target_of(self, write: Tool, args: dict[str, Any]) -> Target:
        if (pair := self.of(write)) is None:
            return Target(write, args)
        if not _parameters_of(pair.reader) and not pair.key and not pair.reader.method:
            pair = pair.replaced(key={name: (name,) for name in args if is_naming(name)})
        given = {name: value for name, path in pair.key.items() if (value := value_at(args, path)) is not None}
        key = {n: value for n, value in given.items() if n in pair.required or not isinstance(value, dict | list)}
        return Target(write, args, pair, key if key.keys() >= set(pair.required) else None)

    def writers_of(self, reader: Tool) -> list[tuple[Tool, Pair]]:
        """The tools that update or delete what it reads."""
        if reader.name not in self._writers:
            named = filter(None, map(self.tools.get, self._named or ()))
            near = dict.fromkeys([*self._by_subject[_subject_of(reader)], *named])
            pairs = ((tool, self.of(tool)) for tool in near if not self._may_read(tool))
            found = [(tool, pair) for tool, pair in pairs if pair and pair.reader is reader and pair.action != "make"]
            self._writers[reader.name] = found
        return self._writers[reader.name]

    def deleter_of(self, reader: Tool) -> tuple[Tool, Pair] | None:
        return next((each for each in self.writers_of(reader) if each[1].action == "delete"), None)

    def taken_by(self, write: Tool, view: View) -> dict[str, Taken]:
        if (known := self._taken.get(asked := (write.name, tuple(view)))) is None:
            pair = self.of(write)
            key_paths = [pair.key[name] for name in pair.required if name in pair.key] if pair else []
            known = self._taken[asked] = fields_taken(write, [*key_paths, *_no_fields(write)], view)
        return known

    def settable_in(self, reader: Tool, view: View) -> set[str]:
        """The fields of its thing that some tool could set."""
        updates = (tool for tool, pair in self.writers_of(reader) if pair.action == "update")
        return set[str]().union(*(self.taken_by(tool, view) for tool in updates))

    def likely_reader_of(self, write: Tool) -> Pair | None:
        """This is only for advice to a person: a read that shares a noun, and needs only what the write has."""
        nouns = set(nouns_of(write))
        reads = (tool for tool in self.tools if self._may_read(tool) and _reads_a_thing(tool))
        if write.method or not (sets_fields(write) or deletes(write)):
            return None
        near = sorted((tool for tool in reads if not nouns or nouns & set(nouns_of(tool))), key=_rank_of)
        return next(filter(None, (_guessed(write, tool) for tool in near)), None)

    @cached_property
    def _by_subject(self) -> defaultdict[str, list[Tool]]:
        by_subject = defaultdict(list)
        for tool in self.tools:
            by_subject[_subject_of(tool)].append(tool)
        return by_subject

    def _candidates(self, write: Tool) -> Iterator[Pair | None]:
        if self._named is False:
            return
        if write.name in self._named:
            named = self._named[write.name]
            if named is not None and (reader := self.tools.get(named.tool)) is not None and self._may_read(reader):
                yield _paired(write, reader, {its: tuple(own.split(".")) for its, own in named.args.items()})
            return
        words, near = set(words_in(write.name)), self._by_subject[_subject_of(write)]
        if write.method in ("PUT", "PATCH", "DELETE") or (write.method == "POST" and write.path.endswith("}")):
            yield from (_of_one_path(write, tool) for tool in near if tool.method == "GET" and self._may_read(tool))
        elif write.method == "POST":
            below = self._by_subject[f"{_subject_of(write)}/{{}}"]
            yield from (self._making(write, tool) for tool in below if tool.method == "DELETE")
        elif write.graphql and words & (SETTING | DELETING):
            same = (tool for tool in near if nouns_of(tool) == nouns_of(write) and self._may_read(tool))
            yield from (_guessed(write, tool) for tool in sorted(same, key=_rank_of) if _reads_a_thing(tool))
        elif not write.method and words & (SETTING | DELETING):
            reads = (tool for tool in near if READING.intersection(words_in(tool.name)) and self._may_read(tool))
            fitting = (tool for tool in reads if set(nouns_of(write)) <= set(nouns_of(tool)) and nouns_of(write))
            yield from (_guessed(write, tool) for tool in sorted(fitting, key=_rank_of))
        elif not write.method and "create" in words:
            same = (tool for tool in near if "delete" in words_in(tool.name) and nouns_of(tool) == nouns_of(write))
            yield from (self._making(write, tool) for tool in same)

    def _making(self, write: Tool, delete: Tool) -> Pair | None:
        if (pair := self.of(delete)) is None:
            return None
        placed = dict(zip(_PLACEHOLDER.findall(pair.reader.path), _PLACEHOLDER.findall(write.path), strict=False))
        shared = {name: name for name in pair.key if name in _parameters_of(write)}
        key: dict[str, Path] = {its: (own,) for its, own in (placed if write.method else shared).items()}
        return Pair(pair.reader, key, "make", pair.required)


def _subject_of(tool: Tool) -> str:
    """A write and its reader have the same: a path without the names of its parameters, or a main noun."""
    return _PLACEHOLDER.sub("{}", tool.path).rstrip("/") if tool.method else "".join(nouns_of(tool)[-1:])


def _reads_a_thing(read: Tool) -> bool:
    if read.graphql:
        return bool(read.graphql["select"]) and "[" not in read.graphql["type"] and not read.pages
    return not READING.isdisjoint(words_in(read.name))


def _no_fields(write: Tool) -> list[Path]:
    """The arguments of a mutation that say only what its answer is to hold."""
    return [(write.graphql["select"],), ("input", "clientMutationId")] if write.graphql else []


def _rank_of(read: Tool) -> tuple[bool, bool, int]:
    is_deprecated = read.is_deprecated or "deprecated" in f"{read.title} {read.description[:300]}".lower()
    return is_deprecated, not _ABOUT_A_THING.isdisjoint(words_in(read.name)), len(words_in(read.name))


def _of_one_path(write: Tool, get: Tool) -> Pair | None:
    placed = zip(_PLACEHOLDER.findall(get.path), _PLACEHOLDER.findall(write.path), strict=True)
    return _paired(write, get, {its: (own,) for its, own in placed})


def _guessed(write: Tool, read: Tool) -> Pair | None:
    if (pair := _paired(write, read, {})) is None or not pair.required:
        return None
    if any(_OF_A_STATEMENT.intersection(words_in(name)[-1:]) and not is_naming(name) for name in pair.required):
        return None
    if write.graphql and (own_id := _places_in(write).get("id")) and own_id not in pair.key.values():
        return None  # Beside an id, a `login` is the thing's new one.
    choices = ((_choices_of(write, name), _choices_of(read, name)) for name in pair.required)
    if any(own and its and not any(each in its for each in own) for own, its in choices):
        return None  # As a `method` that is "update" in one and "get" in the other, it names no thing.
    unfit = _OF_A_STATEMENT | _OF_A_VALUE
    return pair.replaced(key={n: path for n, path in pair.key.items() if n in pair.required or n not in unfit})


def _paired(write: Tool, reader: Tool, given: Mapping[str, Path]) -> Pair | None:
    own, its = _parameters_of(write), _parameters_of(reader)
    schema = followed(reader.input_schema, reader.input_schema)
    needed = (name for name in listed(schema.get("required")) if isinstance(name, str))
    required = [name for name in needed if not (isinstance(its.get(name), dict) and "default" in its[name])]
    shared = [name for name in its if (name in own or not own) and not (write.method and name == BODY)]
    key: dict[str, Path] = {name: (name,) for name in shared}
    if write.graphql:
        places = _places_in(write)
        required = required or [name for name in ("id",) if name in its and name in places and not given]
        key = {name: places[name] for name in required or [*filter(is_naming, shared)] if name in places}
    key |= given
    if not key.keys() >= set(required):
        return None
    return Pair(reader, key, "delete" if deletes(write) else "update", tuple(dict.fromkeys([*required, *given])))


def _places_in(mutation: Tool) -> dict[str, Path]:
    """Its arguments, and the fields of those that are input objects. `issueId` is also the `id` of `updateIssue`."""
    root, own = mutation.input_schema, _parameters_of(mutation)
    places: dict[str, Path] = {name: (name,) for name in own if (name,) not in _no_fields(mutation)}
    for holder in sorted(own, key=lambda name: name not in _HOLDERS_OF_A_KEY):
        for name, part in (followed(root, own[holder]).get("properties") or {}).items():
            if not followed(root, part).get("properties"):  # An object there is a filter.
                places.setdefault(name, (holder, name))
    named = [path for name, path in places.items() if words_in(name) == (*nouns_of(mutation), "id")]
    return {"id": named[0]} | places if named else places


def _choices_of(tool: Tool, name: str) -> Sequence[Any]:
    return listed(followed(tool.input_schema, _parameters_of(tool).get(name)).get("enum"))


def _parameters_of(tool: Tool) -> Mapping[str, Any]:
    properties = followed(tool.input_schema, tool.input_schema).get("properties")
    return properties if isinstance(properties, Mapping) else {}
