"""One MCP session over one transport. The SDK negotiates it and answers the server's requests.

Calls go to the transport as plain JSON. The SDK's typed results would refuse a whole reply for one block of an unknown
type, or a whole list for one bad tool.
"""

import asyncio
import itertools
import json
import logging
import math
import time
from collections.abc import Awaitable, Mapping
from contextlib import suppress
from functools import cache, partial
from importlib import metadata
from typing import Any

import mcp_types as types
from mcp import ClientSession
from mcp.shared import inbound
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from callsheet_connectors.faults import Fault
from callsheet_connectors.mcp import server_tasks
from callsheet_connectors.mcp.continuations import Continuations, needs_continuing
from callsheet_connectors.mcp.freshness import lifetime_s
from callsheet_connectors.mcp.listing import usable_tools
from callsheet_connectors.mcp.negotiate import Era, is_mismatch, negotiate
from callsheet_connectors.mcp.open_calls import OpenCall
from callsheet_connectors.mcp.questions import VISIT_FIRST, Questions
from callsheet_connectors.mcp.roots import OfferedRoots
from callsheet_connectors.mcp.transports.base import Transport
from callsheet_connectors.outcomes import Attempt, Listing, Reply
from callsheet_connectors.spec import ConnectorSpec, idle_filters
from callsheet_connectors.timeout import CallTimeout

logger = logging.getLogger(__name__)

_MAX_PAGES = 10_000
_MAX_LIST_BYTES = 64 * 2**20
_RELISTEN_S = (1, 60)
# The parameter of each method that goes into the Mcp-Name header, by which a load balancer routes the request.
_NAMING_PARAMETERS = {
    **inbound.NAME_BEARING_METHODS,
    **{f"tasks/{verb}": "taskId" for verb in ("get", "update", "cancel")},
}


