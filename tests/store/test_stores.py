"""One suite for both stores. The simulator's store takes the tests of the interface too."""

import asyncio
import contextlib
import sqlite3

import pytest
from redis import Redis

from callsheet.config.model import Settings
from callsheet.store.base import FORMAT_VERSION, Change, StoreError
from callsheet.store.opening import open_store
from callsheet.store.tokens import StoredTokens
from tests.kit.agent import warning_codes


@pytest.mark.anyio
async def test_a_batch_applies_whole_or_not_at_all(stores):
    one, other = stores
    assert await one.commit([Change("kept", "a", {"x": "é", "y": ""}, 60)])
    assert not await other.commit(
        [Change("kept", "b", {"x": "1"}, 60), Change("kept", "a", {"x": None}, 60, {"y": None})]
    )
    assert (await other.read("kept", "a"), await other.read("kept", "b")) == ({"x": "é", "y": ""}, {})
    assert await other.commit([Change("kept", "a", {"z": "1"}, 60, {"y": ""}, replace=True)])
    assert await one.read("kept", "a") == {"z": "1"}


@pytest.mark.anyio
async def test_of_many_claims_one_wins(stores):
    claims = (
        store.commit([Change("record", "r", {"successor": "me"}, 60, {"successor": None})]) for store in stores * 10
    )
    assert sum(await asyncio.gather(*claims)) == 1


@pytest.mark.anyio
async def test_documents_expire_and_list_newest_first(stores):
    one, other = stores
    for key, ttl_s in (("old", None), ("gone", 0), ("new", 60), ("old", None)):
        await one.commit([Change("log", key, {"summary": key}, ttl_s)])
    assert await other.get("log", "gone", "summary") is None
    await other.sweep()
    assert await other.newest("log", "summary", 5) == [("new", "new"), ("old", "old")]


@pytest.mark.anyio
async def test_pages_are_full_and_do_not_shift_when_documents_are_added(stores):
    one, other = stores
    await one.commit([Change("log", str(n), {"summary" if n % 3 else "other": str(n)}, 60) for n in range(14)])
    pages, before = [], None
    while page := await other.newest("log", "summary", 4, before):
        pages.append([int(value) for _, value in page])
        before = page[-1][0]
        await one.commit([Change("log", f"after {before}", {"summary": "99"}, 60)])
    assert pages == [[13, 11, 10, 8], [7, 5, 4, 2], [1]]
    assert await other.newest("log", "summary", 4, "never there") == []


@pytest.mark.anyio
async def test_documents_are_found_by_their_tags_in_the_order_of_their_creation(stores):
    one, other = stores

    async def found(*tags, limit=9, before=None):
        return "".join(value for _, value in await other.tagged("log", "summary", tags, limit, before))

    await one.commit([Change("log", name, {"summary": name, "#all": "1"}, 60) for name in "abcde"])
    await one.commit(
        [Change("log", name, {"#some": "1"}, 60) for name in "dbae"] + [Change("job", "f", {"#all": "1"}, 60)]
    )
    assert [await found("#all"), await found("#some", "#all"), await found("#none")] == ["edcba", "edba", ""]
    assert [await found("#some", limit=2), await found("#some", before="c")] == ["ed", "ba"]
    await one.commit([Change("log", "d", {"#some": None}, 60), Change("log", "b", {"summary": "b"}, 60, replace=True)])
    await one.commit([Change("log", "a", {"x": "1"}, 0)])
    assert await found("#some") == "e"
    await other.sweep()
    assert [await found("#some"), await found("#all")] == ["e", "edc"]


@pytest.mark.anyio
async def test_several_fields_are_read_at_once(stores):
    await stores[0].commit([Change("job", "a", {"x": "1", "é": "", "z": "3"}, 60)])
    assert await stores[1].get_many("job", "a", ["é", "none", "x", "x"]) == ["", None, "1", "1"]
    assert (await stores[1].get_many("job", "b", ["x"]), await stores[1].get_many("job", "a", [])) == ([None], [])


