"""Has a run's writes to one server go a few at a time, in the order in which the program made them."""

import asyncio
from collections import OrderedDict

from callsheet_connectors.spec import Command, ConnectorSpec


def writes_at_once(spec: ConnectorSpec) -> int | None:
    """A stdio server often rewrites one file with no lock, and would keep only one of several writes."""
    return spec.max_concurrent_writes or (1 if isinstance(spec.target, Command) else None)


class WriteLine:
    """A write joins before its checks, so that one which is checked for longer is not overtaken."""

    def __init__(self, at_once: int) -> None:
        self._free = at_once
        self._waiting: OrderedDict[asyncio.Event, None] = OrderedDict()

    def join(self) -> asyncio.Event:
        """The event is set when it is this write's turn."""
        place = asyncio.Event()
        self._waiting[place] = None
        self._call_next()
        return place

    def leave(self, place: asyncio.Event) -> None:
        if place.is_set():
            self._free += 1
            self._call_next()
        else:
            del self._waiting[place]

    def _call_next(self) -> None:
        if self._free and self._waiting:
            place, _ = self._waiting.popitem(last=False)
            self._free -= 1
            place.set()