class Session:
    def __init__(self, transport: Transport, spec: ConnectorSpec) -> None:
        self.transport = transport
        self.version = ""
        self.stateless = False
        self._spec = spec
        self._roots = OfferedRoots(spec, transport)
        self._client = ClientSession(
            dispatcher=transport,
            client_info=types.Implementation(**_client_info()),
            list_roots_callback=self._roots.answer if self._roots.is_offered else None,
            elicitation_callback=_decline if spec.may_ask else None,
        )
        self._questions = Questions(spec.name)
        self._continuations = Continuations(self._questions, self._roots)
        transport.on_question, transport.on_flood = self._questions.answer_request, self._questions.note_flood
        transport.on_late_answer = self._questions.calls.note_late_answer
        self._envelope: dict[str, Any] = {}
        self._header_maps: dict[str, dict[tuple[str, ...], str]] = {}
        self._task_only_tools: set[str] = set()
        self._listing_expires_at = math.inf
        self._progress_tokens = itertools.count(1)
        self._in_flight = 0
        self._became_idle = asyncio.Event()

    @property
    def is_listing_stale(self) -> bool:
        return time.monotonic() >= self._listing_expires_at

    @property
    def _announces_changes(self) -> bool:
        capabilities = self._client.server_capabilities
        return bool(capabilities and capabilities.tools and capabilities.tools.list_changed)

    def keep_listing_for(self, seconds: float) -> None:
        self._listing_expires_at = time.monotonic() + seconds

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
                types.CLIENT_CAPABILITIES_META_KEY: {
                    "extensions": {server_tasks.EXTENSION: {}},
                    **({"elicitation": {"form": {}, "url": {}}} if self._spec.may_ask else {}),
                    **({"roots": {}} if self._roots.is_offered else {}),
                },
            }
        else:
            self._roots.pass_on_changes()
        self.transport.spawn(self._listen())

    async def call_tool(
        self, tool: str, args: dict[str, Any], attempt: Attempt, trace: Mapping[str, str] | None, timeout: CallTimeout
    ) -> Reply:
        """The tool's result, whether it comes at once or from a task. Raises a Fault."""
        params: dict[str, Any] = {"name": tool, "arguments": args}
        asks_for_task = tool in self._task_only_tools
        if asks_for_task:
            params["task"] = {}
        token, call, was_answered = next(self._progress_tokens), OpenCall(tool, attempt, timeout), False
        self.transport.timeouts_by_progress_token[str(token)] = timeout
        self._questions.calls.note_began(call)
        self._in_flight += 1
        try:
            reply = await self._send_call(call, params, {**(trace or {}), "progressToken": token})
            if server_tasks.is_task(reply, was_asked_for=asks_for_task):
                reply = await self._follow_task(reply, call, timeout)
            was_answered = True
            return call.checked(reply)
        except Fault as fault:
            was_answered = was_answered or fault.kind in ("refused", "needs_input")
            raise call.explained(fault) from None
        finally:
            del self.transport.timeouts_by_progress_token[str(token)]
            self._questions.calls.note_ended(call, was_answered=was_answered)
            self._note_finished()

    async def read(self, method: str, name: str, more: dict[str, Any], attempt: Attempt) -> Reply:
        """A resource or a prompt. It counts as a call, so that its question cannot be taken for another caller's."""
        call, was_answered = OpenCall(name, attempt), False
        self._questions.calls.note_began(call)
        try:
            reply, was_answered = await self.request(method, {_NAMING_PARAMETERS[method]: name, **more}, attempt), True
        except Fault as fault:
            was_answered = fault.kind in ("refused", "needs_input")
            raise
        finally:
            self._questions.calls.note_ended(call, was_answered=was_answered)
        return call.checked(reply)

    async def request(self, method: str, params: dict[str, Any], attempt: Attempt | None = None) -> Reply:
        """Raises a Fault. The caller must set a timeout."""
        self._in_flight += 1
        try:
            return await self._exchange(method, params, attempt or Attempt(), {})
        finally:
            self._note_finished()

    async def idle(self) -> None:
        """Wait until no call or request is in flight. Each of them has a timeout of its own."""
        while self._in_flight:
            self._became_idle.clear()
            await self._became_idle.wait()

    async def ping(self) -> None:
        """Any JSON-RPC answer shows that the server is there, even one that refuses the method."""
        try:
            await self.request("server/discover" if self.stateless else "ping", {})
        except Fault as fault:
            if fault.kind != "refused" or fault.status:
                raise

    async def refuses_everything_with(self, refusal: Fault) -> bool:
        """Whether a ping gets this same error, as from a server that has forgotten the session."""
        try:
            await self.request("ping", {})
        except Fault as fault:
            return fault.stale or (fault.status, fault.rpc_code) == (refusal.status, refusal.rpc_code)
        return False

    async def list_tools(self) -> Listing:
        began = time.monotonic()
        listed, ttls_ms = await self._list_pages("tools")
        took_s, announces = time.monotonic() - began, self._announces_changes
        lifetimes_s = (lifetime_s(ttl_ms, took_s=took_s, announces_changes=announces) for ttl_ms in ttls_ms)
        self.keep_listing_for(min(lifetimes_s, default=math.inf))
        tools = usable_tools(listed, self._spec)
        if self.stateless and self.transport.kind == "http":
            tools = [tool for tool in tools if self._has_valid_headers(tool)]
            self._header_maps = {tool["name"]: inbound.x_mcp_header_map(tool["inputSchema"]) for tool in tools}
        if not self.stateless:  # In the stateless era a task is the server's choice, and is never asked for.
            self._task_only_tools = {tool["name"] for tool in tools if server_tasks.requires_task(tool)}
        remembered = {"era": "stateless" if self.stateless else "handshake", "transport": self.transport.kind}
        names = [str(tool.get("name")) for tool in listed if isinstance(tool, dict)]
        if idle := idle_filters(names, self._spec.include_tools, self._spec.exclude_tools):
            remembered["idle_filters"] = json.dumps(idle)
        if not (self._client.server_capabilities and self._client.server_capabilities.prompts):
            remembered["prompts"] = "none"
        return Listing(tuple(tools), self._client.instructions or "", remembered)

    async def list_resources(self) -> list[dict[str, Any]]:
        items, _ = await self._list_pages("resources")
        try:
            items += (await self._list_pages("resources/templates", "resourceTemplates"))[0]
        except Fault as fault:
            if not is_mismatch(fault):  # A server with no templates may refuse the method in any way.
                raise
        return [item for item in items if isinstance(item, dict)]

    async def list_prompts(self) -> list[dict[str, Any]]:
        capabilities = self._client.server_capabilities
        items = (await self._list_pages("prompts"))[0] if capabilities and capabilities.prompts else []
        return [item for item in items if isinstance(item, dict) and isinstance(item.get("name"), str)]

    async def _list_pages(self, what: str, key: str | None = None) -> tuple[list[Any], list[object]]:
        """The items, and the `ttlMs` of each page."""
        items: list[Any] = []
        ttls_ms: list[object] = []
        cursors: set[str] = set()
        params: dict[str, Any] = {}
        size_bytes = 0
        while len(cursors) < _MAX_PAGES and size_bytes < _MAX_LIST_BYTES:
            try:
                reply = await self.request(f"{what}/list", params)
            except Fault as fault:
                if fault.rpc_code == types.METHOD_NOT_FOUND and not cursors:
                    return [], []
                if params == {"cursor": ""} and is_mismatch(fault):
                    return items, ttls_ms
                raise
            page, cursor = reply.result.get(key or what) or [], reply.result.get("nextCursor")
            if not isinstance(page, list):
                raise Fault("garbled", f"sent a list of {what} that is not an array")
            # An empty cursor is a cursor, but some servers mean the end by it, and then start again.
            if params == {"cursor": ""} and page and page[0] in items:
                return items, ttls_ms
            items += page
            ttls_ms.append(reply.result.get("ttlMs"))
            size_bytes += reply.size_bytes
            if not isinstance(cursor, str | int) or str(cursor) in cursors:
                return items, ttls_ms
            cursors.add(str(cursor))
            params = {"cursor": cursor}
        raise Fault("garbled", f"sent a list of {what} that does not end")

    def _note_finished(self) -> None:
        self._in_flight -= 1
        if not self._in_flight:
            self._became_idle.set()

    async def _exchange(
        self,
        method: str,
        params: dict[str, Any],
        attempt: Attempt,
        meta: Mapping[str, Any],
        call: OpenCall | None = None,
    ) -> Reply:
        """Send a request, and follow the server's continuations for as long as they come."""
        headers = self._headers(method, params)
        for name in ("traceparent", "tracestate"):
            if name in meta:
                headers[name] = meta[name]
        if meta or self._envelope:
            params = {**params, "_meta": {**meta, **self._envelope}}
        reply = await self.transport.request(method, params, headers, attempt)
        if not needs_continuing(reply):
            return reply
        # Each call back has an Attempt of its own, because the call has been sent whatever becomes of that request.
        return await self._continuations.follow(
            reply, call, lambda added: self.transport.request(method, params | added, headers, Attempt())
        )

    async def _send_call(self, call: OpenCall, params: dict[str, Any], meta: Mapping[str, Any]) -> Reply:
        """It is sent again only after a refusal that says it has not run, once the person has done what that asks."""
        while True:
            try:
                return await self._exchange("tools/call", params, call.attempt, meta, call)
            except Fault as fault:
                if fault.rpc_code != VISIT_FIRST or fault.after_acceptance or (fault.status or 0) >= 500:
                    raise
                await self._questions.arrange_visits(call, fault)

    async def _follow_task(self, created: Reply, call: OpenCall, timeout: CallTimeout) -> Reply:
        def request(method: str, params: dict[str, Any]) -> Awaitable[Reply]:
            return self.request(method, params, Attempt(asker=call.attempt.asker))

        answers_to = partial(self._continuations.answers_to, call=call)
        try:
            return await server_tasks.ServerTask(created, self.transport, request, answers_to, timeout).result()
        except Fault as fault:
            raise fault.of_accepted_call() from None

    def _headers(self, method: str, params: Mapping[str, Any]) -> dict[str, str]:
        headers = {inbound.MCP_PROTOCOL_VERSION_HEADER: self.version}
        if self.stateless and self.transport.kind == "http":
            headers[inbound.MCP_METHOD_HEADER] = method
            try:
                if key := _NAMING_PARAMETERS.get(method):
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
        announces = self._announces_changes
        if self.stateless and not announces:
            return
        loop = asyncio.get_running_loop()
        shortest_s, longest_s = _RELISTEN_S
        delay_s = shortest_s
        while not self.transport.ended.done():
            began = loop.time()
            try:
                if self.stateless:
                    # This request never ends, so it must not count as being in flight.
                    wanted = {"notifications": {"toolsListChanged": True}}
                    await self._exchange("subscriptions/listen", wanted, Attempt(), {})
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


async def _decline(context: object, params: object) -> types.ElicitResult:
    """It makes the SDK declare the capability. The transport takes the questions itself, unless they are a flood."""
    return types.ElicitResult(action="decline")


@cache
def _client_info() -> dict[str, Any]:
    version = "0"
    with suppress(metadata.PackageNotFoundError):
        version = metadata.version("callsheet")
    return {"name": "callsheet", "version": version}
