"""The roots of the client on this process's standard input, for the entries that say `"roots": "client"`.

A process has one standard input, so there is one such client at most, and `CLIENT_ROOTS` stands for it.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

_WAIT_S = 3  # A client that is slow to answer delays a server's start by no more than this.


class ClientRoots:
    def __init__(self) -> None:
        self.roots: list[dict[str, Any]] = []
        self.is_offered = False  # A client is there, and has not turned out to have no roots.
        self.is_wanted = False  # Some entry asks for them.
        self.followers: set[Callable[[], Awaitable[None]]] = set()  # Each passes a change on to one server.
        self._known: asyncio.Event | None = None

    def expect(self) -> None:
        """A client is about to introduce itself."""
        self.is_offered, self._known = True, asyncio.Event()

    def stop_waiting(self, *, is_offered: bool) -> None:
        self.is_offered = is_offered
        if self._known is not None:
            self._known.set()

    async def wait_until_known(self) -> None:
        if self._known is not None:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._known.wait(), _WAIT_S)
            self._known.set()

    async def replace(self, roots: list[dict[str, Any]]) -> None:
        """Returns once the servers have had the chance to take up a change."""
        has_changed, self.roots = roots != self.roots, roots
        self.stop_waiting(is_offered=True)
        if has_changed:
            await asyncio.gather(*(follower() for follower in self.followers))


CLIENT_ROOTS = ClientRoots()
