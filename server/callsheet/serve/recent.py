"""Finds the delivery of a request that is cancelled. A cancel can cross its reply, which the client then ignores."""

import asyncio

from cachetools import FIFOCache

from callsheet.runs.delivery import Pending

_CROSSING_S = 10
_MAX_ENDED = 64


class RecentDeliveries:
    def __init__(self) -> None:
        self._running: dict[object, Pending] = {}
        self._ended: FIFOCache[object, Pending] = FIFOCache(_MAX_ENDED)

    def add(self, request: object, delivery: Pending) -> None:
        self._running[request] = delivery
        delivery.answered.add_done_callback(lambda _: self._run_ended(request, delivery))

    def abandon(self, request: object) -> None:
        if (delivery := self._running.get(request) or self._ended.pop(request, None)) is not None:
            delivery.abandon()

    def _run_ended(self, request: object, delivery: Pending) -> None:
        self._running.pop(request, None)
        if delivery.matters:
            self._ended[request] = delivery
            asyncio.get_running_loop().call_later(_CROSSING_S, self._ended.pop, request, None)
