"""Frees what failed runs have left behind, once the gateway has nothing to do.

An exception's traceback ties a run's results into a cycle. Python looks for cycles only while it makes new objects, so
an idle gateway would keep those results for as long as it stayed idle.
"""

import asyncio
import gc

from callsheet.records.live_runs import LiveRuns

_LOOK_EVERY_S = 10


async def collect_garbage_when_idle(runs: LiveRuns) -> None:
    """It collects once after each spell of work, when a whole interval has passed with no run."""
    ended_at_last_look = ended_at_last_collection = 0
    while True:
        await asyncio.sleep(_LOOK_EVERY_S)
        is_idle = not runs.running and runs.ended_runs == ended_at_last_look
        ended_at_last_look = runs.ended_runs
        if is_idle and runs.ended_runs != ended_at_last_collection:
            ended_at_last_collection = runs.ended_runs
            gc.collect()
