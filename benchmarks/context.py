"""The bytes that an agent receives through Callsheet, beside those with the demo's two servers attached directly.

    python -m benchmarks.context

Counted: instructions, tool lists, searches, and the text of results. Structured content is not counted twice.
"""

import asyncio
import contextlib
import json
import sys
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters

from callsheet.demo.tour import demo_servers, program

PAGING = """let count = 0;
for (let page = 1; page; ) {
  const result = await tools.tracker.list_issues({state: "open", page});
  count += result.issues.filter((issue) => issue.priority === "urgent").length;
  page = result.next_page;
}
return count"""


class Meter:
    def __init__(self, clients: dict[str, Client]) -> None:
        self._clients, self.received = clients, 0

    async def connect(self) -> None:
        for client in self._clients.values():
            for tool in (await client.list_tools()).tools:
                self._count({"name": tool.name, "description": tool.description, "inputSchema": tool.input_schema})
            self._count(client.instructions or "")

    async def call(self, server: str, tool: str, **args: Any) -> Any:
        """A JSON result counts at its most compact, however its server laid it out."""
        result = (await self._clients[server].call_tool(tool, args)).model_dump()["content"][0]["text"]
        with contextlib.suppress(ValueError):
            result = json.loads(result)
        self._count(result)
        return result

    async def pages(self, server: str, tool: str, key: str, **args: Any) -> list[Any]:
        rows, page = [], 1
        while page:
            result = await self.call(server, tool, page=page, **args)
            rows, page = rows + result[key], result["next_page"]
        return rows

    def _count(self, value: object) -> None:
        self.received += len((value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))).encode())


async def count_urgent(meter: Meter) -> object:
    return sum(
        issue["priority"] == "urgent" for issue in await meter.pages("tracker", "list_issues", "issues", state="open")
    )


async def join(meter: Meter) -> object:
    urgent: dict[int, list[int]] = {}
    for issue in await meter.pages("tracker", "list_issues", "issues", state="open"):
        if issue["priority"] == "urgent":
            urgent.setdefault(issue["customer_id"], []).append(issue["number"])
    customers = await meter.pages("crm", "list_customers", "customers")
    big = sorted(
        (c for c in customers if c["plan"] == "enterprise" and c["id"] in urgent), key=lambda c: -c["yearly_revenue"]
    )
    return [{"customer": c["name"], "revenue": c["yearly_revenue"], "issues": urgent[c["id"]]} for c in big[:3]]


async def look_up(meter: Meter) -> object:
    return await meter.call("tracker", "get_issue", number=7)


TASKS: list[tuple[str, Callable[[Meter], Awaitable[object]], list[str], str]] = [
    ("Page through open issues, and count", count_urgent, ["list issues"], PAGING),
    ("Join issues with customers", join, ["list issues", "list customers"], program("join")),
    ("Look up one issue", look_up, ["get issue"], "return tools.tracker.get_issue({number: 7})"),
]


async def main(folder: str) -> None:
    async with demo_servers() as servers:
        (config := Path(folder, "config.json")).write_text(json.dumps({"mcpServers": servers}))
        args = ["-m", "callsheet", "serve", "--config", str(config)]
        async with (
            Client(StdioServerParameters(**servers["tracker"])) as tracker,
            Client(servers["crm"]["url"]) as crm,
            Client(StdioServerParameters(command=sys.executable, args=args, env={"CALLSHEET_HOME": folder})) as gateway,
        ):
            print("| Task | Attached directly | Through Callsheet |\n|---|---|---|")
            await gateway.call_tool("execute_read_code", {"code": "await describe('tracker.get_issue')"})
            for name, by_hand, queries, code in TASKS:
                direct, through = Meter({"tracker": tracker, "crm": crm}), Meter({"callsheet": gateway})
                await asyncio.gather(direct.connect(), through.connect())
                for query in queries:
                    await through.call("callsheet", "search_tools", query=query)
                if (await through.call("callsheet", "execute_read_code", code=code)).get("value") != await by_hand(
                    direct
                ):
                    raise SystemExit(f"{name}: the answers differ.")
                print(f"| {name} | {direct.received:,} | {through.received:,} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(scratch))
