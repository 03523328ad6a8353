"""The Tools screen: search, as an agent sees it."""

from starlette.requests import Request
from starlette.responses import Response

from callsheet.core.policy import Policy
from callsheet.core.problems import CallRefused
from callsheet.directory.search import Query, Search
from callsheet.ui.frame import Frame

_TOOLS_PER_PAGE = 20


class ToolViews:
    def __init__(self, frame: Frame) -> None:
        self._frame, self._settings = frame, frame.settings

    async def tools(self, request: Request) -> Response:
        asked, policies = request.query_params, self._settings.http.policies
        offset = int(text) if (text := asked.get("offset", "")).isdecimal() and len(text) < 9 else 0
        query = Query(asked.get("q", ""), asked.get("connector") or None, offset=offset)
        caller = asked.get("caller", "")
        search = Search(self._frame.directory, Policy(self._settings.policy, policies.get(caller)))
        try:
            found = await search.find(query, _TOOLS_PER_PAGE)
        except CallRefused as refusal:
            return await self._frame.problem(request, 404, "No such connector", refusal.problem.message)
        entries = [(search.entry(tool, full=False), search.entry(tool, full=True)) for tool in found.page]
        choices = {
            "connectors": list(self._frame.directory.connectors),
            "callers": list(policies),
            "caller_name": caller,
        }
        return await self._frame.page(
            request, "tools.html", 200, query=query, found=found, entries=entries, step=_TOOLS_PER_PAGE, **choices
        )
