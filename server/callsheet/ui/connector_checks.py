"""Has the running gateways check a connector, and waits for what they find."""

import asyncio
import time

from callsheet.history import connector_status
from callsheet.history.connector_status import EVERYONE
from callsheet.ui.connector_cards import Card, Seen
from callsheet.ui.frame import Frame

_CHECK_WAIT_S = 23  # A gateway notices the request within a second, and gives a server twenty.
_POLL_S = 0.1


async def ask_gateways(
    frame: Frame, card: Card, wait_s: float = _CHECK_WAIT_S, caller: str = EVERYONE
) -> tuple[list[Seen], list[Seen]]:
    """Those that have answered, and those that have not. Raises StoreError."""
    check = await connector_status.ask_for_check(frame.store, card.name, caller)
    give_up_at = time.monotonic() + wait_s
    while True:
        await asyncio.sleep(_POLL_S)
        same = (each for each in await frame.cards() if (each.config_file, each.name) == (card.config_file, card.name))
        seen = [sighting for each in same for sighting in each.seen]
        answered = [each for each in seen if (each.what.check or "") >= check]
        silent = [each for each in seen if each not in answered]
        if not any(each.by.is_running for each in silent) or time.monotonic() > give_up_at:
            return answered, silent
