"""What each address of the page shows or does."""

from typing import Any

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from callsheet.config.model import Settings
from callsheet.core.policy import Policy
from callsheet.core.problems import CallRefused
from callsheet.directory.search import Query, Search
from callsheet.gateway.doctor import finding_of
from callsheet.gateway.opening import Resources
from callsheet.records import approvals, history
from callsheet.store.base import StoreError
from callsheet.ui import timeline
from callsheet.ui.rendering import render
from callsheet_connectors.auth.oauth import LoginError
from callsheet_connectors.connector import Connector
from callsheet_connectors.spec import Endpoint

_RUNS_SHOWN = 100
_TOOLS_PER_PAGE = 20
_APPROVALS_SHOWN = 50


class Views:
    def __init__(self, resources: Resources, settings: Settings, public_url: str | None) -> None:
        self._directory, self._store, self._settings = resources.directory, resources.store, settings
        self._public_url = public_url

    async def runs(self, request: Request) -> Response:
        return await self._page(request, "runs.html", runs=await history.recent(self._store, _RUNS_SHOWN))

    async def run(self, request: Request) -> Response:
        if (found := await history.one(self._store, request.path_params["run"])) is None:
            return await self.problem(request, 404, "No such run", "The log keeps the latest 10,000 runs, for 30 days.")
        run, rows = found
        approval = await approvals.read(self._store, run.run)
        successor = await self._store.get("record", run.run, "successor")
        bars, span_ms = timeline.bars(run, rows), timeline.span_ms(run, rows)
        return await self._page(
            request, "run.html", run=run, bars=bars, span_ms=span_ms, approval=approval, successor=successor
        )

    async def approvals(self, request: Request) -> Response:
        runs = (await approvals.waiting_runs(self._store))[:_APPROVALS_SHOWN]
        waiting = [approval for run in runs if (approval := await approvals.read(self._store, run))]
        return await self._page(request, "approvals.html", waiting=waiting)

    async def decide(self, request: Request) -> Response:
        run, choice = request.path_params["run"], request.path_params["choice"]
        if choice not in ("approve", "deny"):
            return await self.not_found(request)
        try:
            await approvals.decide(self._store, run, "approved" if choice == "approve" else "denied")
        except approvals.NothingToDecide as error:
            return await self.problem(request, 409, "Nothing to decide", str(error))
        return RedirectResponse(f"/runs/{run}", 303)

    async def connectors(self, request: Request) -> Response:
        connectors = self._directory.connectors.values()
        shown = [(finding_of(each), _signs_in(each)) for each in connectors]
        return await self._page(request, "connectors.html", connectors=shown)

    async def reconnect(self, request: Request) -> Response:
        if (connector := self._named(request)) is None:
            return await self.not_found(request)
        await connector.refresh()
        return RedirectResponse("/connectors", 303)

    async def sign_in(self, request: Request) -> Response:
        if (connector := self._named(request)) is None or not isinstance(target := connector.spec.target, Endpoint):
            return await self.not_found(request)
        oauth = target.oauth
        try:
            if oauth and oauth.grant == "client_credentials":
                await connector.fetch_token()
                return await self.reconnect(request)
            # A client that is registered in advance needs an address that can be known in advance.
            issuer = "" if oauth and (oauth.client_id or oauth.client_metadata_url) else "/{issuer_hash}"
            url = await connector.begin_login(
                f"{self._base(request)}/oauth/{connector_key(connector.name)}{issuer}/callback"
            )
        except LoginError as error:
            return await self.problem(request, 502, "The sign-in could not begin", str(error))
        if not url.startswith(("https://", "http://")):
            return await self.problem(request, 502, "The sign-in could not begin", "The server gave no web address.")
        # The page's policy lets no form lead to another site, not even by a redirect.
        return await self._page(request, "leaving.html", url=url, name=connector.name)

    async def signed_in(self, request: Request) -> Response:
        if (connector := self._named(request)) is None:
            return await self.not_found(request)
        try:
            await connector.finish_login(f"{self._base(request)}{request.url.path}?{request.url.query}")
        except LoginError as error:
            return await self.problem(request, 400, "The sign-in failed", str(error))
        return await self.reconnect(request)

    async def tools(self, request: Request) -> Response:
        asked, policies = request.query_params, self._settings.http.policies
        offset = int(text) if (text := asked.get("offset", "")).isdecimal() and len(text) < 9 else 0
        query = Query(asked.get("q", ""), asked.get("connector") or None, offset=offset)
        caller = asked.get("caller", "")
        search = Search(self._directory, Policy(self._settings.policy, policies.get(caller)))
        try:
            found = await search.find(query, _TOOLS_PER_PAGE)
        except CallRefused as refusal:
            return await self.problem(request, 404, "No such connector", refusal.problem.message)
        entries = [(search.entry(tool, full=False), search.entry(tool, full=True)) for tool in found.page]
        choices = {"connectors": list(self._directory.connectors), "callers": list(policies), "caller_name": caller}
        return await self._page(
            request, "tools.html", 200, query=query, found=found, entries=entries, step=_TOOLS_PER_PAGE, **choices
        )

    async def not_found(self, request: Request) -> Response:
        return await self.problem(request, 404, "No such page", "Choose one of the pages above.")

    async def problem(self, request: Request, status: int, heading: str, text: str) -> Response:
        return await self._page(request, "problem.html", status, heading=heading, text=text)

    async def _page(self, request: Request, template: str, status: int = 200, **values: Any) -> Response:
        try:
            waiting_count = len(await approvals.waiting_runs(self._store))
        except StoreError:
            waiting_count = 0
        failing_count = sum(each.status.failure is not None for each in self._directory.connectors.values())
        counts = {"Approvals": waiting_count, "Connectors": failing_count}
        return render(request, template, status, counts=counts, connector_key=connector_key, **values)

    def _named(self, request: Request) -> Connector | None:
        key = request.path_params["connector"]
        return next((each for name, each in self._directory.connectors.items() if connector_key(name) == key), None)

    def _base(self, request: Request) -> str:
        return self._public_url or str(request.base_url).rstrip("/")


def connector_key(name: str) -> str:
    """A name as one step of a path that no proxy or browser rewrites."""
    return "".join(char if char.isascii() and (char.isalnum() or char in "-_") else f"~{ord(char):x}~" for char in name)


def _signs_in(connector: Connector) -> bool:
    return connector.status.state == "auth_required" and connector.uses_oauth
