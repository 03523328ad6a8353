"""The bytes that an agent reads and writes through Callsheet, and with the demo's two servers attached directly.

    python -m benchmarks.context

Read: instructions, tool lists, searches, and the text of results. Structured content is not counted twice.
Written: the name and the arguments of each call, a program included.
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

from callsheet.config.model import Limits, PolicySettings
from callsheet.core.policy import Policy
from callsheet.serve import surface

JOINING = Path(__file__).with_name("join.js").read_text("utf-8")
PAGING = """let count = 0;
for (let page = 1; page; ) {
  const result = await tools.tracker.list_issues({state: "open", page});
  count += result.issues.filter((issue) => issue.priority === "urgent").length;
  page = result.next_page;
}
return count"""
COMMENTING = """for (let number = 1; number <= 600; number++) {
  await tools.tracker.add_comment({number, text: "This moves to the new tracker."});
}
return 600"""


class Meter:
    def __init__(self, clients: dict[str, Client]) -> None:
        self._clients, self.read, self.written = clients, 0, 0

    async def connect(self) -> None:
        for client in self._clients.values():
            for tool in (await client.list_tools()).tools:
                self.read += size_of(
                    {"name": tool.name, "description": tool.description, "inputSchema": tool.input_schema}
                )
            self.read += size_of(client.instructions or "")

    async def call(self, server: str, tool: str, **args: Any) -> Any:
        """A JSON result counts at its most compact, however its server laid it out."""
        result = (await self._clients[server].call_tool(tool, args)).model_dump()["content"][0]["text"]
        with contextlib.suppress(ValueError):
            result = json.loads(result)
        self.read += size_of(result)
        self.written += size_of(tool) + size_of(args)
        return result

    async def pages(self, server: str, tool: str, key: str, **args: Any) -> list[Any]:
        rows, page = [], 1
        while page:
            result = await self.call(server, tool, page=page, **args)
            rows, page = rows + result[key], result["next_page"]
        return rows


Way = Callable[[Meter], Awaitable[object]]


def size_of(value: object) -> int:
    return len((value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))).encode())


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


async def comment_on_all(meter: Meter) -> object:
    for number in range(1, 601):
        await meter.call("tracker", "add_comment", number=number, text="This moves to the new tracker.")
    return 600


def by_program(queries: list[str], code: str, tool: str = "execute_read_code", **options: object) -> Way:
    async def search_and_run(meter: Meter) -> object:
        for query in queries:
            await meter.call("plain", "search_tools", query=query)
        envelope = await meter.call("plain", tool, code=code, **options)
        while "ok" not in envelope:
            envelope = await meter.call("plain", "wait_for_run", run=envelope["run"])
        return envelope.get("value")

    return search_and_run


async def by_direct_tool(meter: Meter) -> object:
    return (await meter.call("exposing", "tracker_get_issue", number=7)).get("value")


# Each has a name, the way without Callsheet, the gateway to use, and the way through it.
TASKS: list[tuple[str, Way, str, Way]] = [
    ("Page through open issues, and count", count_urgent, "plain", by_program(["list issues"], PAGING)),
    ("Join issues with customers", join, "plain", by_program(["list issues", "list customers"], JOINING)),
    ("The same join, by a saved program", join, "plain", by_program(["big customers"], "tools.saved.at_risk()")),
    (
        "Comment on 600 issues, as a job",
        comment_on_all,
        "plain",
        by_program(["add comment"], COMMENTING, "execute_code", background=True),
    ),
    ("Look up one issue", look_up, "plain", by_program(["get issue"], "return tools.tracker.get_issue({number: 7})")),
    ("The same lookup, by a direct tool", look_up, "exposing", by_direct_tool),
]


def gateway_over(servers: dict[str, Any], folder: Path, **settings: object) -> Client:
    folder.mkdir()
    (config := folder / "config.json").write_text(json.dumps({"mcpServers": servers, "callsheet": settings}))
    args = ["-m", "callsheet", "serve", "--config", str(config)]
    return Client(StdioServerParameters(command=sys.executable, args=args, env={"CALLSHEET_HOME": str(folder)}))


def fixed_bytes(connectors: list[str]) -> int:
    policy = Policy(PolicySettings())
    listed = json.dumps(surface.tools(connectors, policy), separators=(",", ":"))
    return len((listed + surface.instructions(connectors, Limits(), policy)).encode())


async def main(folder: Path) -> None:
    servers = {
        name: {"command": sys.executable, "args": ["-m", f"callsheet.demo.{name}"]} for name in ("tracker", "crm")
    }
    async with (
        Client(StdioServerParameters(**servers["tracker"])) as tracker,
        Client(StdioServerParameters(**servers["crm"])) as crm,
        gateway_over(servers, folder / "plain") as plain,
        gateway_over(servers, folder / "exposing", expose=["tracker.get_issue"]) as exposing,
    ):
        print("| Task | Directly: reads | writes | Through Callsheet: reads | writes |\n|---|---|---|---|---|")
        for name, by_hand, gateway, by_callsheet in TASKS:
            direct = Meter({"tracker": tracker, "crm": crm})
            through = Meter({gateway: plain if gateway == "plain" else exposing})
            await asyncio.gather(direct.connect(), through.connect())
            if await by_callsheet(through) != await by_hand(direct):
                raise SystemExit(f"{name}: the answers differ.")
            print(f"| {name} | {direct.read:,} | {direct.written:,} | {through.read:,} | {through.written:,} |")
            if by_hand is join:
                code = f"// Finds the big customers who are waiting on something urgent.\n{JOINING}"
                await plain.call_tool("execute_read_code", {"code": code, "save": "at_risk"})
    five = ["github", "filesystem", "playwright", "postgres", "slack"]
    print(f"\nWith five connectors, the tool list and the instructions are {fixed_bytes(five):,} bytes.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch)))
