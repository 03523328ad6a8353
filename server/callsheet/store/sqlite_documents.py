"""The SQL that reads and changes documents. Each is a row of `documents`, with its fields in rows of `fields`."""

import contextlib
import json
import math
import sqlite3
import time
from collections.abc import Container, Sequence

from callsheet.store.base import KEPT_UNTIL_FIELD, Change, GivesWay, Space

_NEVER = float("inf")
_LONG_TTL_S = 600
# An expired document stays in the file until the next sweep, so every query leaves it out.
_LIVE_FIELDS = "FROM documents JOIN fields ON document = id WHERE expires_at > ? AND space = ?"


def read(db: sqlite3.Connection, space: Space, key: str) -> dict[str, str]:
    return dict(db.execute(f"SELECT name, value {_LIVE_FIELDS} AND key = ?", (time.time(), space, key)))


def get(db: sqlite3.Connection, space: Space, key: str, name: str) -> str | None:
    query = f"SELECT value {_LIVE_FIELDS} AND key = ? AND name = ?"
    row = db.execute(query, (time.time(), space, key, name)).fetchone()
    return None if row is None else str(row[0])


def get_many(db: sqlite3.Connection, space: Space, key: str, names: Sequence[str]) -> list[str | None]:
    # The names travel as one JSON array, because SQLite limits the number of parameters.
    query = f"SELECT name, value {_LIVE_FIELDS} AND key = ? AND name IN (SELECT each.value FROM json_each(?) AS each)"
    found = dict(db.execute(query, (time.time(), space, key, json.dumps(list(names)))))
    return [found.get(name) for name in names]


def newest(db: sqlite3.Connection, space: Space, name: str, limit: int, before: str | None) -> list[tuple[str, str]]:
    query = f"SELECT key, value {_LIVE_FIELDS} AND name = ?"
    parameters: list[object] = [time.time(), space, name]
    if before is not None:
        query += " AND id < (SELECT id FROM documents WHERE space = ? AND key = ?)"
        parameters += [space, before]
    return db.execute(f"{query} ORDER BY id DESC LIMIT ?", [*parameters, limit]).fetchall()


def tagged(
    db: sqlite3.Connection, space: Space, name: str, tags: Sequence[str], limit: int, before: str | None
) -> list[tuple[str, str]]:
    # SQLite uses a partial index only if the query repeats its condition, and CROSS JOIN makes it begin there.
    query = (
        "SELECT key, shown.value FROM fields AS tag CROSS JOIN documents ON id = tag.document "
        "CROSS JOIN fields AS shown ON shown.document = id AND shown.name = ? "
        "WHERE expires_at > ? AND space = ? AND tag.name GLOB '#*' AND tag.name = ?"
    )
    query += " AND EXISTS (SELECT 1 FROM fields WHERE document = tag.document AND name = ?)" * (len(tags) - 1)
    parameters: list[object] = [name, time.time(), space, *tags]
    if before is not None:
        query += " AND tag.document < (SELECT id FROM documents WHERE space = ? AND key = ?)"
        parameters += [space, before]
    return db.execute(f"{query} ORDER BY tag.document DESC LIMIT ?", [*parameters, limit]).fetchall()


def expectations_hold(db: sqlite3.Connection, changes: Sequence[Change]) -> bool:
    for change in changes:
        for name, expected in change.expect.items():
            if get(db, change.space, change.key, name) != expected:
                return False
    return True


def apply(db: sqlite3.Connection, change: Change) -> None:
    if change.only_marks:
        mark = "UPDATE documents SET gives_way = ? WHERE space = ? AND key = ?"
        db.execute(mark, (int(change.gives_way or 0), change.space, change.key))
        return
    document_id = _create_or_renew(db, change)
    to_set = [(document_id, name, value) for name, value in change.fields.items() if value is not None]
    if len(to_set) < len(change.fields):
        to_delete = [(document_id, name) for name, value in change.fields.items() if value is None]
        db.executemany("DELETE FROM fields WHERE document = ? AND name = ?", to_delete)
    if to_set:
        db.executemany("INSERT INTO fields VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET value = excluded.value", to_set)
    else:
        _erase_if_empty(db, document_id)


def _create_or_renew(db: sqlite3.Connection, change: Change) -> int:
    """Give the document its new expiry and mark, and drop the fields that must not carry over. Returns its id."""
    now = time.time()
    expires_at = _expiry(now, change.ttl_s)
    query = "SELECT id, expires_at, gives_way FROM documents WHERE space = ? AND key = ?"
    row = db.execute(query, (change.space, change.key)).fetchone()
    if row is None:
        insert = "INSERT INTO documents (space, key, expires_at, gives_way) VALUES (?, ?, ?, ?)"
        created = db.execute(insert, (change.space, change.key, expires_at, int(change.gives_way or 0)))
        assert created.lastrowid is not None
        return created.lastrowid
    document_id, old_expires_at, gave_way = row
    gives_way = gave_way
    has_expired = old_expires_at <= now
    if change.replace or has_expired:
        db.execute("DELETE FROM fields WHERE document = ?", (document_id,))
        gives_way = 0
    if change.gives_way is not None:
        gives_way = int(change.gives_way)
    if (expires_at, gives_way) != (old_expires_at, gave_way):
        update = "UPDATE documents SET expires_at = ?, gives_way = ? WHERE id = ?"
        db.execute(update, (expires_at, gives_way, document_id))
    return int(document_id)


def _expiry(now: float, ttl_s: float | None) -> float:
    """A long life is rounded up to a whole second, so that most commits of a busy run have nothing to renew."""
    if ttl_s is None:
        return _NEVER
    return math.ceil(now + ttl_s) if ttl_s >= _LONG_TTL_S else now + ttl_s


def _erase_if_empty(db: sqlite3.Connection, document_id: int) -> None:
    is_empty = "NOT EXISTS (SELECT 1 FROM fields WHERE document = id)"
    db.execute(f"DELETE FROM documents WHERE id = ? AND {is_empty}", (document_id,))


def erase_expired(db: sqlite3.Connection) -> None:
    db.execute("DELETE FROM documents WHERE expires_at <= ?", (time.time(),))


def erase_all_but_newest(db: sqlite3.Connection, space: Space, count: int) -> None:
    """Those that are to be kept for longer stay too."""
    older = "SELECT id FROM documents WHERE space = ? ORDER BY id DESC LIMIT -1 OFFSET ?"
    kept = "SELECT 1 FROM fields WHERE document = id AND name = ? AND CAST(value AS REAL) > ?"
    erase = f"DELETE FROM documents WHERE id IN ({older}) AND NOT EXISTS ({kept})"
    db.execute(erase, (space, count, KEPT_UNTIL_FIELD, time.time()))


def erase_next_that_gives_way(db: sqlite3.Connection, spared: Container[tuple[str, str]], up_to: GivesWay) -> bool:
    """Returns whether there was one, up to that rank. `spared` holds the space and key of documents that must stay."""
    query = "SELECT id, space, key FROM documents WHERE gives_way AND gives_way <= ? ORDER BY gives_way, id"
    with contextlib.closing(db.execute(query, (int(up_to),))) as rows:
        oldest = next(
            (
                document_id
                for document_id, space, key in rows
                if (space, key) not in spared and (space, "") not in spared
            ),
            None,
        )
    if oldest is not None:
        db.execute("DELETE FROM documents WHERE id = ?", (oldest,))
    return oldest is not None
