"""What the agent needs of its MCP client."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from random import Random
from typing import Any, Protocol

from checker.programs.ledger import Json

Spawn = Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]]


@dataclass(frozen=True, slots=True)
class Request:
    reply: asyncio.Future[Json | None]  # None if the reply was lost, or the client gave up on it
    cancel: Callable[[], Awaitable[None]]
    hang_up: Callable[[], Awaitable[None]]


class Client(Protocol):
    async def call(self, tool: str, arguments: Json, random: Random) -> Request:
        """Send the request, as soon as a gateway is there to take it."""


def settle(reply: asyncio.Future[Json | None], message: Json | None) -> None:
    if not reply.done():
        reply.set_result(message)
