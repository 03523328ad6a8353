"""A customer list, as an MCP server on stdio: `python -m callsheet.demo.crm`."""

import random
from typing import Annotated, Literal

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ToolAnnotations
from pydantic import BaseModel, Field

from callsheet.demo.tracker import CUSTOMERS

Plan = Literal["free", "team", "enterprise"]

_PLANS: tuple[Plan, ...] = ("free", "team", "enterprise")
_TRADES = ("Bakery", "Freight", "Optics", "Textiles", "Robotics", "Marine", "Press", "Dairy")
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
        """Total the revenue of one plan."""
        return Report(plan=plan, yearly_revenue=sum(each.yearly_revenue for each in customers if each.plan == plan))

    return server


if __name__ == "__main__":
    build().run()
