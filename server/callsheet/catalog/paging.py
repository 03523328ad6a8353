"""The arguments by which a tool could be asked for its next page, as their names and types show them."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct

from callsheet.catalog.refs import followed, types_in

Path = tuple[str, ...]


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


# Every name here is as `plain` gives it. Of several that a tool has, the first is taken.
_CURSORS = _names(
    """cursor pagetoken nextpagetoken nexttoken aftercursor startcursor nextcursor pagecursor continuationtoken
    paginationtoken continuation pagingtoken startingtoken skiptoken pageafter cursormark scrollid exclusivestartkey
    nextpage pageinfo paginationkey"""
)
_MAY_BE_CURSORS = _names("after afterid marker continue bookmark next startafter startkey from start page offset token")
NUMBERS = _names("page pagenumber pagenum pageno pageindex currentpage pagenr pageidx")
OFFSETS = _names("offset skip startat startindex pageoffset startposition resultoffset firstresult sysparmoffset")
_MAY_BE_OFFSETS = _names("start from first")  # only beside a page's size, since they can be times too
_SIZES = _names(
    """limit perpage pagesize pagelimit maxresults maxitems pagelen top size count max maxcount take rows first
    itemsperpage hitsperpage numresults maxkeys"""
)
_WRAPPERS = _names("body params parameters query options pagination paging page request input args arguments variables")
_MAX_DEPTH = 3


def plain(name: str) -> str:
    """So that `page_size`, `pageSize` and `page[size]` are one name."""
    return re.sub(r"[^a-z0-9]", "", name.lower())


class Argument(Struct, frozen=True):
    path: Path
    types: tuple[str, ...] = ()  # empty if it takes any
    least: int = 0  # for an offset, that of the first item

    @property
    def takes_text(self) -> bool:
        return not self.types or "string" in self.types

    @property
    def takes_numbers(self) -> bool:
        return not self.types or "integer" in self.types or "number" in self.types

    def value_in(self, args: Any) -> Any:
        for name in self.path:
            args = args.get(name) if isinstance(args, dict) else None
        return args

    def set_in(self, args: dict[str, Any], value: Any) -> dict[str, Any]:
        """A copy, with the value in the type that this takes. None leaves it out."""
        name, *rest = self.path
        if rest:
            inner = own if isinstance(own := args.get(name), dict) else {}
            value = Argument(tuple(rest), self.types).set_in(inner, value)
        elif type(value) is int and not self.takes_numbers:
            value = str(value)
        elif isinstance(value, str) and not self.takes_text and re.fullmatch(r"-?[0-9]{1,30}", value):
            value = int(value)
        return {key: item for key, item in (args | {name: value}).items() if key != name or value is not None}


class PagingArguments:
    def __init__(self, schema: Mapping[str, Any]) -> None:
        self.by_name: dict[str, Argument] = {}
        for name, argument in _arguments_in(schema):
            self.by_name.setdefault(name, argument)
        counting = {name: each for name, each in self.by_name.items() if not {"boolean", "object"} & {*each.types}}
        texts = {name: each for name, each in self.by_name.items() if each.takes_text or name in _CURSORS}
        self.size = _first(counting, _SIZES)
        self.cursor = _first(texts, _CURSORS + _MAY_BE_CURSORS)
        self.last_id = self.by_name.get("startingafter")
        self.number = _first(counting, NUMBERS)
        doubtful = {name: each for name, each in counting.items() if each.takes_numbers and each is not self.size}
        self.offset = _first(counting, OFFSETS) or (self.size and _first(doubtful, _MAY_BE_OFFSETS))
        is_cursor_sure = _first(texts, _CURSORS + (("after", "marker", "continue") if self.size else ())) is not None
        self.are_there = is_cursor_sure or any((self.last_id, self.number, self.offset))

    def named(self, dotted: str) -> Argument:
        """The one that an entry's `paging` names. A field of the body needs no `body.` in front."""
        known = self.by_name.values()
        exact = (each for each in known if dotted in (".".join(each.path), ".".join(each.path[1:])))
        return min(exact, key=lambda each: len(each.path), default=Argument(tuple(dotted.split("."))))


def _first(arguments: Mapping[str, Argument], names: tuple[str, ...]) -> Argument | None:
    return next((arguments[name] for name in names if name in arguments), None)


def _arguments_in(root: Mapping[str, Any]) -> Iterator[tuple[str, Argument]]:
    """The outermost first."""
    levels: list[tuple[Path, Mapping[str, Any]]] = [((), followed(root, root))]
    for path, schema in levels:
        for name, written in properties.items() if isinstance(properties := schema.get("properties"), dict) else ():
            own = followed(root, written)
            if own.get("properties") and len(path) < _MAX_DEPTH and plain(name) in _WRAPPERS:
                levels.append(((*path, name), own))
            elif "date" not in str(own.get("format")):
                least = int(1 in (own.get("minimum"), own.get("default")))
                argument = Argument((*path, name), tuple(types_in(root, written)), least)
                yield "page" * (path[-1:] == ("page",)) + plain(name), argument
