"""Each store while it is locked, deleted, replaced or down, and afterwards."""

import asyncio
import contextlib
import shutil
import sqlite3
import time

import pytest
from redis import Redis

from callsheet.store import redis_presence, sqlite_queue
from callsheet.store.base import Change, StoreError
from callsheet.store.redis import RedisStore
from callsheet.store.sqlite import SqliteStore
from tests.kit.systems import deletes_open_files

pytestmark = pytest.mark.anyio


def note(key):
    return [Change("record", key, {"x": key}, 60)]


async def keys(store):
    return [key for key, _ in await store.newest("record", "x", 100)]


@pytest.fixture
async def sqlites(tmp_path):
    """Two users of one SQLite store, which holds the document "first"."""
    one, other = (SqliteStore(tmp_path / "state", 8) for _ in range(2))
    await one.commit(note("first"))
    assert await keys(other) == ["first"]
    yield one, other
    await one.close()
    await other.close()


@contextlib.contextmanager
def locked(store):
    with contextlib.closing(sqlite3.connect(store.where, isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        yield


async def test_queued_commits_wait_for_a_lock_together(sqlites, monkeypatch):
    monkeypatch.setattr(sqlite_queue, "_LOCK_WAIT_S", 0.3)
    began = time.monotonic()
    with locked(store := sqlites[0]):
        errors = await asyncio.gather(*(store.commit(note(str(n))) for n in range(40)), return_exceptions=True)
    assert all("locked" in str(error) for error in errors) and time.monotonic() - began < 4


async def test_reads_pass_a_commit_that_waits_for_a_lock(sqlites):
    store, other = sqlites
    with locked(store):
        waiting = asyncio.create_task(store.commit(note("second")))
        await other.announce()
        assert await keys(store) == ["first"] and await store.is_alive(other.process_id) and not waiting.done()
    assert await waiting and await keys(store) == ["second", "first"]


async def test_a_locked_store_closes_at_once(sqlites, monkeypatch):
    monkeypatch.setattr(sqlite_queue, "_LOCK_WAIT_S", 60)
    store, other = sqlites
    with locked(store):
        waiting = asyncio.create_task(store.commit(note("second")))
        await other.announce()
        await asyncio.wait_for(store.close(), 10)
        with pytest.raises(StoreError, match="locked"):
            await waiting
    with pytest.raises(StoreError, match="closed"):
        await keys(store)


@pytest.mark.parametrize("what", ["the file", "the folder"])
@deletes_open_files
async def test_a_deleted_store_is_started_anew(sqlites, tmp_path, what):
    one, other = sqlites
    await one.announce()
    if what == "the file":
        (tmp_path / "state" / "store.sqlite3").unlink()
    else:
        shutil.rmtree(tmp_path / "state")
    await one.announce()
    assert await one.commit(note("second")) and await other.commit(note("third"))
    assert await keys(one) == await keys(other) == ["third", "second"] and await other.is_alive(one.process_id)


@deletes_open_files
async def test_a_replaced_file_is_read_as_it_is(sqlites, tmp_path):
    backup = SqliteStore(tmp_path / "backup", 8)
    await backup.commit(note("restored"))
    await backup.close()
    (tmp_path / "backup" / "store.sqlite3").replace(sqlites[0].where)
    assert await sqlites[0].commit(note("second"))
    assert await keys(sqlites[1]) == ["second", "restored"]


async def test_presence_comes_back_by_itself_after_redis_restarts(redis, monkeypatch):
    monkeypatch.setattr(redis_presence, "_HEARTBEAT_S", 0.05)

    async def is_seen():
        async with asyncio.timeout(20):
            while not await other.is_alive(one.process_id):
                await asyncio.sleep(0.01)
        return True

    async with contextlib.AsyncExitStack() as stack:
        one, other = RedisStore(redis.url), RedisStore(redis.url)
        stack.push_async_callback(one.close)
        stack.push_async_callback(other.close)
        await one.announce()
        redis.kill()
        redis.wait()
        with pytest.raises(StoreError, match="cannot be reached"):
            await other.is_alive(one.process_id)
        await asyncio.to_thread(redis.again)
        assert await is_seen()
        with Redis.from_url(redis.url) as direct:
            direct.flushall()
        assert await is_seen()
