"""The SQL that counts what each caller holds, and makes room in a caller's share.

A document's row has its owner and its size. Triggers keep each owner's total in `shares`, however a document goes.
"""

import contextlib
import json
import sqlite3
import time
from collections.abc import Container, Iterable, Sequence

from msgspec import Struct

from callsheet.store.base import Change
from callsheet.store.shares import DOCUMENT_OVERHEAD_BYTES, FIELD_OVERHEAD_BYTES, owner_named_by

_SIZE_OF_FIELDS = (
    f"SELECT total(length(CAST(name AS BLOB)) + length(CAST(value AS BLOB)) + {FIELD_OVERHEAD_BYTES}) "
    "FROM fields WHERE document = ?"
)


class Charge(Struct, frozen=True):
    """What one change adds to its owner's total, or takes from it."""

    change: Change
    owner: str
    growth_bytes: int


def charges_for(db: sqlite3.Connection, changes: Sequence[Change]) -> list[Charge]:
    """This must be asked before the changes are applied."""
    return [charge for change in changes if not change.only_marks and (charge := _charge_for(db, change))]


def _charge_for(db: sqlite3.Connection, change: Change) -> Charge | None:
    query = "SELECT id, owner, bytes, expires_at FROM documents WHERE space = ? AND key = ?"
    row = db.execute(query, (change.space, change.key)).fetchone()
    document_id, old_owner, counted_bytes, expires_at = row or (None, None, 0, 0)
    if (owner := old_owner or owner_named_by(change)) is None:
        return None
    size = sum(_size_of_field(name, value) for name, value in change.fields.items() if value is not None)
    if change.replace or expires_at <= time.time():
        return Charge(change, owner, (size and size + DOCUMENT_OVERHEAD_BYTES) - counted_bytes)
    if old_owner is None:
        size += DOCUMENT_OVERHEAD_BYTES + int(db.execute(_SIZE_OF_FIELDS, (document_id,)).fetchone()[0])
    overwritten = f"{_SIZE_OF_FIELDS} AND name IN (SELECT each.value FROM json_each(?) AS each)"
    size -= int(db.execute(overwritten, (document_id, json.dumps(list(change.fields)))).fetchone()[0])
    return Charge(change, owner, size)


def _size_of_field(name: str, value: str) -> int:
    return len(name.encode()) + (len(value) if value.isascii() else len(value.encode())) + FIELD_OVERHEAD_BYTES


def apply(db: sqlite3.Connection, charges: Iterable[Charge]) -> None:
    """This comes after the changes themselves, which create the documents."""
    for charge in charges:
        update = "UPDATE documents SET owner = ?, bytes = bytes + ? WHERE space = ? AND key = ?"
        db.execute(update, (charge.owner, charge.growth_bytes, charge.change.space, charge.change.key))


def excess_bytes(db: sqlite3.Connection, charges: Iterable[Charge], owner: str, share_bytes: int) -> int:
    """By how much the charges would overfill the share. Those that add nothing always fit."""
    if (growth_bytes := sum(charge.growth_bytes for charge in charges if charge.owner == owner)) <= 0:
        return 0
    (held_bytes,) = db.execute("SELECT total(bytes) FROM shares WHERE owner = ?", (owner,)).fetchone()
    return max(int(held_bytes) + growth_bytes - share_bytes, 0)


def erase_expired(db: sqlite3.Connection, owner: str) -> bool:
    """Returns whether there were any."""
    return db.execute("DELETE FROM documents WHERE owner = ? AND expires_at <= ?", (owner, time.time())).rowcount > 0


def give_way(db: sqlite3.Connection, owner: str, wanted_bytes: int, spared: Container[tuple[str, str]]) -> bool:
    """Erase this much of the owner's documents, in their order. If there is not that much, erase none and say so."""
    chosen = []
    query = "SELECT id, space, key, bytes FROM documents WHERE owner = ? AND gives_way ORDER BY gives_way, id"
    with contextlib.closing(db.execute(query, (owner,))) as rows:
        while wanted_bytes > 0:
            if (row := rows.fetchone()) is None:
                return False
            document_id, space, key, size = row
            if (space, key) not in spared and (space, "") not in spared:
                chosen.append((document_id,))
                wanted_bytes -= size
    db.executemany("DELETE FROM documents WHERE id = ?", chosen)
    return True
