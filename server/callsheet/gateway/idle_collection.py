"""Frees what failed runs have left behind, once the gateway has nothing to do.

An exception's traceback ties a run's results into a cycle. Python looks for cycles only while it makes new objects, so
an idle gateway would keep those results for as long as it stayed idle.
"""

import asyncio
import gc

from callsheet.records.lookup import Records

_LOOK_EVERY_S = 10


async def collect_garbage_when_idle(records: Records) -> None:
    """It collects once after each spell of work, when a whole interval has passed with no run."""
    ended_at_last_look = ended_at_last_collection = 0
    while True:
        await asyncio.sleep(_LOOK_EVERY_S)
        is_idle = not records.running and records.ended_runs == ended_at_last_look
        ended_at_last_look = records.ended_runs
        if is_idle and records.ended_runs != ended_at_last_collection:
            ended_at_last_collection = records.ended_runs
            gc.collect()
