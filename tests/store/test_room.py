"""What both stores erase when room runs out."""

import time
from pathlib import Path

import pytest
from redis import Redis

from callsheet.config.model import Settings
from callsheet.store.base import KEPT_UNTIL_FIELD, MAX_LOGGED_RUNS, Change, GivesWay, StoreError
from callsheet.store.opening import open_store

pytestmark = pytest.mark.anyio
LARGE = {"value": "x" * 300_000}


@pytest.fixture
async def store(chosen):
    """A store with room for about 4 MB."""
    if chosen:
        with Redis.from_url(chosen["store"]) as redis:
            redis.config_set("maxmemory", redis.info("memory")["used_memory"] + 5 * 2**20)
    async with open_store(Settings(**chosen, limits={"maxStoreMb": 4})) as store:
        yield store


def mark(key, gives_way=GivesWay.FIRST):
    return Change("record", key, {}, None, gives_way=gives_way)


async def records(store):
    return [key for key, _ in await store.newest("record", "value", 1000)]


async def fill(store):
    """Add documents that do not give way, until there is no room for another."""
    with pytest.raises(StoreError, match="full"):
        for n in range(100):
            await store.commit([Change("job", str(n), LARGE, 60)])


async def test_the_oldest_marked_documents_go_first_and_the_log_stays(store):
    await store.commit([Change("log", str(n), {"summary": ""}, 60) for n in range(600)])
    await store.commit([Change("record", "failed", LARGE, 60)])
    for n in range(80):
        assert await store.commit([Change("record", str(n), LARGE, 60)]) and await store.commit([mark(str(n))])
    *recent, oldest = await records(store)
    assert oldest == "failed" and len(recent) >= 4 and recent == [str(79 - n) for n in range(len(recent))]
    assert await store.commit([Change("kept", "a", LARGE, 60)])
    await store.sweep()
    assert len(await store.newest("log", "summary", 1000)) == 600


async def test_the_write_ahead_log_shrinks_again_after_a_large_commit():
    async with open_store(Settings()) as store:
        log = Path(f"{store.where}-wal")
        await store.commit([Change("record", str(n), LARGE, 60) for n in range(100)])
        assert log.stat().st_size > 30_000_000
        await store.commit([Change("record", "next", LARGE, 60)])
        assert log.stat().st_size <= 16 * 2**20 and len(await records(store)) == 101


async def test_a_mark_lasts_until_it_is_taken_off_or_its_document_ends(store):
    small = {"value": "1"}
    for key in ("edited", "unmarked", "replaced", "expired", "emptied"):
        await store.commit([Change("record", key, small, 0 if key == "expired" else 60, gives_way=GivesWay.FIRST)])
    await store.commit(
        [Change("record", "emptied", {"value": None}, 60), mark("unmarked", GivesWay.NEVER), mark("later")]
    )
    assert await store.read("record", "later") == {}
    for key in ("edited", "replaced", "expired", "emptied", "later"):
        await store.commit([Change("record", key, small, 60, replace=key == "replaced")])
    await fill(store)
    assert set(await records(store)) == {"unmarked", "replaced", "expired", "emptied", "later"}


async def test_marking_does_not_change_the_expiry(store):
    await store.commit([Change("record", "a", {"value": "1"}, 60)])
    await store.commit([Change("record", "a", {}, 0, gives_way=GivesWay.FIRST)])
    assert await records(store) == ["a"]


async def test_a_full_store_takes_marks_and_spares_the_document_that_is_being_changed(store):
    await store.commit([Change("record", "grows", {"value": "1"}, 60)])
    await fill(store)
    assert await store.commit(
        [mark("grows"), *(Change("job", str(n), {}, None, gives_way=GivesWay.FIRST) for n in range(6))]
    )
    assert await store.commit([Change("record", "grows", {"more": LARGE["value"]}, 60, expect={"value": "1"})])
    assert set(await store.read("record", "grows")) == {"value", "more"} and await store.read("job", "0") == {}


async def test_a_process_can_announce_itself_on_a_full_store(store):
    await fill(store)
    await store.commit([Change("job", str(n), {}, None, gives_way=GivesWay.FIRST) for n in range(6)])
    await store.announce()
    assert await store.commit([Change("record", "new", LARGE, 60)])


def log(key, kept_for_s=None, **fields):
    kept = {} if kept_for_s is None else {KEPT_UNTIL_FIELD: f"{time.time() + kept_for_s:.0f}"}
    return Change("log", key, {"summary": "", **kept, **fields}, 600)


async def test_documents_give_way_by_rank_and_within_a_rank_by_age(store):
    order = [(rank, age) for rank in GivesWay if rank for age in ("older", "newer")]
    for rank, age in sorted(order, key=lambda each: (each[1] == "newer", -each[0])):
        await store.commit([Change("record", f"{rank} {age}", LARGE, 60, gives_way=rank)])
    left, counts = [], set()
    with pytest.raises(StoreError, match="full"):
        for n in range(100):
            await store.commit([Change("job", str(n), LARGE, 60)])
            left = await records(store)
            counts.add(len(left))
            assert set(left) == {f"{rank} {age}" for rank, age in order[len(order) - len(left) :]}
    assert len(counts) >= 3 and await records(store) == []


async def test_newer_runs_do_not_push_out_a_log_that_is_to_be_kept(chosen):
    async with open_store(Settings(**chosen)) as store:
        await store.commit([log("kept", 60), log("kept until a while ago", -60), log("plain")])
        for start in range(0, MAX_LOGGED_RUNS, 1000):
            await store.commit([log(str(n)) for n in range(start, start + 1000)])
        await store.sweep()
        keys = [key for key, _ in await store.newest("log", "summary", 2 * MAX_LOGGED_RUNS)]
        assert keys[MAX_LOGGED_RUNS - 1 :] == ["0", "kept"]


async def test_the_logs_of_reads_are_cut_before_the_record_or_the_log_of_a_write_goes(store):
    await store.commit([log("kept", 60), Change("record", "kept", LARGE, 60, gives_way=GivesWay.LAST)])
    await store.commit([Change("log", "kept", {}, None, gives_way=GivesWay.LAST)])
    for start in range(0, 8000, 100):
        await store.commit([log(str(n), calls="x" * 1000) for n in range(start, start + 100)])
    assert await store.read("log", "0") == {}
    assert await store.read("log", "kept") and await records(store) == ["kept"]


async def test_a_log_that_is_to_be_kept_can_still_give_way(store):
    await store.commit([log("unfinished", 60), log("succeeded", 60)])
    await store.commit([Change("log", "succeeded", {}, None, gives_way=GivesWay.LAST)])
    await fill(store)
    assert [key for key, _ in await store.newest("log", "summary", 10)] == ["unfinished"]


async def test_on_redis_the_marks_of_every_rank_are_swept(redis):
    async with open_store(Settings(store=redis.url)) as store:
        await store.commit([Change("history", str(n), {"a": "1"}, 60, gives_way=GivesWay.FIRST) for n in range(600)])
        await store.commit([Change("record", "gone", {"a": "1"}, 60, gives_way=GivesWay.LAST)])
        with Redis.from_url(redis.url) as client:
            client.delete("callsheet:record:gone")
            await store.sweep()
            assert client.zcard("callsheet:gives_way") == 600
