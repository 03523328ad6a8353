"""The checker's MCP server, on HTTP and behind the stdio relay. It abandons a call that is cancelled or cut off."""

import asyncio
import contextlib
import json
import secrets
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path

from aiohttp import web

from checker.actors.client import Spawn
from checker.actors.injector import Answer
from checker.programs.ledger import TOOLS, Json
from checker.real.clients import PROTOCOL_VERSION


class Server:
    def __init__(self, call_tool: Callable[[str, Json], Awaitable[Answer]], spawn: Spawn) -> None:
        self._call_tool, self._spawn = call_tool, spawn
        self._sessions: set[str] = set()
        self._calls: dict[tuple[str, object], asyncio.Task[object]] = {}
        self._relays: set[asyncio.StreamWriter] = set()

    async def start(self) -> Json:
        """Gives the `mcpServers` of a config."""
        self._web = web.Server(self._serve_http, handler_cancellation=True, access_log=None)
        self._listeners = [
            await asyncio.get_running_loop().create_server(self._web, "127.0.0.1", 0, backlog=1024),
            await asyncio.start_server(self._serve_relay, "127.0.0.1", 0),
        ]
        http_port, relay_port = (listener.sockets[0].getsockname()[1] for listener in self._listeners)
        relay = [str(Path(__file__).with_name("relay.py")), str(relay_port)]
        return {
            "web": {"url": f"http://127.0.0.1:{http_port}/mcp", "oauth": False},
            "pipe": {"command": sys.executable, "args": ["-I", "-S", *relay]},
        }

    def crash(self) -> None:
        """Lose every connection, session and unfinished call, as a server that is killed and restarted does."""
        self._sessions.clear()
        for call in self._calls.values():
            call.cancel()
        for transport in [*(each.transport for each in self._web.connections), *(r.transport for r in self._relays)]:
            if transport is not None:
                transport.abort()

    def close(self) -> None:
        for listener in self._listeners:
            listener.close()
        self.crash()

    async def _answer(self, session: str, message: Json) -> Answer | None:
        """None for a message that needs no reply."""
        method, params = message.get("method"), message.get("params") or {}
        if method == "notifications/cancelled" and (call := self._calls.get((session, params["requestId"]))):
            call.cancel()
        if method is None or "id" not in message:
            return None
        if method == "tools/call":
            task = asyncio.current_task()
            assert task is not None
            self._calls[session, message["id"]] = task
            try:
                return await self._call_tool(params["name"], params["arguments"])
            finally:
                del self._calls[session, message["id"]]
        if method == "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "ledger", "version": "1"}}
            return Answer({"result": {"protocolVersion": PROTOCOL_VERSION, **about}})
        if method in ("tools/list", "ping"):
            return Answer({"result": {"tools": TOOLS} if method == "tools/list" else {}})
        return Answer({"error": {"code": -32601, "message": "There is no such method."}})

    async def _serve_http(self, request: web.BaseRequest) -> web.Response:
        if request.method != "POST":
            return web.Response(status=405)
        message, session = await request.json(), request.headers.get("mcp-session-id", "")
        if message.get("method") == "initialize":
            self._sessions.add(session := secrets.token_hex(8))
        if session not in self._sessions:
            return web.Response(status=404 if session else 400)
        try:
            answer = await self._answer(session, message)
        except asyncio.CancelledError:
            _cut(request)
            raise
        if answer is None:
            return web.Response(status=202)
        if answer.outcome is not None:
            return web.json_response(_reply(message, answer.outcome), headers={"mcp-session-id": session})
        if answer.status is None:
            _cut(request)
        return web.Response(status=answer.status or 500, headers=answer.headers)

    async def _serve_relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async def answer_line(message: Json) -> None:
            answer = await self._answer(session, message)
            if answer is not None and answer.outcome is not None and not writer.is_closing():
                writer.write(json.dumps(_reply(message, answer.outcome)).encode() + b"\n")

        session = secrets.token_hex(8)
        self._relays.add(writer)
        with contextlib.suppress(OSError):
            async for line in reader:
                if line.endswith(b"\n") and not writer.is_closing():
                    self._spawn(answer_line(json.loads(line)))
        self._relays.discard(writer)
        writer.close()
        for (owner, _), call in self._calls.items():
            if owner == session:
                call.cancel()


def _reply(message: Json, outcome: Json) -> Json:
    return {"jsonrpc": "2.0", "id": message["id"], **outcome}


def _cut(request: web.BaseRequest) -> None:
    if request.transport is not None:
        request.transport.abort()
