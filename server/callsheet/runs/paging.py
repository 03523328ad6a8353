"""The lists that one pass through a program walks with `.pages` and `.all`. Each page is an ordinary call.

The guest asks for the pages that it is told to, and the host decides which those are. So that a replay decides the
same, pages that are read side by side are judged in their order, once they have all come.
"""

from typing import Any

from msgspec import Struct, field

from callsheet.catalog.paging import Path
from callsheet.catalog.tool import Tool
from callsheet.core.problems import CallRefused, Problem
from callsheet.core.text import dumps
from callsheet.lists.items import Found, identity_of, list_in
from callsheet.lists.walk import Walk
from callsheet.lists.ways import Ask, Page, Taken
from callsheet.runs.context import RunContext
from callsheet.runs.outgoing import Outgoing
from callsheet_connectors import replies
from callsheet_connectors.jsontext import decode, encode
from callsheet_connectors.outcomes import Reply
from callsheet_connectors.spec import NamedPaging
from callsheet_sandbox.seam import Request

_HINT = (
    "Do not use the pages so far as the whole list. Narrow the request, or call the tool in a loop of your own. The "
    'person can also say how it pages, in its entry: "paging": {"TOOL": {"items": PATH, "next": PATH, "param": NAME}}.'
)
_SHIFTED_HINT = "Get the whole list with .all(args) first, and then write to its items."


class _Before(Struct, frozen=True):
    """The latest page that had items."""

    ask: Ask
    path: Path | None
    last_place: int
    last_item: Any  # its identity
    writes: int  # that had been made to its connector when it was asked for


class _List(Struct):
    walk: Walk
    awaited: dict[int, Ask]  # by the number that the guest was given
    arrived: dict[int, Page] = field(default_factory=dict)
    before: _Before | None = None


class Paging:
    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._lists: dict[int, _List] = {}
        self._writes: dict[str, int] = {}  # by connector
        self._writes_when_asked: dict[int, int] = {}  # by list, for its latest page

    def note_call(self, request: Request, *, may_write: bool) -> None:
        """A write counts from the moment that the program makes it, since it can land at any time after that."""
        if may_write and (connector := self._context.services.directory.find_connector(request.target[0])):
            self._writes[connector.name] = self._writes.get(connector.name, 0) + 1

    def note_page(self, request: Request, tool: Tool) -> None:
        if request.page is not None:
            self._writes_when_asked[request.page.list] = self._writes.get(tool.connector, 0)

    def check_request(self, request: Request) -> None:
        """Any address but one that the list has led to would be a way around policy. Raises CallRefused."""
        if request.page_url is not None and getattr(self._ask_of(request), "address", None) != request.page_url:
            raise CallRefused(Problem("invalid_args", "No earlier page linked to this one."))

    async def check_not_shifted(self, request: Request, tool: Tool, outgoing: Outgoing) -> None:
        """For a page that has just been read. Raises CallRefused."""
        if (ask := self._ask_of(request)) is None or ask.counting is None or request.page is None:
            return
        before = self._lists[request.page.list].before
        if before is None or request.page.is_for_all or before.writes == self._writes.get(tool.connector, 0):
            return
        if isinstance(again := await outgoing.read(tool, before.ask.args, before.ask.address), Problem):
            raise CallRefused(again)
        text = None if again.result.get("isError") else replies.value_json(again)
        items = list_in(decode(text.encode()), tool.name, before.path).items if isinstance(text, str) else None
        if [*map(identity_of, (items or [])[before.last_place :][:1])] != [before.last_item]:
            why = "the program's writes have moved its items, so its next page would skip or repeat some"
            raise CallRefused(_incomplete(tool, why, _SHIFTED_HINT))

    def answer_json(self, request: Request, tool: Tool, reply: Reply, value_json: str) -> str:
        """The page's value and, if no other page is awaited, the turn that `guest/pages.js` describes."""
        assert request.page is not None
        number, own = request.page.number, self._list_of(request, tool)
        parts = replies.headers_of(reply), replies.address_of(reply), replies.next_address_of(reply)
        own.arrived[number] = Page(own.awaited[number], decode(value_json.encode()), *parts)
        self._context.report.unread_pages.note_nested(tool, parts[0])
        turn = self._turn(request, tool, own) if len(own.arrived) == len(own.awaited) else None
        return f'{{"value":{value_json},"turn":{dumps(turn)}}}'

    def note_plain_answer(self, request: Request, tool: Tool, reply: Reply, value_json: str) -> None:
        """For a read that asked for no pages, whose answer may say that there are more."""
        unread = self._context.report.unread_pages
        unread.note_call(tool, request.args, value_json, replies.headers_of(reply), self._named_for(tool))

    def _named_for(self, tool: Tool) -> NamedPaging | None:
        return self._context.services.directory.connectors[tool.connector].spec.paging.get(tool.name)

    def _ask_of(self, request: Request) -> Ask | None:
        own = self._lists.get(request.page.list) if request.page else None
        return own.awaited.get(request.page.number) if own and request.page else None

    def _list_of(self, request: Request, tool: Tool) -> _List:
        assert request.page is not None
        if self._ask_of(request) is None:
            named = self._named_for(tool)
            walk = Walk(tool, request.args, named, needs_items=request.page.is_for_all)
            self._lists[request.page.list] = _List(walk, {request.page.number: walk.first})
            self._context.report.unread_pages.note_walk(tool, request.args, named)
        return self._lists[request.page.list]

    def _turn(self, request: Request, tool: Tool, own: _List) -> dict[str, Any]:
        assert request.page is not None
        kept, taken = list[object](), Taken(Found(None), False)
        for at, (number, page) in enumerate(sorted(own.arrived.items())):
            if at and (taken.next is None or (taken.next.counting, taken.next.position) != _place_of(page.ask)):
                break  # The pages from here on were asked for on a guess that did not hold.
            found = (taken := own.walk.take(page)).found
            if taken.is_kept:
                kept.append([number, found.path, found.are_edges, taken.repeated])
            if found.items:
                last = len(found.items) - 1, identity_of(found.items[-1])
                own.before = _Before(page.ask, found.path, *last, self._writes_when_asked.get(request.page.list, 0))
        asks = [] if taken.next is None else [taken.next]
        asks = own.walk.with_those_that_follow(asks[0]) if asks and request.page.is_for_all else asks
        own.awaited, own.arrived = dict(enumerate(asks, max(own.awaited) + 1)), {}
        turn = {"kept": kept, "next": [[n, ask.address, encode(ask.args).decode()] for n, ask in own.awaited.items()]}
        if not asks:
            del self._lists[request.page.list]
        if not taken.why_incomplete:
            return turn
        problem = self._context.report.problems[request.id] = _incomplete(tool, taken.why_incomplete, _HINT)
        return turn | {"problem": problem.fields()}


def _place_of(ask: Ask) -> tuple[str | None, int]:
    return ask.counting, ask.position


def _incomplete(tool: Tool, why: str, hint: str) -> Problem:
    return Problem("incomplete_list", f"The list of {tool.address} is not whole: {why}.", tool.address, hints=(hint,))
