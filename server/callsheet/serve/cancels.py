"""Carries a handshake-era client's cancel to whichever replica runs the request."""

import asyncio
import hashlib
import json
from contextlib import suppress

from callsheet.runs.run import Run
from callsheet.store.base import Change, Store, StoreError

_POLL_S = 0.25
_TTL_S = 60


def request_key(caller: str, session: str, request_id: object) -> str:
    return hashlib.blake2b(json.dumps([caller, session, request_id]).encode(), digest_size=16).hexdigest()


async def announce_cancel(store: Store, key: str) -> None:
    with suppress(StoreError):
        await store.commit([Change("cancel", key, {"cancelled": "1"}, _TTL_S)])


async def watch_for_cancel(store: Store, key: str, run: Run) -> None:
    """A run that wrote is checked once more after its end, since a cancel can cross its reply."""
    while not run.task.done():
        await asyncio.wait([run.task], timeout=_POLL_S)
        if run.task.done():
            if not run.trace.summary.writes:
                return
            await asyncio.sleep(_POLL_S)
        with suppress(StoreError):
            if await store.get("cancel", key, "cancelled"):
                run.abandon()
                return
