"""A customer list, as an MCP server: on HTTP with a rate limit, or on stdio with `python -m callsheet.demo.crm`."""

import math
import random
import time
from typing import Annotated, Literal

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ToolAnnotations
from pydantic import BaseModel, Field
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from callsheet.demo.tracker import CUSTOMERS

Plan = Literal["free", "team", "enterprise"]

_PLANS: tuple[Plan, ...] = ("free", "team", "enterprise")
_TRADES = ("Bakery", "Freight", "Optics", "Textiles", "Robotics", "Marine", "Press", "Dairy")
_REPORT_EVERY_S = 1
_READS = ToolAnnotations(read_only_hint=True)


class Customer(BaseModel):
    id: int
    name: str
    plan: Plan
    yearly_revenue: int


class Page(BaseModel):
    customers: list[Customer]
    next_page: int | None


class Report(BaseModel):
    plan: Plan
    yearly_revenue: int


def _generated() -> list[Customer]:
    chance = random.Random(11)
    plans = chance.choices(_PLANS, (5, 4, 1), k=CUSTOMERS)
    return [
        Customer(
            id=number,
            name=f"{chance.choice(_TRADES)} {number}",
            plan=plan,
            yearly_revenue=_PLANS.index(plan) ** 4 * chance.randint(10, 60) * 100,
        )
        for number, plan in enumerate(plans, 1)
    ]


def build() -> MCPServer:
    server = MCPServer("crm", instructions="Customers and what they pay.", log_level="ERROR")
    customers = _generated()

    @server.tool(annotations=_READS)
    async def list_customers(
        page: Annotated[int, Field(ge=1)] = 1, per_page: Annotated[int, Field(ge=1, le=200)] = 200
    ) -> Page:
        """List customers, a page at a time."""
        end = page * per_page
        return Page(customers=customers[end - per_page : end], next_page=page + 1 if end < len(customers) else None)

    @server.tool(annotations=_READS)
    async def get_customer(id: int) -> Customer:
        """Get one customer by id."""
        if not 1 <= id <= len(customers):
            raise ToolError(f"There is no customer {id}.")
        return customers[id - 1]

    @server.tool(annotations=_READS)
    async def revenue_report(plan: Plan) -> Report:
        """Total the revenue of one plan. At most one report a second."""
        return Report(plan=plan, yearly_revenue=sum(each.yearly_revenue for each in customers if each.plan == plan))

    return server


def http_app() -> Starlette:
    app = build().streamable_http_app()
    app.add_middleware(_ReportLimit)
    return app


class _ReportLimit:
    """Limits by the tool's name in the request's headers, as an API gateway would."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._free_at = 0.0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http" and Headers(scope=scope).get("mcp-name") == "revenue_report":
            if (wait_s := self._free_at - time.monotonic()) > 0:
                app = PlainTextResponse("One report a second.", 429, {"retry-after": str(math.ceil(wait_s))})
            else:
                self._free_at = time.monotonic() + _REPORT_EVERY_S
        await app(scope, receive, send)


if __name__ == "__main__":
    build().run()
