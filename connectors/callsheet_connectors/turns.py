"""Lets other runs have their turn between the steps of long work on the event loop.

A thread would not do, because a call into a JSON library keeps the interpreter's lock until it returns.
"""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from callsheet_connectors import clock

T = TypeVar("T")
R = TypeVar("R")

# A usual result of less than this is read, checked and passed on in a few tens of milliseconds, with no pauses.
HEAVY_BYTES = 4 * 2**20

# So many of a record's entries are read or written in about ten milliseconds.
ITEMS_PER_STEP = 1_000

_PAUSE_S = 0.002
_LONG_STEP_S = 0.01


async def let_others_go() -> None:
    """`sleep(0)` is too short: a request needs several turns of the loop, and would wait for a long step in each."""
    await asyncio.sleep(_PAUSE_S)


async def end_step(began_at: float) -> None:
    """For steps that are seldom long. A short one, by `clock.monotonic`, costs only a turn of the loop."""
    await asyncio.sleep(_PAUSE_S if clock.monotonic() - began_at >= _LONG_STEP_S else 0)


async def pause_if_long(began_at: float) -> float:
    """For a loop of many short steps. Gives the time, by `clock.monotonic`, since which it has not paused."""
    if clock.monotonic() - began_at < _LONG_STEP_S:
        return began_at
    await let_others_go()
    return clock.monotonic()


async def map_in_steps(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """For items that each take microseconds. With few of them, it does not suspend."""
    results: list[R] = []
    for start in range(0, len(items), ITEMS_PER_STEP):
        if start:
            await let_others_go()
        results += map(work, items[start : start + ITEMS_PER_STEP])
    return results


async def take_in_steps(items: Iterable[T]) -> list[T]:
    """For an iterator that does a little of some work for each item. If all that is brief, it does not suspend."""
    taken, began_at = [], clock.monotonic()
    for item in items:
        taken.append(item)
        began_at = await pause_if_long(began_at)
    return taken
