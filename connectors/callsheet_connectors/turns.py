"""Lets other runs have their turn between the steps of long work on the event loop.

A thread would not do, because a call into a JSON library keeps the interpreter's lock until it returns.
"""

import asyncio
import time

# A result of less than this is read, checked and passed on within a few tens of milliseconds, so it takes no pauses.
HEAVY_BYTES = 4 * 2**20

_PAUSE_S = 0.002
_LONG_STEP_S = 0.01


async def let_others_go() -> None:
    """`sleep(0)` is too short: a request needs several turns of the loop, and would wait for a long step in each."""
    await asyncio.sleep(_PAUSE_S)


async def end_step(began_at: float) -> None:
    """For steps that are seldom long. A short one, by `time.monotonic`, costs only a turn of the loop."""
    await asyncio.sleep(_PAUSE_S if time.monotonic() - began_at >= _LONG_STEP_S else 0)
