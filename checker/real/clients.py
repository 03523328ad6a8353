"""The agent's MCP clients, on stdio and on HTTP. Each request can be cancelled, and on HTTP hung up."""

import asyncio
import contextlib
import itertools
import json
from collections.abc import Sequence
from random import Random
from typing import Any

import aiohttp

from checker.actors.client import Request, Spawn, settle
from checker.programs.ledger import Json

PROTOCOL_VERSION = "2025-11-25"
_INITIALIZE = {
    "protocolVersion": PROTOCOL_VERSION,
    "capabilities": {},
    "clientInfo": {"name": "checker", "version": "1"},
}
_ids = itertools.count(1)


def _request(method: str, params: Json) -> Json:
    return {"jsonrpc": "2.0", "id": next(_ids), "method": method, "params": params}


def _notice(method: str, **params: Any) -> Json:
    return {"jsonrpc": "2.0", "method": f"notifications/{method}", "params": params}


class StdioClient:
    def __init__(self) -> None:
        self._is_ready = asyncio.Event()
        self._stdin: asyncio.StreamWriter | None = None
        self._replies: dict[int, asyncio.Future[Json | None]] = {}

    async def talk_to(self, stdin: asyncio.StreamWriter, stdout: asyncio.StreamReader) -> None:
        """Serve the agents through this gateway until its output ends."""
        self._stdin = stdin
        self._write(_request("initialize", _INITIALIZE))
        if await stdout.readline():
            self._write(_notice("initialized"))
            self._is_ready.set()
        async for line in stdout:
            message = json.loads(line) if line.endswith(b"\n") else {}
            if "method" not in message and message.get("id") in self._replies:
                settle(self._replies.pop(message["id"]), message)
        self._is_ready.clear()
        while self._replies:
            settle(self._replies.popitem()[1], None)

    async def wait_until_ready(self) -> None:
        while not self._is_ready.is_set():
            await self._is_ready.wait()

    async def call(self, tool: str, arguments: Json, random: Random) -> Request:
        await self.wait_until_ready()
        message = _request("tools/call", {"name": tool, "arguments": arguments})
        reply = self._replies[message["id"]] = asyncio.get_running_loop().create_future()
        self._write(message)

        async def cancel() -> None:
            self._write(_notice("cancelled", requestId=message["id"]))
            settle(reply, None)

        # There is no hanging up on one request of a pipe.
        return Request(reply, cancel, hang_up=cancel)

    def _write(self, message: Json) -> None:
        if self._stdin is not None and not self._stdin.is_closing():
            self._stdin.write(json.dumps(message).encode() + b"\n")


class HttpClient:
    """Sends each message to any of the replicas, as a load balancer would."""

    def __init__(self, web: aiohttp.ClientSession, spawn: Spawn, urls: Sequence[str]) -> None:
        self._web, self._spawn, self._urls = web, spawn, urls
        self._up: list[str] = []
        self._is_ready = asyncio.Event()
        self._headers = {"accept": "application/json, text/event-stream"}

    async def welcome(self, url: str) -> None:
        """Wait for a gateway that is starting, and begin a session with it."""
        while not await self._initialize(url):
            await asyncio.sleep(0.05)
        await self._post(url, _notice("initialized"))
        self._up.append(url)
        self._is_ready.set()

    def drop(self, url: str) -> None:
        if url in self._up:
            self._up.remove(url)
        if not self._up:
            self._is_ready.clear()

    async def call(self, tool: str, arguments: Json, random: Random) -> Request:
        while not self._up:
            await self._is_ready.wait()
        message = _request("tools/call", {"name": tool, "arguments": arguments})
        url, draw = self._pick(random.random()), random.random()
        reply: asyncio.Future[Json | None] = asyncio.get_running_loop().create_future()
        is_cancelled = False

        async def exchange() -> None:
            answer = await self._post(url, message)
            # A client ignores the reply to a request that it has cancelled.
            if not is_cancelled:
                settle(reply, answer)

        exchanging = self._spawn(exchange())

        async def cancel() -> None:
            nonlocal is_cancelled
            is_cancelled = True
            await self._post(self._pick(draw), _notice("cancelled", requestId=message["id"]))
            settle(reply, None)

        async def hang_up() -> None:
            exchanging.cancel()
            await asyncio.wait([exchanging])
            settle(reply, None)

        return Request(reply, cancel, hang_up)

    def _pick(self, draw: float) -> str:
        urls = self._up or self._urls
        return urls[int(draw * len(urls))]

    async def _initialize(self, url: str) -> bool:
        headers = {"accept": self._headers["accept"]}
        with contextlib.suppress(aiohttp.ClientError):
            async with self._web.post(url, json=_request("initialize", _INITIALIZE), headers=headers) as response:
                await response.read()
                # Replicas share one session id, so a replica that comes back does not replace it.
                if not self._up:
                    session = response.headers["mcp-session-id"]
                    self._headers = headers | {"mcp-session-id": session, "mcp-protocol-version": PROTOCOL_VERSION}
                return True
        return False

    async def _post(self, url: str, message: Json) -> Json | None:
        with contextlib.suppress(aiohttp.ClientError):
            async with self._web.post(url, json=message, headers=self._headers) as response:
                if response.content_type == "application/json" and response.status != 202:
                    return dict(await response.json())
                reply = None
                # A reply counts even if the stream breaks after it.
                with contextlib.suppress(aiohttp.ClientError):
                    async for line in response.content:
                        if line.startswith(b"data: {") and "method" not in (event := json.loads(line[5:])):
                            reply = dict(event)
                return reply
        return None
