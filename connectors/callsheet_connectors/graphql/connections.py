"""What an answer says of the Relay connections in it. The reply carries that in a header, for paging."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct

Path = tuple[str, ...]  # of keys in the field's value

EACH = "[]"  # In a path, it stands for every item of a list.
HEADER = "callsheet-connections"


class Connection(Struct, frozen=True):
    """One that a call selects."""

    path: Path
    items: str | None  # the key of its nodes or edges, if they are selected
    is_backward: bool

    @property
    def signs(self) -> tuple[str, str]:
        """The fields of its `pageInfo` that say whether there is more, and where."""
        return ("hasPreviousPage", "startCursor") if self.is_backward else ("hasNextPage", "endCursor")


class Connections(Struct, frozen=True, omit_defaults=True):
    """The call's list is the field's own connection, or else the only one that is not inside another list."""

    outermost: tuple[Connection, ...] = ()
    has_more: bool | None = None  # This and the next are about the call's list. None if the answer does not say.
    cursor: Any = None
    cut: tuple[str, ...] = ()  # the others that have more than they show

    @property
    def own(self) -> Connection | None:
        return self.outermost[0] if len(self.outermost) == 1 else None

    @classmethod
    def of(cls, value: Any, selected: Sequence[Connection]) -> "Connections":
        by_path = {each.path: each for each in selected}
        outermost = [by_path[()]] if () in by_path else [each for each in by_path.values() if EACH not in each.path]
        own = outermost[0] if len(outermost) == 1 else None
        others = (each for each in by_path.values() if each is not own and not each.is_backward)
        cut = (each.path for each in others if any(info.get("hasNextPage") for info in _infos_at(value, each.path)))
        info = next(_infos_at(value, own.path), {}) if own else {}
        has_more, cursor = map(info.get, own.signs) if own else (None, None)
        named = tuple(".".join(path).replace(f".{EACH}", EACH) for path in cut)
        return cls(tuple(outermost), has_more if isinstance(has_more, bool) else None, cursor, named)

    @classmethod
    def in_headers(cls, headers: Mapping[str, str]) -> "Connections":
        return msgspec.json.decode(headers.get(HEADER, "{}"), type=cls)

    def as_header(self) -> dict[str, str]:
        return {HEADER: msgspec.json.encode(self).decode()}


def page_address(path: Path, cursor: Any) -> str:
    """Names a page of a nested connection, whose cursor has no place among the call's arguments."""
    return msgspec.json.encode([path, cursor]).decode()


def page_at(address: str) -> tuple[Path, Any]:
    return msgspec.json.decode(address, type=tuple[Path, Any])


def _infos_at(value: Any, path: Path) -> Iterator[dict[str, Any]]:
    if not path:
        yield from [info] if isinstance(value, dict) and isinstance(info := value.get("pageInfo"), dict) else ()
    elif path[0] == EACH:
        yield from (info for item in (value if isinstance(value, list) else ()) for info in _infos_at(item, path[1:]))
    elif isinstance(value, dict):
        yield from _infos_at(value.get(path[0]), path[1:])
