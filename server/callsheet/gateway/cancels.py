"""Carries a handshake-era client's cancel to whichever replica runs the request."""

import asyncio
import hashlib
import json
from contextlib import suppress

from callsheet.gateway.delivery import Delivery
from callsheet.store.base import Change, Store, StoreError

_POLL_S = 0.25
_TTL_S = 60


def request_key(caller: str, session: str, request_id: object) -> str:
    return hashlib.blake2b(json.dumps([caller, session, request_id]).encode(), digest_size=16).hexdigest()


async def announce_cancel(store: Store, key: str) -> None:
    with suppress(StoreError):
        await store.commit([Change("cancel", key, {"cancelled": "1"}, _TTL_S)])


async def watch_for_cancel(store: Store, key: str, delivery: Delivery) -> None:
    """A run that wrote is checked once more after its end, since a cancel can cross its reply."""
    run = delivery.run
    while not run.task.done():
        await asyncio.wait([run.task], timeout=_POLL_S)
        if run.task.done():
            if not run.log.summary.writes:
                return
            await asyncio.sleep(_POLL_S)
        with suppress(StoreError):
            if await store.get("cancel", key, "cancelled"):
                delivery.abandon()
                return