@pytest.mark.anyio
async def test_a_process_is_alive_until_it_lets_go(stores, open_user):
    async with open_user() as brief:
        await brief.announce()
        assert await stores[0].is_alive(brief.process_id)
    while await stores[0].is_alive(brief.process_id):
        await asyncio.sleep(0.01)


@pytest.mark.anyio
async def test_a_token_opens_only_with_its_key(stores):
    assert await StoredTokens(stores[0], "one key", must_encrypt=True).compare_and_set("t", None, "secret", None)
    assert "secret" not in await stores[1].get("token", "t", "value")
    assert [await StoredTokens(stores[1], key, must_encrypt=True).get("t") for key in ("one key", "other")] == [
        "secret",
        None,
    ]


@pytest.mark.anyio
async def test_a_newer_format_is_left_untouched(chosen):
    async with open_store(Settings(**chosen)) as one, open_store(Settings(**chosen)) as other:
        await one.commit([Change("kept", "a", {"x": "1"}, 60)])
        if chosen:
            with Redis.from_url(chosen["store"]) as redis:
                redis.set("callsheet:format", FORMAT_VERSION + 1)
        else:
            with contextlib.closing(sqlite3.connect(one.where)) as db:
                db.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
        for store in (one, other):
            with pytest.raises(StoreError, match="newer"):
                await store.commit([Change("kept", "a", {"x": "2"}, 60)])


def test_a_second_gateway_has_the_first_one_s_records_values_and_shapes(stage, open_agent, chosen):
    servers = {"s": (server := stage.server(http=True))}
    one = open_agent(servers, **chosen)
    handle, failed = one.value("return results.keep([1])"), one.run("await tools.s.write({n: 1}); oops()")
    one.close()
    other = open_agent(servers, **chosen)
    assert other.value(f"await tools.s.write({{n: 1}}); return results.get('{handle}')", resume=failed["run"]) == [1]
    assert len(server.written) == 1 and "{n: number}" in other.search(query="s.write")


def test_while_redis_is_down_writes_are_refused_and_reads_go_on(stage, open_agent, redis):
    agent = open_agent({"s": (server := stage.server())}, store=redis.url)
    agent.value("await tools.s.write()")
    redis.kill()
    redis.wait()
    envelope = agent.run("await tools.s.write()")
    assert (envelope["error"]["code"], envelope["error"]["retryable"]) == (
        "unavailable",
        True,
    ) and "writes" not in envelope
    assert warning_codes(agent.run("return tools.s.read({rows: 1000})")) == ["not_stored"] and len(server.written) == 1
    redis.again()
    assert agent.run("await tools.s.write()")["writes"] == {"applied": 1}


def test_with_a_damaged_store_writes_are_not_sent_and_reads_go_on(stage, open_agent):
    (stage.folder / "home").mkdir()
    (file := stage.folder / "home" / "store.sqlite3").write_bytes(b"not a database" * 99)
    agent = open_agent({"s": (server := stage.server())})
    assert "damaged" in agent.error("await tools.s.write()")["message"] and server.written == []
    assert agent.value("return tools.s.read({a: 1})") == {"a": 1}
    file.unlink()
    assert agent.run("await tools.s.write()")["ok"]


def test_the_quota_stops_kept_values_before_it_stops_writes(stage, open_agent):
    agent = open_agent({"s": (server := stage.server())}, limits={"maxStoreMb": 2})
    assert "maxStoreMb" in agent.error("for (;;) await results.keep('x'.repeat(1e5))")["message"]
    assert "not sent" in agent.error("await tools.s.write({text: 'x'.repeat(3e6)})")["message"]
    assert agent.run("await tools.s.write()")["ok"] and server.written == [{}]


def test_the_run_log_has_no_code_arguments_or_results(stage, open_agent, in_store):
    agent = open_agent({"s": stage.server()})
    run = agent.run(
        "await tools.s.write({PRIVATE: 'PRIVATE'}); await tools.s.PRIVATE().catch(() => {}); throw 'PRIVATE'"
    )["run"]
    agent.close()
    logged = str(in_store({}, lambda store: store.read("log", run)))
    assert "s.write" in logged and "runtime_error" in logged and "PRIVATE" not in logged
