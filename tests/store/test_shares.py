"""One caller of an endpoint may use half of the store."""

import json

import pytest
from redis import Redis

from callsheet.config.model import Settings
from callsheet.store.base import Change, GivesWay, ShareFull
from callsheet.store.opening import open_store
from tests.kit.stage import eventually
from tests.kit.team import Team

pytestmark = pytest.mark.anyio
ANN, BOB = "token:ann", "token:bob"
MB = 2**20


@pytest.fixture
def settings(chosen):
    """Those of a store of 12 MB."""
    if chosen:
        with Redis.from_url(chosen["store"]) as redis:
            redis.config_set("maxmemory", 12 * MB)
    return chosen | {"limits": {"maxStoreMb": 12}}


@pytest.fixture
async def store(settings):
    async with open_store(Settings(**settings)) as store:
        yield store


def document(key, caller=ANN, size=500_000, ttl_s=60, **more):
    return Change("record", key, {"value": "x" * size}, ttl_s, caller=caller, **more)


async def fill(store, caller=ANN):
    """Gives how many documents of half a megabyte there was room for."""
    for count in range(100):
        try:
            await store.commit([document(f"{caller} {count}", caller)])
        except ShareFull as refusal:
            assert refusal.is_full and "half of" in str(refusal) and "raise" in refusal.fix
            return count
    raise AssertionError("The share has no bound.")


async def test_a_caller_has_half_and_the_local_one_has_it_all(store):
    assert (await store.room_of(ANN), await store.room_of("local")) == (6 * MB, 12 * MB)
    for n in range(14):
        assert await store.commit([document(str(n), "local")])
    await store.commit([Change("record", str(n), {}, 60, replace=True) for n in range(14)])
    assert await fill(store) == 12 and await store.commit([document("other", BOB)])


async def test_a_redis_without_maxmemory_has_no_shares(redis):
    async with open_store(Settings(store=redis.url, limits={"maxStoreMb": 1})) as store:
        assert await store.room_of(ANN) is None and await store.commit([document("a", size=2 * MB)])


async def test_only_the_caller_s_own_documents_give_way_and_in_their_order(store):
    await store.commit([document("of bob", BOB, gives_way=GivesWay.FIRST), document("last", gives_way=GivesWay.LAST)])
    await store.commit([document("first"), document("unmarked", gives_way=GivesWay.FIRST)])
    marks = {"first": GivesWay.FIRST, "unmarked": GivesWay.NEVER}
    await store.commit([Change("record", key, {}, None, gives_way=rank) for key, rank in marks.items()])
    for n in range(10):
        await store.commit([document(str(n))])
    assert not await store.read("record", "first") and await store.read("record", "last")
    with pytest.raises(ShareFull):
        await store.commit([document("too large", size=2 * MB)])
    assert await store.read("record", "last")
    assert await fill(store) == 1 and not await store.read("record", "last")
    assert await store.read("record", "of bob") and await store.read("record", "unmarked")


async def test_what_is_removed_shrunk_replaced_or_expired_stops_counting(store):
    for key in ("removed", "shrunk", "replaced", "expired"):
        await store.commit([document(key)])
        await store.commit([Change("record", key, {"more": "é" * 250_000}, 60)])
    await store.commit([Change("record", "removed", {"value": None, "more": None}, 60)])
    await store.commit([Change("record", "shrunk", {"value": "1", "more": None}, 60)])
    await store.commit([Change("record", "replaced", {"other": "1"}, 60, replace=True)])
    await store.commit([Change("record", "expired", {"other": "1"}, 0)])
    assert await fill(store) == 12


async def test_a_document_is_counted_whole_once_a_change_names_its_caller(store):
    await store.commit([document("older", None, size=1_000_000)])
    await store.commit([Change("record", "older", {"more": "1"}, 60, caller=ANN)])
    assert await fill(store) == 10


async def test_a_full_share_takes_what_may_exceed_it_and_what_adds_nothing(store):
    await fill(store)
    assert await store.commit([document("outcome", may_exceed_share=True)])
    assert await store.commit([document("outcome", size=499_000)])
    with pytest.raises(ShareFull):
        await store.commit([document("small", size=1), Change("log", "along", {"a": "1"}, 60)])
    assert not await store.read("log", "along")


async def test_on_redis_the_counts_of_expired_documents_are_swept(redis):
    async with open_store(Settings(store=redis.url)) as store:
        await store.commit([document("a", ttl_s=1, gives_way=GivesWay.FIRST)])
        with Redis.from_url(redis.url) as client:
            eventually(lambda: not client.exists("callsheet:record:a"))
            await store.sweep()
            assert client.keys() == [b"callsheet:format"]


@pytest.fixture
def team(stage, server, settings):
    with Team(stage, {"s": server}, **settings) as team:
        yield team


@pytest.mark.parametrize("background", [False, True])
def test_one_caller_s_plans_do_not_stop_another_s_writes(team, server, background):
    ann, bob = team.member("ann"), team.member("bob")
    code = "await tools.s.write({n: %d, text: 'x'.repeat(700_000)})"
    results = (ann.call("execute_read_code", code=code % n, plan=True, background=background) for n in range(20))
    refused = next(each for each in (json.loads(result["content"][0]["text"]) for result in results) if not each["ok"])
    assert "share of the store is full" in refused["error"]["message"]
    assert bob.execute(code % 100)["writes"] == {"applied": 1}
    assert ann.execute("await tools.s.write({n: 101})")["writes"] == {"applied": 1}
    assert not ann.execute(None, resume=refused.get("run", "none"))["ok"]
    assert [write["n"] for write in server.written] == [100, 101]


def test_a_caller_s_kept_values_count_and_its_successful_runs_give_way(team):
    ann = team.member("ann")
    for n in range(15):
        ann.value(f"await tools.s.write({{n: {n}, text: 'x'.repeat(500_000)}}); return 1")
    kept = [ann.execute("await results.keep('x'.repeat(500_000))")["ok"] for _ in range(13)]
    assert kept == [True] * 12 + [False]


def test_a_run_that_fills_its_share_keeps_its_outcomes_and_its_end(team, server):
    ann = team.member("ann")
    code = """for (const size of [500_000, 50_000, 5_000, 0]) for (let i = 0; i < 20; i++)
        await tools.s.write({n: size + i, text: 'x'.repeat(size)}).catch(() => {}); throw new Error('end')"""
    failed = ann.execute(code)
    assert failed["writes"] == {"applied": len(server.written)} and 6 <= len(server.written) < 80
    assert "share" not in str(failed.get("warnings")) + failed["error"]["hint"]
    assert "share of the store is full" in ann.error("await tools.s.write({n: -1})")["message"]
    assert team.member("bob").execute("await tools.s.write({text: 'x'.repeat(500_000)})")["ok"]


def test_kept_values_make_way_for_a_write_and_not_for_each_other(team):
    ann = team.member("ann")
    keeping = "const all = []; try { for (;;) all.push(await results.keep('x'.repeat(5e5))) } catch { return all }"
    handles, reading = ann.value(keeping), "(await results.get(inputs.handle)).length"
    assert len(handles) > 5 and ann.value(reading, inputs={"handle": handles[0]}) == 500_000
    assert ann.execute("await tools.s.write({text: 'x'.repeat(1e6)})")["writes"] == {"applied": 1}
    assert ann.error(reading, inputs={"handle": handles[0]})["code"] == "not_found"
    assert ann.value(reading, inputs={"handle": handles[-1]}) == 500_000
