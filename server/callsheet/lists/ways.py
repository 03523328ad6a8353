"""The ways from one page to the next, in the order in which they are tried."""

import re
from collections.abc import Callable, Mapping
from typing import Any, Literal
from urllib.parse import parse_qsl, unquote, urlsplit

from msgspec import Struct, field

from callsheet.catalog.paging import NUMBERS, OFFSETS, Argument, PagingArguments, Path, plain
from callsheet.lists.items import Found, id_of, value_at
from callsheet.lists.signs import ADDRESS, Signs
from callsheet_connectors.addresses import is_within, resolved, secured
from callsheet_connectors.spec import NamedPaging

Counting = Literal["number", "offset"]

REPEATS = "it gave the same page again, with no sign that the list has ended"

_COUNTED = re.compile(r"(?<=[?&])([^=&]+)=([0-9]{1,9})(?=&|$)")
_HAS_A_CURSOR = re.compile(r"[?&][^=&]*(?:cursor|token|after|before|since|marker|max_id)[^=&]*=", re.IGNORECASE)


class Ask(Struct, frozen=True):
    """The call for one page."""

    args: dict[str, Any]
    address: str | None = None
    counting: Counting | None = None  # if the page is named by its place in the list, which a write can shift
    position: int = 0
    argument: Argument | None = None  # that holds the position, unless the address does
    is_told: bool = True  # whether the answer before named it

    @property
    def text(self) -> str:
        return f"{self.args} {unquote(self.address or '')}"

    def at(self, position: int) -> "Ask":
        if self.address is None:
            assert self.argument is not None
            args = self.argument.set_in(self.args, position)
            return Ask(args, None, self.counting, position, self.argument, is_told=False)
        address = _COUNTED.sub(lambda f: f"{f[1]}={position}" if _counting_of(f[1]) else f[0], self.address)
        return Ask(self.args, address, self.counting, position, is_told=False)


class Page(Struct, frozen=True):
    ask: Ask
    value: Any
    headers: Mapping[str, str] = field(default_factory=dict)
    address: str | None = None  # that an API's answer came from
    link: str | None = None  # where its `Link` header leads


class Taken(Struct, frozen=True):
    found: Found
    is_kept: bool  # It is false for a page that came before, and for the empty one that shows the end.
    repeated: tuple[int, ...] = ()  # the places of the items that an earlier page had
    next: Ask | None = None
    why_incomplete: str = ""


def told_way(page: Page, signs: Signs, found: Found, arguments: PagingArguments, named: NamedPaging) -> Ask | None:
    """The next page as this one names it, if that can be asked for."""
    if named.next is not None:
        return _as_the_entry_says(page, arguments, named)
    ways: tuple[Callable[[], Ask | None], ...] = (
        lambda: _by_address(page, page.link, arguments) if signs.has_link and page.link else None,
        lambda: next(filter(None, (_by_address(page, each, arguments) for each in signs.addresses)), None),
        lambda: next(filter(None, (_by_cursor(page, *each, arguments, named) for each in signs.cursors)), None),
        lambda: _by_last_id(page, found, arguments) if signs.flag else None,
    )
    return next(filter(None, (way() for way in ways[: 1 if signs.flag is False else None])), None)


def named_next(value: Any, named: NamedPaging) -> Any:
    """What stands where the entry says that the way on does, or None."""
    return named.next and (value_at(value, tuple(named.next.split("."))) or None)


def named_items(named: NamedPaging) -> Path | None:
    """Where the entry says that the items stand, or None."""
    return None if named.items is None else tuple(filter(None, named.items.split(".")))


