"""One walk through a list. It is given each page in turn, and says what to keep of it and what to ask for next.

The list is whole, with no page twice, or the walk ends with a reason why not. A short page is never taken for the end,
since servers cap a page's size in silence.
"""

import math
from typing import Any

from callsheet.catalog.paging import Path
from callsheet.catalog.tool import Tool
from callsheet.lists.items import Found, id_of, ids_of, list_in
from callsheet.lists.relay import RelayWalk
from callsheet.lists.signs import Signs, signs_in
from callsheet.lists.ways import REPEATS, Ask, Page, Taken, first_place, named_items, named_next, position_in, told_way
from callsheet_connectors.graphql.connections import Connections
from callsheet_connectors.jsontext import encode
from callsheet_connectors.spec import NamedPaging

_MAX_SIDE_BY_SIDE = 64
_USUAL_SIZE_FROM = 10


class Walk:
    def __init__(self, tool: Tool, args: dict[str, Any], named: NamedPaging | None, *, needs_items: bool) -> None:
        self._tool, self._arguments, self._needs_items = tool, tool.paging, needs_items
        self._named, self._trusts_totals = named or NamedPaging(), named is None
        self.first = first_place(args, self._arguments, self._named)
        self._path: Path | None = named_items(self._named)
        offset = self.first.argument if self.first.counting == "offset" else None
        self._skipped = max(self.first.position - offset.least, 0) if offset else 0
        cursors = (each for each in (self._arguments.cursor, self._arguments.last_id) if each != self.first.argument)
        has_cursor = any(each is not None and each.value_in(args) for each in cursors)
        self._began_midway = has_cursor or (self.first.counting == "number" and self.first.position > 1)
        self._pages: set[int] = set()  # as hashes
        self._items: set[int] = set()  # as hashes
        self._first_items: list[Any] = []
        self._to_come_again: set[bytes] = set()  # those of the first answer, if it was longer than a page
        self._taken = self._received = self._distinct = self._page_size = self._empty_in_a_row = 0
        self._totals: list[int] = []
        self._page_count: int | None = None
        self._last_link: str | None = None
        self._counts_places = self._was_told = self._may_be_whole = False
        self._relay = RelayWalk() if tool.graphql and named is None else None

    def take(self, page: Page) -> Taken:
        if self._relay is not None and (said := Connections.in_headers(page.headers)).outermost:
            return self._relay.take(page, said)
        found = list_in(page.value, self._tool.name, self._path)
        if found.items is None and (self._needs_items or self._path is not None):
            return Taken(found, False, why_incomplete=_no_list_in(found))
        self._path, items = self._path if found.path is None else found.path, found.items or []
        signs = signs_in(page.value, page.headers, found, self._arguments, page.ask.text)
        content = page.value if found.items is None else ids_of(items, is_sure=True) or items
        is_repeat = not found.is_empty and (digest := hash(encode(content))) in self._pages
        if not found.is_empty:
            self._pages.add(digest)
        is_the_first_again = self._is_the_first_again(page.ask, items, is_repeat=is_repeat)
        if is_repeat and not is_the_first_again:
            has_ended = self._may_be_whole or self._says_it_ends(signs) or self._has_reached_its_total
            return self._end(found, False) if has_ended else Taken(found, False, why_incomplete=REPEATS)
        self._counts_places |= self._taken > 0 and page.ask.counting is not None
        self._empty_in_a_row = self._empty_in_a_row + 1 if found.is_empty else 0
        repeated = self._repeated_first(items) if is_the_first_again else self._count(page.ask, items)
        self._note_totals(page, signs, found)
        is_kept = len(repeated) < len(items) if items else not is_repeat and (page.ask.is_told or not found.is_empty)
        onward = self._way_on(page, signs, found)
        if isinstance(onward, str):
            return Taken(found, is_kept, repeated, why_incomplete=onward)
        return self._end(found, is_kept, repeated) if onward is None else Taken(found, is_kept, repeated, onward)

    def with_those_that_follow(self, ask: Ask) -> list[Ask]:
        """The pages that can be asked for side by side, since their number is known."""
        is_the_question_of_one = ask.counting == "number" and ask.position == 1 and not ask.is_told
        if ask.counting is None or is_the_question_of_one or not self._page_size:
            return [ask]
        step, (last_counting, last) = (
            1 if ask.counting == "number" else self._page_size,
            position_in(self._last_link or ""),
        )
        if last_counting == ask.counting:
            left = (last - ask.position) // step + 1
        elif self._totals and not self._began_midway:
            left = math.ceil((max(self._totals) - self._skipped - self._received) / self._page_size)
        else:
            left = 0 if self._began_midway else (self._page_count or 0) - self._taken
        return [ask, *(ask.at(ask.position + step * ahead) for ahead in range(1, min(left, _MAX_SIDE_BY_SIDE)))]

    def _is_the_first_again(self, ask: Ask, items: list[Any], *, is_repeat: bool) -> bool:
        """Page 1 follows an answer with no number. If it is much the same, the count is from 1."""
        if (self._taken, ask.counting, ask.position, ask.is_told) != (1, "number", 1, False):
            return False
        if is_repeat or not items:
            return is_repeat
        first = self._first_items
        if ids := ids_of(first, is_sure=True):
            return 2 * len({*ids} & {id_of(each, is_sure=True) for each in items}) > len(items)
        return ids_of(first, is_sure=False) == [*map(id_of, items)] or first[: len(items)] == items

    def _repeated_first(self, items: list[Any]) -> tuple[int, ...]:
        """Some servers give much more than a page when they are given no number, which the next pages then repeat."""
        first = self._first_items
        if len(first) > len(items):
            self._to_come_again, self._received, self._page_size = {*map(encode, first)}, len(items), len(items)
        ids = {*(ids_of(first, is_sure=True) or ())}
        repeated = tuple(at for at, each in enumerate(items) if not ids or id_of(each, is_sure=True) in ids)
        self._distinct += len(items) - len(repeated)
        return repeated

    def _count(self, ask: Ask, items: list[Any]) -> tuple[int, ...]:
        """When an item is added in front, the next page by number begins with one that has come already."""
        repeated: tuple[int, ...] = ()
        if self._taken == 0:
            self._first_items = items
        if self._taken == 0 or ask.counting is not None:
            texts = [*map(encode, items)]
            repeated = tuple(
                at
                for at, text in enumerate(texts)
                if text in self._to_come_again
                or (hash(text) in self._items and id_of(items[at], is_sure=True) is not None)
            )
            self._items.update(map(hash, texts))
        self._distinct += len(items) - len(repeated)
        self._page_size = max(self._page_size, len(items))
        self._taken, self._received = self._taken + 1, self._received + len(items)
        return repeated

    def _note_totals(self, page: Page, signs: Signs, found: Found) -> None:
        """Some servers give a page's own length as the total. That is believed only of a page that is not full."""
        self._page_count, self._last_link = signs.pages or self._page_count, signs.last_link or self._last_link
        if signs.total is None or found.items is None:
            return
        count, asked = len(found.items), self._arguments.size and self._arguments.size.value_in(page.ask.args)
        looks_full = str(count) == str(asked) or count == 25 or (count >= _USUAL_SIZE_FROM and count % 10 == 0)
        if signs.total == count and looks_full and not self._totals and not signs.has_link:
            self._may_be_whole = True
        elif signs.total >= count:
            self._totals.append(signs.total)

    @property
    def _has_reached_its_total(self) -> bool:
        return bool(self._totals) and self._skipped + self._received >= max(self._totals)

    @property
    def _lacks_items(self) -> bool:
        """A deletion makes a list by places skip an item, so there the first total counts."""
        if not self._totals or self._began_midway or not self._trusts_totals:
            return False
        return self._skipped + self._distinct < (self._totals[0] if self._counts_places else min(self._totals))

    def _says_it_ends(self, signs: Signs) -> bool:
        taken = self._taken + (max(self.first.position - 1, 0) if self.first.counting == "number" else 0)
        is_the_last_page = signs.pages is not None and taken >= signs.pages
        return signs.flag is False or (not signs.flag and (is_the_last_page or signs.names_no_next))

    def _way_on(self, page: Page, signs: Signs, found: Found) -> Ask | str | None:
        """The next page, or why it cannot be had, or None at the end."""
        ask, told = page.ask, told_way(page, signs, found, self._arguments, self._named)
        is_spent, is_dry = (
            self._has_reached_its_total,
            self._empty_in_a_row > 1 and not (signs.pages or signs.last_link),
        )
        if told is not None and (told.args, told.address) == (ask.args, ask.address and page.address):
            if found.is_empty and not signs.flag:
                return None
            if found.is_empty or told.address or ask.counting:  # Only a scroll goes on with the same cursor.
                told = None
        if told is not None:
            self._was_told = True
            return None if (signs.has_link and is_spent) or (is_dry and told.counting and not signs.flag) else told
        if self._named.next is not None:
            is_misnamed = not self._was_told and (signs.flag or (signs.flag is None and signs.lead_on))
            return _no_way_on(signs) if is_misnamed or named_next(page.value, self._named) else None
        if signs.flag is False or (found.is_empty and is_spent):
            return None
        has_more_pages = signs.pages is not None and not self._says_it_ends(signs)
        says_more = signs.flag or (signs.lead_on and not is_spent) or has_more_pages
        has_ended = self._was_told or self._says_it_ends(signs) or is_spent
        if not says_more and (found.is_empty or (has_ended and not self._lacks_items)):
            return None
        if is_dry:
            return _no_way_on(signs)
        if ask.counting is None or (found.items is None and not found.arrays and not signs.flag and not signs.pages):
            return _no_way_on(signs) if says_more or ask.counting else None
        if ask.counting == "number":
            return ask.at(ask.position + 1)
        return ask.at(ask.position + len(found.items)) if found.items else _no_way_on(signs)

    def _end(self, found: Found, is_kept: bool, repeated: tuple[int, ...] = ()) -> Taken:
        if not self._lacks_items:
            return Taken(found, is_kept, repeated)
        counts = f"it says that it has {self._totals[0]:,} items, and gave {self._skipped + self._distinct:,}"
        why = "It changed while it was read" if len(set(self._totals)) > 1 else "No way to the others was found"
        return Taken(found, is_kept, repeated, why_incomplete=f"{counts}. {why}")


def _no_list_in(found: Found) -> str:
    if found.arrays:
        return f"it cannot be told which of {', '.join(found.arrays[:5])} is the list"
    return "its answer holds no array"


def _no_way_on(signs: Signs) -> str:
    if signs.has_link or signs.addresses:
        return "the address of its next page is on another origin than `baseUrl`, or is that of the same page"
    return "it may have more, and no way to ask for the next page was found"
