"""The one source of time and of new ids for the gateway, so that a simulator can put its own in their place."""

import secrets
import time
from typing import Protocol


class Source(Protocol):
    def now(self) -> float: ...

    def monotonic(self) -> float: ...

    def new_id(self, size_bytes: int) -> str: ...


class SystemSource:
    def now(self) -> float:
        return time.time()

    monotonic = staticmethod(time.perf_counter)

    def new_id(self, size_bytes: int) -> str:
        return secrets.token_hex(size_bytes)


source: Source = SystemSource()


def now() -> float:
    """Seconds since the epoch."""
    return source.now()


def now_ms() -> int:
    return int(source.now() * 1000)


def monotonic() -> float:
    """Seconds since some moment, for measuring how long something takes. It is not the event loop's own time."""
    return source.monotonic()


def new_id(size_bytes: int) -> str:
    """So many bytes that nobody can guess, in hexadecimal."""
    return source.new_id(size_bytes)
