"""What one answer says about the rest of its list: a link, a cursor, a flag or a total."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct, field

from callsheet.catalog.paging import PagingArguments, Path, plain
from callsheet.lists.items import Found, id_of
from callsheet_connectors.addresses import links_in

# Every name here is as `plain` gives it. A header's has lost any `x-` or `x-pagination-`.
_HOLDERS = re.compile(
    r"(?:response|result|paging|page)?meta(?:data)?|pagination|paging|pager|pages?|pageinfo|links|cursors?|info"
    r"|next(?:page)?|additionaldata|results?|data|response|total|hydraview"
)
_SAYS_MORE = re.compile(r"has(?:more|next)(?:pages?|items|results|data|records)?|more(?:results|available|items\w*)?")
_SAYS_CUT = re.compile(r"(?:is)?truncated|incompleteresults")  # False may be about something else.
_SAYS_LAST = re.compile(r"(?:is)?last(?:page)?|done|endofstream")
_TOTAL = re.compile(
    r"(?:wp)?total(?:count|elements|items|results|size|records|entries|hits|rows|value|recordcount|itemcount)?"
    r"|odatacount|numfound|nbhits|hydratotalitems"
)
_PAGES = re.compile(r"(?:wp)?totalpages|lastpage|pagecount|(?:num|nb|numberof)?pages")
_NOT_ABOUT_PAGES = re.compile(r"sync|delta|poll|date|time|(?<!start)at$")
_LIKE_A_CURSOR = re.compile(
    r"(?:odata|hydra)?next(?:page|batch|key|offset|start|after|pagestart|records|results)?(?:link|ur[il]|href|path)?"
    r"|next.*(?:cursor|token|marker|mark|key)|endcursor|aftercursor|(?:ms)?continu(?:e|ation)(?:token)?"
    r"|lastevaluatedkey|scrollid|paginationtoken"
)
_MAY_BE_A_CURSOR = re.compile(r"cursor|after|afterur[il]|marker|bookmark|pagetoken|offset|lastid")  # or an echo of one
_IS_A_CURSOR_IF_NEW = ("cursor", "after", "marker", "pagetoken", "offset")
ADDRESS = re.compile(r"https?://|\?|/.*[?/]|[\w./-]+\?.+=")
_RANGE = re.compile(r"\d+-\d+/(\d{1,15})")
_HEADER = re.compile(r"(?:x-)?(?:pagination-)?(.*(?:total|next|page|more|continu|cursor).*)")
_MAX_DEPTH = 5
_EDGE = 2_000
_MAY_SAY_MORE = re.compile(
    r'"[^"]{0,24}(?:total|next|more|cursor|token|count"|truncated|last|continu|pages|offset|marker|after"|numfound)',
    re.IGNORECASE,
)
_FLAGS: dict[Any, bool] = {"true": True, "false": False, "1": True, "0": False}


class Signs(Struct):
    flag: bool | None = None  # whether there is more
    total: int | None = None
    pages: int | None = None
    has_link: bool = False  # whether a `Link` header leads on
    last_link: str | None = None
    addresses: list[str] = field(default_factory=list)  # of the next page, as the body has them
    cursors: list[tuple[str, Any]] = field(default_factory=list)  # with their names, the surest first
    has_sure_cursor: bool = False  # one that is no echo of the request
    names_no_next: bool = False  # It has a place for the way on, which is empty.

    @property
    def lead_on(self) -> bool:
        return self.has_link or bool(self.addresses) or self.has_sure_cursor


def may_say_more(value_json: str, headers: Mapping[str, str]) -> bool:
    """A glance, which spares most answers from being parsed. Signs stand before or after the items."""
    edges = value_json if len(value_json) <= 2 * _EDGE else value_json[:_EDGE] + value_json[-_EDGE:]
    if edges.startswith("{") and _MAY_SAY_MORE.search(edges):
        return True
    return any(name in ("link", "content-range") or _HEADER.fullmatch(name) for name in headers)


def signs_in(value: Any, headers: Mapping[str, str], found: Found, arguments: PagingArguments, sent: str) -> Signs:
    """`sent` is the request as text, which an answer may echo."""
    signs = Signs()
    is_a_thing = id_of(value, is_sure=True) is not None and not arguments.are_there  # whose `total` may be a price
    named = ((plain(short[1]), text) for name, text in headers.items() if (short := _HEADER.fullmatch(name)))
    facts = [*named, *_facts_in(value, found.path or ())]
    for name, fact in facts:
        if isinstance(fact, bool) or _SAYS_MORE.fullmatch(name) or fact in ("true", "false"):
            _note_flag(signs, name, _FLAGS.get(str(fact).lower()))
        elif (name, fact) == ("totalrelation", "gte"):  # Its total is only as far as it has counted.
            signs.total = None
        elif _TOTAL.fullmatch(name):
            signs.total = _count(fact) if signs.total is None and not is_a_thing else signs.total
        elif _PAGES.fullmatch(name):
            signs.pages = None if is_a_thing else _count(fact)
        elif _is_about_the_next(name, arguments) and not (is_a_thing and name == "next"):
            _note_next(signs, name, fact)
    count = next((_count(fact) or 0 for name, fact in facts if name == "count"), 0)
    if signs.total is None and count > len(found.items or ()) and not (is_a_thing or "count" in arguments.by_name):
        signs.total = count
    if not signs.names_no_next:
        _note_possible_cursors(signs, facts, sent, has_a_list=found.items is not None and not is_a_thing)
    if (within := _RANGE.search(headers.get("content-range", ""))) and found.items is not None:
        signs.total = int(within[1])
    for relation, target, parameters in links_in(headers.get("link", "")):
        signs.has_link |= relation == "next" and parameters.get("results") != "false"
        signs.names_no_next |= relation in ("next", "prev", "previous", "first", "last")
        signs.last_link = target if relation == "last" else signs.last_link
    signs.names_no_next &= not signs.lead_on
    return signs


def _note_flag(signs: Signs, name: str, fact: bool | None) -> None:
    if fact is None:
        return
    if _SAYS_MORE.fullmatch(name) or (_SAYS_CUT.fullmatch(name) and fact):
        signs.flag = signs.flag or fact
    elif _SAYS_LAST.fullmatch(name):
        signs.flag = signs.flag or not fact
    elif name.startswith("next") and not fact:
        signs.names_no_next = True


def _note_possible_cursors(signs: Signs, facts: list[tuple[str, Any]], sent: str, *, has_a_list: bool) -> None:
    """A page that names both its ends names them on the last page too."""
    names_both_ends = any(name == "before" and fact for name, fact in facts)
    for name, fact in facts:
        if not _MAY_BE_A_CURSOR.fullmatch(name) or isinstance(fact, dict | bool) or not fact or fact == "0":
            continue
        if name != "offset" or _count(fact) is None:
            signs.cursors.append((name, fact))
            is_new = name in _IS_A_CURSOR_IF_NEW and str(fact) not in sent
            signs.has_sure_cursor |= is_new and has_a_list and not names_both_ends


def _is_about_the_next(name: str, arguments: PagingArguments) -> bool:
    has_own_argument = name.startswith("next") and name.removeprefix("next") in arguments.by_name
    return bool(has_own_argument or _LIKE_A_CURSOR.fullmatch(name)) and not _NOT_ABOUT_PAGES.search(name)


def _note_next(signs: Signs, name: str, fact: Any) -> None:
    if not fact or fact in ("0", -1, "-1"):
        signs.names_no_next = True
    elif isinstance(fact, str) and ADDRESS.match(fact) and not re.search("cursor|token|marker|key", name):
        signs.addresses.append(fact)
    elif not isinstance(fact, dict) or "key" in name:
        signs.cursors.append((name, fact))
        signs.has_sure_cursor = True
    else:  # There is more, though its members may name no way to it.
        signs.has_sure_cursor |= all(fact.values())


def _facts_in(value: Any, items_path: Path) -> Iterator[tuple[str, Any]]:
    """What stands around the items, the outermost first."""
    levels: list[tuple[Path, Any]] = [((), value)] if isinstance(value, dict) else []
    for path, level in levels:
        holder = plain(path[-1]) if path else ""
        prefix = "next" if holder in ("next", "nextpage") else "total" if holder == "total" else ""
        for written, fact in level.items():
            name, is_on_the_way = prefix + plain(written), (*path, written) == items_path[: len(path) + 1]
            if isinstance(fact, list) and name in ("link", "links"):
                links = (each for each in fact if isinstance(each, dict))
                onward = (each for each in links if "next" in (each.get("rel"), each.get("relation")))
                yield from (("nextlink", each.get("href") or each.get("url")) for each in onward)
            elif isinstance(fact, dict) and len(path) < _MAX_DEPTH and (is_on_the_way or _HOLDERS.fullmatch(name)):
                levels.append(((*path, written), fact))
                yield from [(name, fact)] if name in ("next", "nextpage") else []
            elif not isinstance(fact, list) or name.endswith(("cursor", "key", "after")):
                yield name, fact


def _count(fact: Any) -> int | None:
    if isinstance(fact, str):
        return int(fact) if fact.isdecimal() and len(fact) < 16 else None
    return fact if type(fact) is int and fact >= 0 else None
