"""A caller's share of the store: half of it, so that no caller of an endpoint can stop the writes of another.

A document's owner is the first caller that a change to it names. Every change in a later commit is counted, whether
or not it names the caller. The local caller has the whole store, so its documents have no owner and are not counted.
"""

from collections.abc import Iterable

from callsheet.config.per_caller import LOCAL
from callsheet.store.base import Change

# Beside its text, a document and a field take about this much in the rows, indexes and counts of either store.
DOCUMENT_OVERHEAD_BYTES = 400
FIELD_OVERHEAD_BYTES = 64


def room_in(store_bytes: int, caller: str) -> int:
    return store_bytes if caller == LOCAL else store_bytes // 2


def owner_named_by(change: Change) -> str | None:
    return None if change.caller == LOCAL else change.caller


def bounded_owner(changes: Iterable[Change]) -> str | None:
    """The caller in whose share this commit must fit. A commit is made for one caller at most."""
    return next(filter(None, (owner_named_by(change) for change in changes if not change.may_exceed_share)), None)
