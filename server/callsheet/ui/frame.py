"""What every screen shares: what it reads from, the navigation around it, and how it says that something is wrong."""

import asyncio
from collections.abc import Iterable
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from callsheet.config.model import Config, Settings
from callsheet.config.per_caller import LOCAL
from callsheet.core.policy import is_admitted
from callsheet.directory.directory import Directory
from callsheet.gateway.opening import Resources
from callsheet.history import attention, connector_status
from callsheet.history.masking import Mask
from callsheet.records import approvals
from callsheet.records.run_log import recent_runs
from callsheet.store.base import StoreError
from callsheet.ui.connector_cards import Card, cards_of
from callsheet.ui.rendering import render

OPERATOR = "the operator, on the page"  # The page has one key, so it cannot tell one person from another.
_RECENT_RUNS = 500


class Frame:
    def __init__(self, resources: Resources, settings: Settings, *, is_local: bool) -> None:
        self.resources, self.store, self.settings, self.is_local = resources, resources.store, settings, is_local

    @property
    def config(self) -> Config:
        return self.resources.live.config

    @property
    def directory(self) -> Directory:
        return self.resources.directory

    @property
    def mask(self) -> Mask:
        return Mask.of_connectors(self.settings, self.directory.connectors.values())

    async def cards(self) -> list[Card]:
        """Raises StoreError."""
        return cards_of(self.config, await connector_status.read_reports(self.store))

    async def callers(self, also: Iterable[str] = ()) -> list[str]:
        """Those that the config names, and the JWT callers that it admits and that have been here lately."""
        http = self.settings.http
        recent = [summary.caller for summary in await recent_runs(self.store, _RECENT_RUNS)] if http.jwt else []
        named = {*(f"token:{name}" for name in http.tokens), *http.policies, *http.secrets, *recent, *also}
        others = sorted(name for name in named if ":" in name and is_admitted(http, name))
        return [LOCAL, *others] if self.is_local or not http.has_callers else others

    async def page(self, request: Request, template: str, status: int = 200, **values: Any) -> Response:
        try:
            waiting_count = len(await approvals.undecided_runs(self.store))
            failing_count = sum(card.is_troubled and card.has_running_gateway for card in await self.cards())
            attention_count = await attention.count_text(self.store)
        except StoreError:
            waiting_count, failing_count, attention_count = 0, 0, ""
        counts = {"Attention": attention_count, "Approvals": waiting_count, "Connectors": failing_count}
        staleness = self.resources.live.staleness
        # A long change list takes a while to lay out, and the endpoint's runs share this event loop.
        return await asyncio.to_thread(render, request, template, status, counts=counts, staleness=staleness, **values)

    async def problem(self, request: Request, status: int, heading: str, text: str, run: str | None = None) -> Response:
        return await self.page(request, "problem.html", status, heading=heading, text=text, run=run)

    async def not_found(self, request: Request) -> Response:
        return await self.problem(request, 404, "No such page", "Choose one of the pages above.")


def is_refresh(request: Request) -> bool:
    """The script then wants only the live parts, so a screen can leave out what is large and does not change."""
    return "x-refresh" in request.headers


def number_in(text: str) -> int | None:
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 10 else None
