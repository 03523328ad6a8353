"""Values that one run leaves for later runs of the same caller."""

import hashlib
import json

from callsheet.store.base import Change, Store
from callsheet.store.secret_references import LOST
from callsheet_connectors import clock

_TTL_S = 3_600


async def keep(store: Store, caller: str, value_json: str) -> str:
    """Gives the handle. Raises StoreError."""
    handle = f"h_{clock.new_id(8)}"
    await store.commit([Change("kept", _key(caller, handle), {"value": value_json}, _TTL_S, caller=caller)])
    return handle


async def fetch(store: Store, caller: str, handle: str) -> str | None:
    """Raises StoreError."""
    text = await store.get("kept", _key(caller, handle), "value")
    return None if text is None or LOST in text else text


def _key(caller: str, handle: str) -> str:
    return hashlib.blake2b(json.dumps([caller, handle]).encode(), digest_size=16).hexdigest()
