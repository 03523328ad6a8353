"""How many connections the process can afford, and how many of them one caller may hold."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_WANTED = (16_384, 10_240)  # The second is the most that some versions of macOS give.
_MOST_KEPT_BACK = 2_048


def raise_limit() -> None:
    if sys.platform != "win32":
        import resource

        for wanted in _WANTED:
            soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
            reachable = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
            if soft != resource.RLIM_INFINITY and soft < reachable:
                with suppress(ValueError, OSError):
                    resource.setrlimit(resource.RLIMIT_NOFILE, (reachable, hard))


def max_connections() -> int:
    """The other descriptors are kept for workers, the store and connectors."""
    limit = _WANTED[0]
    if sys.platform != "win32":
        import resource

        if (soft := resource.getrlimit(resource.RLIMIT_NOFILE)[0]) != resource.RLIM_INFINITY:
            limit = soft
    return limit - min(limit // 2, _MOST_KEPT_BACK)


class Shares:
    """A number of places. A caller gets another while it holds fewer than are free, so some are left for the next."""

    def __init__(self, places: int) -> None:
        self._free, self._held = places, Counter[str]()

    def has_room_for(self, caller: str) -> bool:
        return self._held[caller] < self._free

    @contextmanager
    def holding(self, caller: str) -> Iterator[None]:
        self._held[caller] += 1
        self._free -= 1
        try:
            yield
        finally:
            self._free += 1
            self._held[caller] -= 1
            if not self._held[caller]:
                del self._held[caller]
