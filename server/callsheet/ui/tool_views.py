"""The Tools screen: search, as one caller's agent sees it."""

from starlette.requests import Request
from starlette.responses import Response

from callsheet.config.per_caller import LOCAL
from callsheet.core.policy import Caller
from callsheet.core.problems import CallRefused
from callsheet.directory.search import Query, Search
from callsheet.ui.frame import Frame, number_in
from callsheet.ui.tool_fields import fields_of

_TOOLS_PER_PAGE = 20
_ANY_OTHER = "jwt:"  # It has no policy of its own, so it stands for every such caller.


class ToolViews:
    def __init__(self, frame: Frame) -> None:
        self._frame = frame

    async def tools(self, request: Request) -> Response:
        frame, asked = self._frame, request.query_params
        callers = [*await frame.callers(), *[_ANY_OTHER] * (frame.settings.http.jwt is not None)]
        name = _caller_named(asked.get("subject", "").strip(), asked.get("caller", "")) or callers[0]
        caller = Caller(name, frame.resources.live, is_local=name == LOCAL and frame.is_local)
        if not caller.is_admitted:
            return await frame.problem(request, 404, "No such caller", f"The config admits no caller `{name}`.")
        directory = frame.resources.directories.of(name)
        cards = [card for card in await frame.cards() if card.is_own and card.name in directory.members]
        if frame.is_local:  # The gateways may have variables that this process lacks.
            for card in cards:
                if key := card.listing_key_for(name):
                    await directory.members[card.name].adopt(key)
        offset = number_in(asked.get("offset", "")) or 0
        query = Query(asked.get("q", ""), asked.get("connector") or None, offset=offset)
        search = Search(directory, caller.policy, await frame.resources.directories.shelves.of(name))
        try:
            # Looking must not connect as somebody else.
            unstarted = () if caller.is_local else frame.config.per_caller
            found = await search.find(query, _TOOLS_PER_PAGE, unstarted=unstarted)
        except CallRefused as refusal:
            return await frame.problem(request, 404, "No such connector", refusal.problem.message)
        states = {card.name: card.state_for(name) for card in cards}
        return await frame.page(
            request,
            "tools.html",
            query=query,
            found=found,
            entries=[(tool, search.entry(tool, full=False), fields_of(tool.input_schema)) for tool in found.page],
            states=states,
            step=_TOOLS_PER_PAGE,
            connectors=list(directory.connectors),
            callers={each: _label_of(each) for each in (*callers, name)},
            caller_name=name,
            takes_jwts=frame.settings.http.jwt is not None,
        )


def _caller_named(subject: str, chosen: str) -> str:
    """A name with no kind is that of a token, as in `http.policies`."""
    if subject:
        return f"jwt:{subject.removeprefix('jwt:')}"
    if chosen == "*":
        return ""
    return chosen if ":" in chosen or chosen in ("", LOCAL) else f"token:{chosen}"


def _label_of(caller: str) -> str:
    return {LOCAL: "As this machine's agents", _ANY_OTHER: "As any other JWT caller"}.get(caller, f"As {caller}")
