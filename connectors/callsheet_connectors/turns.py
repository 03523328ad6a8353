"""Lets other runs have their turn between the steps of long work on the event loop.

A thread would not do, because a call into a JSON library keeps the interpreter's lock until it returns.
"""

import asyncio

# A result of less than this is read, checked and passed on within a few tens of milliseconds, so it takes no pauses.
HEAVY_BYTES = 4 * 2**20

_PAUSE_S = 0.002


async def let_others_go() -> None:
    """`sleep(0)` is too short: a request needs several turns of the loop, and would wait for a long step in each."""
    await asyncio.sleep(_PAUSE_S)
