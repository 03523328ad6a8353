"""What replicas tell each other of one request: that its client cancelled it, and which run that concerns.

A person who stops a run leaves the same note, under the run's own id.
"""

from callsheet.core.digests import digest_of
from callsheet.store.base import Change, Store

_LASTS_S = 3_600


def key_of(caller: str, session: str, request_id: object) -> str:
    return digest_of([caller, session, request_id])


def unless_cancelled(key: str, run: str) -> Change:
    """A change that fails its whole commit if the request has been cancelled. A later cancel finds the run by it."""
    return Change("cancel", key, {"wrote": run}, _LASTS_S, expect={"cancelled": None})


def unless_stopped(run: str) -> Change:
    """A change that stores nothing, and fails its whole commit if the run has been stopped."""
    return Change("cancel", run, {}, _LASTS_S, expect={"cancelled": None})


async def note_cancel(store: Store, key: str) -> str | None:
    """Gives the request's run, if that has a record. Raises StoreError."""
    await store.commit([Change("cancel", key, {"cancelled": "1"}, _LASTS_S)])
    return await store.get("cancel", key, "wrote")


async def is_cancelled(store: Store, key: str) -> bool:
    """Raises StoreError."""
    return await store.get("cancel", key, "cancelled") is not None
