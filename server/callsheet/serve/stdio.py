"""Serves one client over standard input and output."""

import asyncio
import json
import re
from contextlib import suppress

import anyio
import mcp_types as types
import tzlocal
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.shared.message import SessionMessage
from pydantic import ValidationError

from callsheet.config.model import Config
from callsheet.core.policy import Caller
from callsheet.gateway.gateway import Gateway, open_gateway
from callsheet.gateway.late_starts import start_late_and_note_use
from callsheet.gateway.reloading import follow_config
from callsheet.gateway.reporter import report_connectors
from callsheet.runs.delivery import Pending
from callsheet.serve.front import NO_WAY, WayToPerson
from callsheet.serve.oversized import without_oversized_arguments
from callsheet.serve.pipes import Pipes
from callsheet.serve.prompts import Context
from callsheet.serve.recent import RecentDeliveries
from callsheet.serve.repair import repaired
from callsheet.serve.roots import RootsAsker
from callsheet.serve.server import build_server
from callsheet.serve.tool_changes import ToolChanges

_MIN_LINE_BYTES = 64 * 2**20
_ID = re.compile(rb'"id"\s*:\s*(-?(?:0|[1-9]\d{0,17})(?![\d.eE])|"[\w .:-]{1,100}")')


async def serve_stdio(config: Config, may_wait: frozenset[str] = frozenset()) -> None:
    """Until the input closes, or this is cancelled."""
    pipes = Pipes(max(8 * config.settings.limits.max_code_bytes, _MIN_LINE_BYTES))
    roots = RootsAsker()  # before any connector starts, so that those who need the roots wait for them
    async with open_gateway(config, may_wait=may_wait) as gateway:
        gateway.in_background(start_late_and_note_use(gateway.for_operator()))
        front = _Front(gateway, pipes)
        server = build_server(gateway, front, ToolChanges(gateway), _time_zone())
        report_connectors(gateway.for_operator(), "stdio")
        follow_config(gateway.for_operator())
        roots.add_to(server)
        to_server, inbound = anyio.create_memory_object_stream[SessionMessage | Exception](16)
        outbound, from_server = anyio.create_memory_object_stream[SessionMessage](16)
        pumps = asyncio.gather(front.pass_in(to_server), front.pass_out(from_server))
        try:
            await server.run(inbound, outbound, server.create_initialization_options())
        finally:
            pumps.cancel()
            with suppress(asyncio.CancelledError):
                await pumps
            await pipes.close()


def _time_zone() -> str | None:
    """None on a machine whose zone has no name, as with a rule in `TZ`."""
    with suppress(LookupError, OSError, ValueError):
        return tzlocal.get_localzone_name()
    return None


class _Front:
    keeps_sessions = True

    def __init__(self, gateway: Gateway, pipes: Pipes) -> None:
        self._gateway, self._pipes = gateway, pipes
        self._unanswered: dict[object, Pending] = {}
        self._recent = RecentDeliveries()

    def caller_of(self, context: Context) -> Caller:
        return self._gateway.local_caller

    def session_of(self, context: Context) -> str:
        return "stdio"

    def way_without_a_session(self, context: Context) -> WayToPerson:
        return NO_WAY

    def cancel_key_of(self, context: Context) -> None:
        return None

    def carry(self, context: Context, delivery: Pending) -> None:
        self._unanswered[context.request_id] = delivery
        self._recent.add(context.request_id, delivery)

    async def pass_in(self, to_server: MemoryObjectSendStream[SessionMessage | Exception]) -> None:
        with to_server, suppress(anyio.BrokenResourceError):
            while line := await self._pipes.read():
                line = without_oversized_arguments(line, self._gateway.settings.limits.max_code_bytes)
                if (message := self._parse(line)) is None:
                    continue
                if isinstance(message, types.JSONRPCNotification) and message.method == "notifications/cancelled":
                    self._note_cancel((message.params or {}).get("requestId"))
                await to_server.send(SessionMessage(message))

    async def pass_out(self, from_server: MemoryObjectReceiveStream[SessionMessage]) -> None:
        async for item in from_server:
            message = item.message
            line = message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n"
            is_reply = isinstance(message, types.JSONRPCResponse | types.JSONRPCError)
            request_id = getattr(message, "id", None) if is_reply else None
            if (delivery := self._unanswered.pop(request_id, None)) is None:
                self._pipes.write(line)
                continue
            if isinstance(message, types.JSONRPCError):
                delivery.abandon()
            self._pipes.write(line, delivery.set_delivered)

    def _note_cancel(self, request_id: object) -> None:
        if isinstance(request_id, int | str):
            self._unanswered.pop(request_id, None)
            self._recent.abandon(request_id)

    def _parse(self, line: bytes) -> types.JSONRPCMessage | None:
        with suppress(ValidationError):
            return types.jsonrpc_message_adapter.validate_json(line, by_name=False)
        with suppress(ValidationError):
            return types.jsonrpc_message_adapter.validate_json(
                repaired(line) or line.lstrip(b"\xef\xbb\xbf"), by_name=False
            )
        if line.strip():
            found = _ID.search(line[:200]) or _ID.search(line[-200:])
            message = "This is not a JSON-RPC message, or is too long or too deeply nested to read."
            error = {"code": types.INVALID_REQUEST if _is_json(line) else types.PARSE_ERROR, "message": message}
            reply = {"jsonrpc": "2.0", "id": json.loads(found[1]) if found else None, "error": error}
            self._pipes.write(json.dumps(reply).encode() + b"\n")
        return None


def _is_json(line: bytes) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True
