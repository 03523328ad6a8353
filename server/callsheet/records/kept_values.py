"""Values that one run leaves for later runs of the same caller."""

import hashlib
import json

from callsheet.core.policy import Caller
from callsheet.records.job_documents import JOB_TTL_S
from callsheet.store.base import Change, GivesWay, Store
from callsheet.store.secret_references import LOST
from callsheet_connectors import clock

_TTL_S = 3_600


async def keep(store: Store, caller: Caller, value_json: str, job_ends_in_s: int | None) -> str:
    """Gives the handle. A job's answer may name it, so what a job keeps lasts as long as that. Raises StoreError."""
    handle, fields = f"h_{clock.new_id(8)}", {"value": value_json, "scope": caller.scope or None}
    ttl_s = _TTL_S if job_ends_in_s is None else job_ends_in_s + JOB_TTL_S
    key = _key(caller, handle)
    await store.commit([Change("kept", key, fields, ttl_s, gives_way=GivesWay.FIRST, caller=caller.name)])
    return handle


async def fetch(store: Store, caller: Caller, handle: str) -> str | None:
    """Raises StoreError."""
    text, scope = await store.get_many("kept", _key(caller, handle), ["value", "scope"])
    return None if text is None or LOST in text or scope not in (None, caller.scope) else text


def _key(caller: Caller, handle: str) -> str:
    return hashlib.blake2b(json.dumps([caller.name, handle]).encode(), digest_size=16).hexdigest()
