"""Spaces out the calls to a connector whose entry has `maxCallsPerSecond`, whichever runs make them."""

import asyncio

from callsheet_connectors import clock


class Pace:
    def __init__(self, calls_per_second: float) -> None:
        self.gap_s = 1 / calls_per_second
        self._next_at = 0.0
        self._queue = asyncio.Lock()  # A call that is cancelled while it waits here uses up no turn.

    async def wait_for_turn(self) -> None:
        async with self._queue:
            while (wait_s := self._next_at - clock.monotonic()) > 0:
                await asyncio.sleep(max(wait_s, 0.001))
            self._next_at = clock.monotonic() + self.gap_s
