"""Answers of the stateless era that are too large for the stream on which progress has been sent.

The stream ends with a result that asks for no input and has a `requestState`. The client then sends its request again,
to any replica, and is given the answer from the store as a JSON body.
"""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from callsheet.core.policy import Caller
from callsheet.store.base import Change, GivesWay, Store, StoreError
from callsheet_connectors import clock

_STATE_PREFIX = "answer."
_KEY_BYTES = 16
_LASTS_S = 60
_TAKING_S = 10
_POLL_S = 0.25


def is_state(state: object) -> bool:
    return isinstance(state, str) and state.startswith(_STATE_PREFIX)


class LargeAnswer:
    def __init__(self, store: Store, caller: Caller, state: str | None = None) -> None:
        self._store, self._caller = store, caller.scoped_name
        self.state = state or _STATE_PREFIX + clock.new_id(_KEY_BYTES)

    async def leave(self, answer: dict[str, Any]) -> dict[str, Any]:
        """Gives the message to send in its place. Raises StoreError."""
        fields = {"caller": self._caller, "result": json.dumps(answer["result"])}
        await self._store.commit([Change("question", self.state, fields, _LASTS_S, gives_way=GivesWay.FIRST)])
        return answer | {"result": {"resultType": "input_required", "requestState": self.state}}

    async def take(self, request_id: object) -> bytes | None:
        """The whole message, unless it has gone or is another caller's. Raises StoreError."""
        if not self.state.isascii() or len(self.state) != len(_STATE_PREFIX) + 2 * _KEY_BYTES:
            return None
        caller, result = await self._store.get_many("question", self.state, ["caller", "result"])
        if caller != self._caller or result is None:
            return None
        await self._note("taken")
        return f'{{"jsonrpc":"2.0","id":{json.dumps(request_id)},"result":{result}}}'.encode()

    async def note_lost(self) -> None:
        with suppress(StoreError):
            await self._note("lost")

    async def is_taken_soon(self) -> bool:
        return await self._comes_to(("taken", "lost"), _TAKING_S)

    async def watch(self, on_lost: Callable[[], None]) -> None:
        """The replica that gave it out may yet find that it went unread."""
        if await self._comes_to(("lost",), _LASTS_S):
            on_lost()

    async def _note(self, fate: str) -> None:
        await self._store.commit([Change("question", self.state, {"fate": fate}, _LASTS_S, replace=True)])

    async def _comes_to(self, fates: tuple[str, ...], within_s: float) -> bool:
        for _ in range(round(within_s / _POLL_S)):
            await asyncio.sleep(_POLL_S)
            with suppress(StoreError):
                if await self._store.get("question", self.state, "fate") in fates:
                    return True
        return False
