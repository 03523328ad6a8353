"""What every screen shares: what it reads from, the navigation around it, and how it says that something is wrong."""

import asyncio
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from callsheet.config.model import Settings
from callsheet.directory.directory import Directory
from callsheet.gateway.opening import Resources
from callsheet.records import approvals
from callsheet.records.masking import Mask
from callsheet.store.base import StoreError
from callsheet.ui.rendering import render

OPERATOR = "the operator, on the page"  # The page has one key, so it cannot tell one person from another.


class Frame:
    def __init__(self, resources: Resources, settings: Settings) -> None:
        self.resources, self.store, self.settings = resources, resources.store, settings

    @property
    def directory(self) -> Directory:
        return self.resources.directory

    @property
    def mask(self) -> Mask:
        return Mask.of_connectors(self.settings, self.directory.connectors.values())

    async def page(self, request: Request, template: str, status: int = 200, **values: Any) -> Response:
        try:
            waiting_count = len(await approvals.undecided_runs(self.store))
        except StoreError:
            waiting_count = 0
        failing_count = sum(each.status.failure is not None for each in self.directory.connectors.values())
        counts = {"Approvals": waiting_count, "Connectors": failing_count}
        # A long change list takes a while to lay out, and the endpoint's runs share this event loop.
        return await asyncio.to_thread(render, request, template, status, counts=counts, **values)

    async def problem(self, request: Request, status: int, heading: str, text: str, run: str | None = None) -> Response:
        return await self.page(request, "problem.html", status, heading=heading, text=text, run=run)

    async def not_found(self, request: Request) -> Response:
        return await self.problem(request, 404, "No such page", "Choose one of the pages above.")


def is_refresh(request: Request) -> bool:
    """The script then wants only the live parts, so a screen can leave out what is large and does not change."""
    return "x-refresh" in request.headers


def number_in(text: str) -> int | None:
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 10 else None