def first_place(args: dict[str, Any], arguments: PagingArguments, named: NamedPaging) -> Ask:
    """The first call, with how its tool counts. A page with no number has the position 0."""
    number, offset = arguments.number, arguments.offset
    if named.param is not None and named.next is None:
        own = arguments.named(named.param)
        is_offset = own == offset or re.search("offset|skip|start|from", own.path[-1], re.IGNORECASE)
        number, offset = (None, own) if is_offset else (own, None)
    if number is not None and offset is not None and offset.value_in(args) and not number.value_in(args):
        number = None
    if (argument := number or offset) is None:
        return Ask(args)
    given = argument.value_in(args)
    if given is not None and not re.fullmatch(r"[0-9]{1,9}", str(given)):  # It is a cursor, or a time.
        return Ask(args)
    position = int(given) if given is not None else 0 if number else argument.least
    return Ask(args, None, "number" if number else "offset", position, argument)


def position_in(address: str) -> tuple[Counting | None, int]:
    counted = [(kind, int(text)) for name, text in _COUNTED.findall(address) if (kind := _counting_of(name))]
    return counted[0] if len(counted) == 1 and not _HAS_A_CURSOR.search(address) else (None, 0)


def _counting_of(written: str) -> Counting | None:
    name = plain(unquote(written))
    return "number" if name in NUMBERS else "offset" if name in OFFSETS else None


def _as_the_entry_says(page: Page, arguments: PagingArguments, named: NamedPaging) -> Ask | None:
    if (onward := named_next(page.value, named)) is None:
        return None
    if named.param is None and isinstance(onward, str) and (ADDRESS.match(onward) or arguments.cursor is None):
        return _by_address(page, onward, arguments)
    argument = arguments.named(named.param) if named.param else arguments.cursor or arguments.number or arguments.offset
    return _with(page, argument, onward, arguments) if argument else None


def _by_address(page: Page, written: str, arguments: PagingArguments) -> Ask | None:
    """An address that cannot be asked for may still hold the cursor."""
    own, path = page.address, urlsplit(resolved("http://host/", written)).path
    if own is not None and written.startswith("/") and path != "/" and urlsplit(own).path.endswith(path):
        written = "?" + written.partition("?")[2]  # Some are relative to the API's base, and not to its host.
    address = secured(resolved(own, written), own) if own else written
    if is_within(address, own) if own else written is page.link:
        return Ask(page.ask.args, address, *position_in(address))
    given = {plain(name): text for name, text in parse_qsl(written.partition("?")[2])}
    held = (name for name, each in arguments.by_name.items() if each is arguments.cursor and name in given)
    return next((_with(page, arguments.by_name[name], given[name], arguments) for name in held), None)


def _by_cursor(page: Page, name: str, cursor: Any, arguments: PagingArguments, named: NamedPaging) -> Ask | None:
    by_name, stem = arguments.by_name, re.sub("^(?:next|end)", "", name)
    if name == "lastid":
        argument = by_name.get("after") or by_name.get("afterid") or arguments.last_id
    elif re.fullmatch("page|(?:page)?start|offset|", stem) and re.fullmatch("[0-9]{1,9}", str(cursor)):
        counted = arguments.number if stem == "page" else arguments.offset if stem else None
        argument = counted or by_name.get(stem) or arguments.cursor or arguments.number or arguments.offset
    else:
        argument = by_name.get(stem) or by_name.get(name) or arguments.cursor
    argument = arguments.named(named.param) if named.param else argument
    return _with(page, argument, cursor, arguments) if argument and argument is not arguments.size else None


def _by_last_id(page: Page, found: Found, arguments: PagingArguments) -> Ask | None:
    last = id_of(found.items[-1], is_sure=True) if found.items else None
    return _with(page, arguments.last_id, last, arguments) if arguments.last_id and last is not None else None


def _with(page: Page, argument: Argument, value: Any, arguments: PagingArguments) -> Ask:
    args = argument.set_in(page.ask.args, value)
    if argument in (arguments.number, arguments.offset) and re.fullmatch("[0-9]{1,9}", str(value)):
        return Ask(args, None, "number" if argument == arguments.number else "offset", int(value), argument)
    return Ask(args)
