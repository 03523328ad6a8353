"""Tells clients to list the tools again when they have changed, in both protocol eras."""

import asyncio
from contextlib import suppress
from typing import Any

import anyio
import mcp_types as types
from cachetools import FIFOCache
from mcp.server.lowlevel import Server
from mcp.server.session import ServerSession
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from mcp.shared.exceptions import MCPError

from callsheet.config.model import Config
from callsheet.gateway.gateway import Gateway

_MAX_SESSIONS = 5_000
_SEND_WAIT_S = 5


class ToolChanges:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._announced = gateway, gateway.live.config
        self._bus = InMemorySubscriptionBus()
        self._listeners = ListenHandler(self._bus, max_subscriptions=_MAX_SESSIONS)
        # These are the sessions of the handshake era, with their callers.
        self._sessions: FIFOCache[str, tuple[ServerSession, str]] = FIFOCache(_MAX_SESSIONS)

    @property
    def are_possible(self) -> bool:
        return self._gateway.settings.reload or bool(self._gateway.settings.expose)

    def add_to(self, server: Server[Any]) -> None:
        if self.are_possible:
            server.add_request_handler("subscriptions/listen", types.SubscriptionsListenRequestParams, self._listeners)
            self._gateway.live.followers.append(self._announce_soon)

    def note_session(self, key: str, session: ServerSession, caller: str) -> None:
        self._sessions[key] = session, caller

    def forget_session(self, key: str) -> None:
        self._sessions.pop(key, None)

    def close(self) -> None:
        self._listeners.close()

    def _announce_soon(self) -> None:
        before, self._announced = self._announced, self._gateway.live.config
        if _what_tools_say(before) != _what_tools_say(self._announced):
            self._gateway.in_background(self.announce())

    async def announce(self, only_to: str | None = None) -> None:
        """The listeners of 2026-07-28 are not told apart, so all of those hear."""
        await self._bus.publish(ToolsListChanged())
        await asyncio.gather(*(_tell(each) for each, caller in self._sessions.values() if only_to in (None, caller)))


def _what_tools_say(config: Config) -> object:
    """All that a list of tools could depend on. Who may connect, and with which keys, is no part of it."""
    settings = config.settings
    return config.connectors, settings.http.policies, settings.model_dump(exclude={"http"})


async def _tell(session: ServerSession) -> None:
    with suppress(MCPError, TimeoutError, anyio.ClosedResourceError, anyio.BrokenResourceError):
        await asyncio.wait_for(session.send_tool_list_changed(), _SEND_WAIT_S)
