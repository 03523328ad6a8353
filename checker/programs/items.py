"""The items of the checker's server: things with fields, which a person edits too, on a server that has quirks."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal

from callsheet_connectors import clock

Json = dict[str, Any]
Quirk = Literal["erases", "ignores", "lags"]
Author = Literal["nobody", "person", "chain", "undo"]

FIELDS = ("text", "owner", "note")
ITEM_READS, ITEM_WRITES = ("get_item", "list_items"), ("update_item", "create_item", "delete_item")
ITEMS_IN_A_LIST = 3

_LAG_S = 0.3
_TEXT = {"type": "string"}
_REQUIRED = {
    "get_item": ["key"],
    "list_items": ["of"],
    "update_item": ["key", "id"],
    "create_item": ["id"],
    "delete_item": ["key"],
}

ITEM_TOOLS = [
    {
        "name": name,
        "description": f"The ledger's {name}.",
        "inputSchema": {
            "type": "object",
            "properties": {
                "job": {"type": "integer"},
                **dict.fromkeys([*required, *(FIELDS if "id" in required else ())], _TEXT),
                **({"saw": _TEXT} if name == "update_item" else {}),
            },
            "required": ["job", *required],
        },
        "annotations": {"readOnlyHint": name in ITEM_READS},
    }
    for name, required in _REQUIRED.items()
]


class NoSuchItem(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Moment:
    """When something reached the server, and how many writes and decisions had come before it."""

    order: int
    at: float
    writes: int
    decisions: int


@dataclass(frozen=True, slots=True)
class Version:
    value: str
    author: Author
    moment: Moment
    shows_at: float = 0


@dataclass(frozen=True, slots=True)
class Overwrite:
    """A write that took a person's edit away."""

    item: str
    field: str
    edit: Version
    author: Author
    args: Json
    arrived: Moment
    reads: list[Moment]  # of the item, before the write arrived


@dataclass(slots=True)
class Item:
    versions: dict[str, list[Version]]
    made_at: float | None = None  # if the chain made it
    is_deleted: bool = False
    writes: int = 0  # of the chain
    idle_writes: int = 0  # Those of them changed nothing, so there is nothing of theirs to restore.
    reads: list[Moment] = field(default_factory=list)
    was_restored: bool = False  # at some moment of the undo

    def value(self, name: str) -> str:
        return self.versions[name][-1].value

    def shown(self) -> Json:
        now = clock.monotonic()
        fields = {name: [v for v in each if v.shows_at <= now][-1].value for name, each in self.versions.items()}
        return fields | ({} if self.made_at is None else {"created_at": self.made_at})

    def old_values(self, name: str, *, has_lost_an_edit: bool) -> list[str]:
        """What the field was before the chain's latest writes to it. A gateway may never have seen a lost edit."""
        versions = self.versions[name]
        starts = [n for n, (old, new) in enumerate(pairwise(versions)) if new.author == "chain" != old.author]
        if not starts:
            return []
        return [each.value for each in versions[0 if has_lost_an_edit else starts[-1] : starts[-1] + 1]]

    def is_as_before(self, *, has_lost_an_edit: bool) -> bool:
        if self.made_at is not None:
            return self.is_deleted
        olds = {name: self.old_values(name, has_lost_an_edit=has_lost_an_edit) for name in FIELDS}
        return all(self.value(name) in values for name, values in olds.items() if values)

    @property
    def was_edited(self) -> bool:
        return any(each.author == "person" for versions in self.versions.values() for each in versions)


@dataclass(slots=True)
class Items:
    quirk: Quirk | None = None
    by_key: dict[str, Item] = field(default_factory=dict)
    overwrites: list[Overwrite] = field(default_factory=list)
    wrong_undos: list[str] = field(default_factory=list)
    author: Author = "chain"  # of the writes that arrive now
    edits: int = 0
    arrivals: int = 0
    decisions: int = 0
    _events: int = 0

    def now(self) -> Moment:
        self._events += 1
        return Moment(self._events, clock.monotonic(), self.arrivals, self.decisions)

    def perform(self, tool: str, args: Json, arrived: Moment) -> Json:
        """Raises NoSuchItem."""
        if tool == "list_items":
            keys = [f"{args['of']}Item{number}" for number in range(1, ITEMS_IN_A_LIST + 1)]
            return {"items": [self._read(key) for key in keys]}
        if tool == "get_item":
            return self._read(args["key"])
        if tool == "create_item":
            key, moment = f"made{len(self.by_key)}", self.now()
            versions = {name: [Version(args.get(name, ""), "chain", moment)] for name in FIELDS}
            self.by_key[key] = Item(versions, made_at=clock.now(), writes=1)
            return self._read(key)
        item = self._found(args["key"])
        item.writes += self.author == "chain"
        if tool == "delete_item":
            item.is_deleted = True
            for name in FIELDS:
                self._note_overwrite(args, name, "", arrived)
        else:
            before = [item.value(name) for name in FIELDS]
            self._update(item, args, arrived)
            item.idle_writes += self.author == "chain" and before == [item.value(name) for name in FIELDS]
        self.note_restored()
        return {}

    def edit(self, key: str, name: str) -> None:
        self.edits += 1
        item = self.by_key[key]
        value = f"{item.value(name)} edit{self.edits}" if name == "text" else f"edit{self.edits}"
        item.versions[name].append(Version(value, "person", self.now()))

    def note_restored(self) -> None:
        for key, item in self.by_key.items() if self.author == "undo" else ():
            item.was_restored |= item.is_as_before(has_lost_an_edit=self.has_overwritten(key))

    def has_overwritten(self, key: str) -> bool:
        return any(each.item == key for each in self.overwrites)

    def _read(self, key: str) -> Json:
        (item := self._found(key)).reads.append(self.now())
        return {"key": key, **item.shown()}

    def _found(self, key: str) -> Item:
        if key not in self.by_key and "Item" in key:
            first = {"text": "begun", "owner": "ana", "note": "kept"}
            self.by_key[key] = Item({name: [Version(value, "nobody", self.now())] for name, value in first.items()})
        if key not in self.by_key or self.by_key[key].is_deleted:
            raise NoSuchItem
        return self.by_key[key]

    def _update(self, item: Item, args: Json, arrived: Moment) -> None:
        values = ({"note": ""} if self.quirk == "erases" else {}) | {n: args[n] for n in FIELDS if n in args}
        for name, value in values.items():
            if (self.quirk == "ignores" and name == "owner") or value == item.value(name):
                continue
            olds = item.old_values(name, has_lost_an_edit=self.has_overwritten(args["key"]))
            if self.author == "undo" and name in args and value not in olds:
                self.wrong_undos.append(f"{args['key']} never had {value!r} as its {name} before the chain wrote")
            self._note_overwrite(args, name, value, arrived)
            shows_at = clock.monotonic() + _LAG_S * (self.quirk == "lags")
            item.versions[name].append(Version(value, self.author, self.now(), shows_at))

    def _note_overwrite(self, args: Json, name: str, value: str, arrived: Moment) -> None:
        item = self.by_key[args["key"]]
        lost = [word for word in item.value(name).split() if word.startswith("edit") and word not in value.split()]
        for word in lost:
            edit = next(each for each in item.versions[name] if word in each.value.split())
            reads = [each for each in item.reads if each.order < arrived.order]
            self.overwrites.append(Overwrite(args["key"], name, edit, self.author, args, arrived, reads))
