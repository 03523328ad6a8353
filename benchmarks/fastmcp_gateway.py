"""FastMCP's code mode at its best: one client for each server, connected once. It runs in the peers' environment."""

import asyncio
import contextlib
import json
import sys

from fastmcp import Client, FastMCP
from fastmcp.client.transports import StdioTransport
from fastmcp.experimental.transforms.code_mode import CodeMode, MontySandboxProvider
from fastmcp.server import create_proxy


async def main() -> None:
    sandbox = MontySandboxProvider(limits={"max_feed_duration_secs": 55.0, "max_memory": 256 * 2**20})
    gateway = FastMCP("gateway", transforms=[CodeMode(sandbox_provider=sandbox, max_tool_calls=None)])
    async with contextlib.AsyncExitStack() as stack:
        for name, entry in json.loads(sys.argv[1]).items():
            client = await stack.enter_async_context(
                Client(entry.get("url") or StdioTransport(entry["command"], entry["args"]))
            )
            gateway.mount(create_proxy(client), namespace=name)
        await gateway.run_async(show_banner=False)


asyncio.run(main())
