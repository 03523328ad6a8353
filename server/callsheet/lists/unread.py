"""Notices a plain call whose answer says that there is more, when the program asks for no more."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct

from callsheet.catalog.tool import Tool
from callsheet.lists.items import list_in, value_at
from callsheet.lists.signs import may_say_more, signs_in
from callsheet.lists.ways import first_place, named_items, named_next
from callsheet_connectors.graphql.connections import Connections
from callsheet_connectors.jsontext import decode, encode
from callsheet_connectors.spec import NamedPaging

_MAX_LISTS = 1_000
_BY_THE_RULES = NamedPaging()
_NESTED_CURSOR = re.compile(r'\bafter\s*:\s*(?:"[^"]*"|null)')


class _Read(Struct):
    """The calls for one list, whose answers may come in any order."""

    items: int = 0
    pages: int = 0
    total: int | None = None
    has_ended: bool = False
    has_what_it_asked_for: bool = True


class UnreadPages:
    def __init__(self) -> None:
        self._lists: dict[tuple[str, int], _Read] = {}
        self._tools: set[str] = set()  # of those lists
        self._cut: dict[str, str] = {}  # by tool, a nested connection that has more than it showed

    def note_call(
        self, tool: Tool, args: dict[str, Any], value_json: str, headers: Mapping[str, str], named: NamedPaging | None
    ) -> None:
        """`named` is what the tool's entry says of its pages."""
        self.note_nested(tool, headers)
        if tool.graphql and named is None and (said := Connections.in_headers(headers)).outermost:
            self._note_connection(tool, args, value_json, said)
            return
        named = named or _BY_THE_RULES
        if not (named.next or may_say_more(value_json, headers) or tool.address in self._tools):
            return
        value, arguments = decode(value_json.encode()), tool.paging
        found = list_in(value, tool.name, named_items(named))
        place = first_place(args, arguments, named)
        signs = signs_in(value, headers, found, arguments, place.text)
        if named.next is not None:
            signs.has_sure_cursor |= not found.is_empty and named_next(value, named) is not None
            signs.names_no_next = not signs.lead_on
        if found.items is None and not found.arrays and not signs.has_sure_cursor:
            return
        read, count = self._list_of(tool, args, named), len(found.items or ())
        asked = arguments.size and arguments.size.value_in(args)
        read.items, read.pages, read.total = read.items + count, read.pages + 1, signs.total
        before = (
            place.position if place.counting == "offset" else max(place.position - 1, 0) * max(count, _number(asked))
        )
        is_midway = place.position > 1 and place.counting == "number" and not asked
        if signs.flag is not None or signs.lead_on or signs.names_no_next:
            is_spent = signs.total is not None and found.items is not None and read.items >= signs.total
            says_more = signs.flag or (signs.flag is None and signs.lead_on and not is_spent)
        elif signs.pages is not None:
            says_more = max(read.pages, place.position if place.counting == "number" else 0) < signs.pages
        else:
            is_short = found.items is not None and max(read.items, before + count) < (signs.total or 0)
            says_more = is_short and not found.is_empty and not (is_midway and read.pages == 1)
        read.has_ended |= not says_more
        read.has_what_it_asked_for &= 0 < _number(asked) <= count

    def note_nested(self, tool: Tool, headers: Mapping[str, str]) -> None:
        if tool.graphql and (cut := Connections.in_headers(headers).cut):
            self._cut.setdefault(tool.address, cut[0])

    def note_walk(self, tool: Tool, args: dict[str, Any], named: NamedPaging | None) -> None:
        if tool.address in self._tools:
            self._list_of(tool, args, named or _BY_THE_RULES).has_ended = True

    def warnings(self) -> Iterator[str]:
        """One for each tool."""
        cut = {
            name: read for (name, _), read in self._lists.items() if not (read.has_ended or read.has_what_it_asked_for)
        }
        for address, read in cut.items():
            share = f"{read.items:,} of {read.total:,} items" if read.total else "only a part of its list"
            yield f"{address} gave {share}, and the program did not ask for the rest. Its .all(args) gives every item."
        for address, path in self._cut.items():
            yield (
                f"{address} gave only a part of the list at {path}, as its pageInfo says. Give it a larger `first`, or "
                "get it with the .all(args) of a field whose `select` has it as its only connection."
            )

    def _note_connection(self, tool: Tool, args: dict[str, Any], value_json: str, said: Connections) -> None:
        """A nested one must name a size, so a full page is no sign that the program has all that it wants."""
        if (own := said.own) is None or own.items is None or said.has_more is None:
            return
        read, items = self._list_of(tool, args), value_at(decode(value_json.encode()), (*own.path, own.items))
        count, asked = len(items or ()), 0 if own.path else _number(args.get("last" if own.is_backward else "first"))
        read.has_ended |= not said.has_more or (own.is_backward and bool(own.path))
        read.has_what_it_asked_for &= 0 < asked <= count

    def _list_of(self, tool: Tool, args: dict[str, Any], named: NamedPaging = _BY_THE_RULES) -> _Read:
        """A tool that pages in a way that is not known has one list, whatever its arguments."""
        own = tool.paging
        param = own.named(named.param) if named.param else None
        for argument in filter(None, (param, own.cursor, own.last_id, own.number, own.offset, own.size)):
            args = argument.set_in(args, None)
        if tool.graphql:
            select = _NESTED_CURSOR.sub("", str(args.get(tool.graphql["select"]) or ""))
            args = args | {tool.graphql["select"]: re.findall(r"\w+", select), "before": None}
        self._tools.add(tool.address)
        key = tool.address, hash(encode(sorted(args.items()))) * bool(own.are_there or param or tool.graphql)
        keep = self._lists.setdefault if len(self._lists) < _MAX_LISTS else self._lists.get
        return keep(key, _Read())


def _number(asked: object) -> int:
    return int(text) if (text := str(asked)).isdecimal() and len(text) < 10 else 0
