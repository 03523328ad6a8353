"""The thing that a write changes: what a record keeps of it, and which one a call's arguments name."""

import re
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import field

from callsheet.core.values import Value

Named = tuple[str, str]  # an argument's name, and its value as text
Path = tuple[str, ...]  # from a call's arguments to one value
View = dict[str, Any]  # a thing's fields, as one read shows them
Action = Literal["update", "delete", "make"]

WHOLE = ""  # the one field of a thing that is a text or a list

_ID = re.compile(r"(?:^|[_-])(?i:u?u?ids?|numbers?|keys?|paths?|sku)$|[a-z](?:Ids?|IDs?|Number|Key|Path)$")
_NAME = re.compile(r"(?:^|[_-])(?i:(?:file|user)?name|email|slug|title|to|url)$|[a-z](?:Name|Email|Url)$")
_MAX_VALUES = 1_000
_LONGEST_VALUE = 2_000


class CannotUndo(Exception):
    """The message says why."""


class Thing(Value, frozen=True, omit_defaults=True):
    """A write's thing, before and after. A record stores these fields under these names."""

    reader: str  # its address; empty if there is none, and `before` is then what the program had seen
    key: dict[str, Any]  # the reader's arguments
    action: Action = "update"
    was_read: bool = False
    before: View | None = None  # None if it was absent. For an update, it has only what some tool could set.
    places: dict[str, Path] = field(default_factory=dict)  # where each field that the write sets is in its arguments
    was_read_back: bool = False
    is_gone: bool = False
    after: View = field(default_factory=dict)  # what the write did other than it said, or all of a thing that it made
    meanwhile: View = field(default_factory=dict)  # other fields that changed, by this write or by somebody else
    is_new: bool = False  # There is proof that this write made it.
    erased: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    added_to: tuple[str, ...] = ()
    unexplained: tuple[str, ...] = ()  # Nothing that was sent accounts for these, so somebody else may have set them.
    is_a_file: bool = False  # It is read as one.
    old_file: dict[str, Any] | None = None  # the bytes that `before` was read from

    @property
    def name(self) -> str:
        return name_of(self.reader, self.key)


def name_of(reader: str, key: dict[str, Any]) -> str:
    """The same for an id of 7 and one of "7"."""
    return f"{reader} {sorted((name, str(value)) for name, value in key.items())}"


def is_id(name: str) -> bool:
    return _ID.search(name) is not None


def is_naming(name: str) -> bool:
    return is_id(name) or _NAME.search(name) is not None


def file_name_in(argument: str, value: Any) -> str:
    """The last part of a path, or nothing if this argument is no path."""
    is_a_path = isinstance(value, str) and argument.lower().endswith("path")
    return str(value).replace("\\", "/").rpartition("/")[2] if is_a_path else ""


def ids_in(args: Any) -> frozenset[Named]:
    """The arguments that say which thing is meant. A name, which a write can set, counts only without an id."""
    values = list(scalars_in(args))
    ids = [(name, str(value)) for name, value in values if _ID.search(name)]
    return frozenset(ids or ((name, str(value)) for name, value in values if _NAME.search(name)))


def named_values_in(args: Any) -> frozenset[Named]:
    """Its texts, and its numbers that are ids. Other numbers are too often equal by chance."""
    return frozenset(
        (name, str(value)) for name, value in scalars_in(args) if isinstance(value, str) or _ID.search(name)
    )


def values_in(args: Any) -> frozenset[str]:
    """The same without their names. A path also counts as its last part."""
    values = {value for _, value in named_values_in(args)}
    return frozenset(values | {value.replace("\\", "/").rpartition("/")[2] for value in values}) - {""}


def scalars_in(args: Any) -> Iterator[tuple[str, str | int | float]]:
    """At any depth, since a write often holds in a body or a list what another call takes directly."""
    pending: list[tuple[str, Any]] = [("", args)]
    for name, value in pending:
        if isinstance(value, dict | list):
            members = value.items() if isinstance(value, dict) else ((name, item) for item in value)
            pending += (member for member, _ in zip(members, range(_MAX_VALUES - len(pending)), strict=False))
        elif isinstance(value, str):
            if 0 < len(value) <= _LONGEST_VALUE:
                yield name, value
        elif value is not None and not isinstance(value, bool):
            yield name, value
