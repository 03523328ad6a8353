"""One MCP session over one transport. The SDK negotiates it and answers the server's requests.

Calls go to the transport as plain JSON. The SDK's typed results would refuse a whole reply for one block of an unknown
type, or a whole list for one bad tool.
"""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib import metadata
from typing import Any

import mcp_types as types
from mcp import ClientSession
from mcp.shared import inbound
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from callsheet_connectors.faults import Fault
from callsheet_connectors.mcp.listing import usable_tools
from callsheet_connectors.mcp.negotiate import Era, is_mismatch, negotiate
from callsheet_connectors.mcp.transports.base import Transport
from callsheet_connectors.outcomes import Attempt, Listing, Reply
from callsheet_connectors.spec import ConnectorSpec

logger = logging.getLogger(__name__)

_MAX_PAGES = 10_000
_MAX_LIST_BYTES = 64 * 2**20
_CONTINUATION_WAIT_S = (0.05, 1.0)
_RELISTEN_S = (1, 60)


class Session:
    def __init__(self, transport: Transport, spec: ConnectorSpec) -> None:
        self.transport = transport
        self.version = ""
        self.stateless = False
        self._spec = spec
        self._client = ClientSession(dispatcher=transport, client_info=types.Implementation(**_client_info()))
        self._envelope: dict[str, Any] = {}
        self._header_maps: dict[str, dict[tuple[str, ...], str]] = {}

    async def open(self, likely: Era) -> None:
        """Raises a Fault. The transport must be closed either way."""
        self.transport.spawn(self._serve())
        await self.transport.open()
        await negotiate(self._client, likely)
        self.version = self._client.protocol_version or ""
        self.stateless = self.version in MODERN_PROTOCOL_VERSIONS
        self.transport.set_version(self.version)
        if self.stateless:
            self._envelope = {
                types.PROTOCOL_VERSION_META_KEY: self.version,
                types.CLIENT_INFO_META_KEY: _client_info(),
                types.CLIENT_CAPABILITIES_META_KEY: {},
            }
        self.transport.spawn(self._listen())

    async def request(
        self, method: str, params: dict[str, Any], attempt: Attempt, trace: Mapping[str, str] | None = None
    ) -> Reply:
        """Raises a Fault. It follows a server's continuations without end, so the caller must set a timeout."""
        headers = self._headers(method, params)
        if trace:
            headers |= {name: value for name, value in trace.items() if name in ("traceparent", "tracestate")}
        if trace or self._envelope:
            params = {**params, "_meta": {**(trace or {}), **self._envelope}}
        reply = await self.transport.request(method, params, headers, attempt)
        if not _needs_continuing(reply):
            return reply
        try:
            return await self._continue(method, params, headers, reply)
        except Fault as fault:
            raise fault.of_accepted_call() from None

    async def ping(self) -> None:
        """Any JSON-RPC answer shows that the server is there, even one that refuses the method."""
        try:
            await self.request("server/discover" if self.stateless else "ping", {}, Attempt())
        except Fault as fault:
            if fault.kind != "refused" or fault.status:
                raise

    async def list_tools(self) -> Listing:
        tools = usable_tools(await self.list_all("tools"), self._spec)
        if self.stateless and self.transport.kind == "http":
            tools = [tool for tool in tools if self._has_valid_headers(tool)]
            self._header_maps = {tool["name"]: inbound.x_mcp_header_map(tool["inputSchema"]) for tool in tools}
        remembered = {"era": "stateless" if self.stateless else "handshake", "transport": self.transport.kind}
        return Listing(tuple(tools), self._client.instructions or "", remembered)

    async def list_all(self, what: str) -> list[Any]:
        """Every page of `tools` or `resources`. A server that has none may not know the method."""
        items: list[Any] = []
        cursors: set[str] = set()
        params: dict[str, Any] = {}
        size_bytes = 0
        while len(cursors) < _MAX_PAGES and size_bytes < _MAX_LIST_BYTES:
            try:
                reply = await self.request(f"{what}/list", params, Attempt())
            except Fault as fault:
                if fault.rpc_code == types.METHOD_NOT_FOUND and not cursors:
                    return []
                raise
            page, cursor = reply.result.get(what) or [], reply.result.get("nextCursor")
            if not isinstance(page, list):
                raise Fault("garbled", f"sent a list of {what} that is not an array")
            items += page
            size_bytes += reply.size_bytes
            if not isinstance(cursor, str | int) or cursor == "" or str(cursor) in cursors:
                return items
            cursors.add(str(cursor))
            params = {"cursor": cursor}
        raise Fault("garbled", f"sent a list of {what} that does not end")

    async def _continue(self, method: str, params: dict[str, Any], headers: Mapping[str, str], reply: Reply) -> Reply:
        """Call back with the server's state until it has a result."""
        wait_s, longest_wait_s = _CONTINUATION_WAIT_S
        while True:
            await asyncio.sleep(wait_s)
            wait_s = min(2 * wait_s, longest_wait_s)
            params = {**params, "requestState": reply.result["requestState"]}
            # Each has an Attempt of its own, because the call has been sent whatever becomes of this request.
            reply = await self.transport.request(method, params, headers, Attempt())
            if not _needs_continuing(reply):
                return reply

    def _headers(self, method: str, params: Mapping[str, Any]) -> dict[str, str]:
        headers = {inbound.MCP_PROTOCOL_VERSION_HEADER: self.version}
        if self.stateless and self.transport.kind == "http":
            headers[inbound.MCP_METHOD_HEADER] = method
            try:
                if key := inbound.NAME_BEARING_METHODS.get(method):
                    headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(params[key])
                if method == "tools/call" and (header_map := self._header_maps.get(params["name"])):
                    headers |= inbound.mcp_param_headers(header_map, params["arguments"])
            except UnicodeError:
                raise Fault("misconfigured", "takes this value in a header, where half a character cannot go") from None
        return headers

    def _has_valid_headers(self, tool: Mapping[str, Any]) -> bool:
        if invalid := inbound.find_invalid_x_mcp_header(tool["inputSchema"]) is not None:
            logger.warning(
                "%s: left out the tool %.100r, whose x-mcp-header is invalid.", self._spec.name, tool["name"]
            )
        return not invalid

    async def _serve(self) -> None:
        async with self._client:
            await asyncio.wait([self.transport.ended])

    async def _listen(self) -> None:
        """Keep open the stream on which change notices come, for as long as the server offers one."""
        capabilities = self._client.server_capabilities
        announces = bool(capabilities and capabilities.tools and capabilities.tools.list_changed)
        if self.stateless and not announces:
            return
        loop = asyncio.get_running_loop()
        shortest_s, longest_s = _RELISTEN_S
        delay_s = shortest_s
        while not self.transport.ended.done():
            began = loop.time()
            try:
                if self.stateless:
                    await self.request("subscriptions/listen", {"notifications": {"toolsListChanged": True}}, Attempt())
                else:
                    await self.transport.listen()
            except Fault as fault:
                if is_mismatch(fault):
                    return
            delay_s = shortest_s if loop.time() - began > longest_s else delay_s
            await asyncio.sleep(delay_s)
            delay_s = min(2 * delay_s, longest_s)
            if announces:
                self.transport.on_tools_changed()  # A notice may have been missed.


def _needs_continuing(reply: Reply) -> bool:
    """Whether the server only wants to be called back with its state. Raises a Fault if it has a question."""
    if reply.result.get("resultType") != "input_required":
        return False
    if reply.result.get("inputRequests") or "requestState" not in reply.result:
        hint = "Callsheet does not pass a server's questions on. Use this tool from a client directly."
        raise Fault("needs_input", "asked for input, which a program cannot give", hint=hint)
    return True


@cache
def _client_info() -> dict[str, Any]:
    version = "0"
    with suppress(metadata.PackageNotFoundError):
        version = metadata.version("callsheet")
    return {"name": "callsheet", "version": version}
