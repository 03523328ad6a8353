"""Starts the connectors that waited at launch, and notes which of them all can wait next time."""

import asyncio

from callsheet.directory.start_order import note_unused, unused_last_time
from callsheet.gateway.opening import Resources

_QUIET_S = 2
_LOOK_EVERY_S = 30


async def start_late_and_note_use(resources: Resources) -> None:
    """Until it is cancelled. A gateway that calls nothing says nothing new."""

    def note() -> None:
        config, members = resources.live.config, resources.directories.shared.members
        unused = {name for name, member in members.items() if member.listing is not None and not member.answered_at}
        if any(member.answered_at for member in members.values()) and unused != unused_last_time(config):
            note_unused(config, unused)

    try:
        await asyncio.sleep(_QUIET_S)
        resources.directories.start_those_that_wait()
        while True:
            note()
            await asyncio.sleep(_LOOK_EVERY_S)
    finally:
        note()
