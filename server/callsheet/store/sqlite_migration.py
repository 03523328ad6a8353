"""Applies the steps of the migration to an SQLite store, inside the transaction that raises its format."""

import math
import sqlite3
import time
from typing import cast

from callsheet.store import sqlite_documents as documents
from callsheet.store.base import Change, Space
from callsheet.store.migrations import steps
from callsheet.store.migrations.documents import Document, OldSpace


def migrate_documents(db: sqlite3.Connection) -> None:
    documents.erase_expired(db)
    for space in steps.SPACES:
        for (key,) in db.execute("SELECT key FROM documents WHERE space = ? ORDER BY id", (space,)).fetchall():
            for change in _changes_for(db, _read(db, space, key)):
                documents.apply(db, change)


def _changes_for(db: sqlite3.Connection, document: Document) -> list[Change]:
    step = steps.changes_for(document)
    try:
        name = next(step)
        while True:
            name = step.send(_read(db, *name))
    except StopIteration as done:
        return cast(list[Change], done.value)


def _read(db: sqlite3.Connection, space: OldSpace, key: str) -> Document:
    row = db.execute("SELECT expires_at FROM documents WHERE space = ? AND key = ?", (space, key)).fetchone()
    ttl_s = None if row is None or math.isinf(row[0]) else math.ceil(row[0] - time.time())
    return Document(space, key, documents.read(db, cast(Space, space), key), ttl_s)
