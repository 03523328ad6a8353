"""Notices when a caller's direct tools change under one config: by a save, an edited file, or a server's new list."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from cachetools import FIFOCache

from callsheet.core.policy import Caller
from callsheet.gateway.direct_tools import DirectTools
from callsheet.gateway.gateway import Gateway

_LOOK_EVERY_S = 1
_MAX_CALLERS = 256


class DirectChanges:
    """It looks, since another gateway on the same store can save a program too."""

    def __init__(
        self, gateway: Gateway, tools: DirectTools, announce: Callable[[str], Coroutine[Any, Any, None]]
    ) -> None:
        self._gateway, self._tools, self._announce = gateway, tools, announce
        self._known: FIFOCache[str, tuple[Caller, list[dict[str, Any]]]] = FIFOCache(_MAX_CALLERS)  # by caller
        self._is_looking = False

    async def list_and_watch(self, caller: Caller) -> list[dict[str, Any]]:
        if not self._gateway.settings.expose:
            return []
        listed = await self._tools.listed_for(caller, waits=True)
        self._known[caller.name] = caller, listed
        if not self._is_looking:
            self._is_looking = True
            self._gateway.in_background(self._keep_looking())
        return listed

    async def watch(self, caller: Caller) -> None:
        if caller.name not in self._known:
            await self.list_and_watch(caller)

    async def _keep_looking(self) -> None:
        try:
            while self._gateway.settings.expose:
                await asyncio.sleep(_LOOK_EVERY_S)
                for name, (caller, known) in list(self._known.items()):
                    if caller.is_admitted and (listed := await self._tools.listed_for(caller, waits=False)) != known:
                        self._known[name] = caller, listed
                        self._gateway.in_background(self._announce(name))
        finally:
            self._is_looking = False
