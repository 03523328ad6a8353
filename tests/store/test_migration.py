"""How a store gets from an earlier format to ours: once, whole, and whatever else goes on."""

import asyncio
import hashlib
import json

import pytest
from redis import exceptions

from callsheet.config.model import Settings
from callsheet.records.record import WRITES_LAST_S, read_record
from callsheet.store.base import FORMAT_VERSION, Change, GivesWay, StoreError
from callsheet.store.migrations import steps
from callsheet.store.opening import open_store
from callsheet.store.redis import RedisStore
from callsheet.store.tokens import StoredTokens
from callsheet_connectors.auth.sign_in_note import SignInNote
from tests.store.released.loading import Released

pytestmark = pytest.mark.anyio
URL = "http://127.0.0.1:1/mcp"  # Nothing is sent to it.
on_redis = pytest.mark.parametrize("chosen", ["redis"], indirect=True)
on_sqlite = pytest.mark.parametrize("chosen", ["sqlite"], indirect=True)


@pytest.fixture
def load(chosen, stage):
    return lambda version=2: Released(version, chosen, stage.folder / "home", URL)


def opened(released, **settings):
    return open_store(Settings(**released.chosen, **settings))


def plant(released, space, key, fields):
    """Put a document into the store before it is migrated."""
    if released.chosen:
        with released.redis() as redis:
            redis.hset(f"callsheet:{space}:{key}", mapping=fields)
            redis.zadd(f"callsheet:index:{space}", {key: 1}, nx=True)
        return
    with released.sqlite() as db:
        db.execute("INSERT OR IGNORE INTO documents (space, key, expires_at) VALUES (?, ?, 9e999)", (space, key))
        (row,) = db.execute("SELECT id FROM documents WHERE space = ? AND key = ?", (space, key)).fetchone()
        db.executemany("INSERT OR REPLACE INTO fields VALUES (?, ?, ?)", [(row, *field) for field in fields.items()])


def contents(released):
    """The fields of each document, by its space and key."""
    if released.chosen:
        with released.redis() as redis:
            return {tuple(name.split(":", 2)[1:]): redis.hgetall(name) for name in redis.scan_iter(_type="hash")}
    found = {}
    with released.sqlite() as db:
        for space, key, name, value in db.execute(
            "SELECT space, key, name, value FROM documents, fields ON document = id"
        ):
            found.setdefault((space, key), {})[name] = value
    return found


def life_and_rank(released, space, key):
    """In days, and as a GivesWay."""
    if released.chosen:
        with released.redis() as redis:
            name, now = f"callsheet:{space}:{key}", redis.time()[0]
            score = redis.zscore("callsheet:gives_way", name)
            return round(redis.ttl(name) / 86_400), 0 if score is None else round((score - now * 1e6) / 1e15) + 1
    with released.sqlite() as db:
        query = (
            "SELECT round((expires_at - strftime('%s')) / 86400), gives_way FROM documents WHERE space = ? AND key = ?"
        )
        return db.execute(query, (space, key)).fetchone()


async def migrate(released):
    async with opened(released) as store:
        await store.read("kept", "anything")


@pytest.mark.parametrize("version", [1, 2])
async def test_the_format_becomes_ours_and_nothing_of_the_old_index_is_left(load, version):
    before = contents(released := load(version))
    await migrate(released)
    after = contents(released)
    assert {space for space, key in before.keys() - after.keys() if not key.startswith("sign_in/")} == {"undelivered"}
    assert not any(space == "undelivered" or "is_known" in fields for (space, _), fields in after.items())
    if released.chosen:
        with released.redis() as redis:
            assert redis.mget("callsheet:format", "callsheet:migrating") == [str(FORMAT_VERSION), None]
            assert not redis.exists("callsheet:index:undelivered")
    else:
        with released.sqlite() as db:
            assert db.execute("PRAGMA user_version").fetchone() == (FORMAT_VERSION,)


@pytest.mark.parametrize("version", [1, 2])
async def test_records_that_wrote_last_a_week_and_give_way_by_how_they_ended(load, version):
    await migrate(released := load(version))
    found = {
        name: [life_and_rank(released, space, released.runs[name]) for space in ("record", "reads", "log")]
        for name in ("finished", "failed", "lost", "crashed")
    }
    assert WRITES_LAST_S == 7 * 86_400
    assert found.pop("finished") == [(7, GivesWay.LAST), (7, GivesWay.FIRST), (30, GivesWay.LAST)]
    assert all(each == [(7, 0), (7, GivesWay.UNFINISHED_READS), (30, 0)] for each in found.values())
    assert version == 1 or life_and_rank(released, "record", released.runs["plan"]) == (1, GivesWay.NEVER)


async def test_what_became_of_each_envelope_is_on_its_record(load):
    await migrate(released := load())
    records = contents(released)
    expected = dict.fromkeys(("finished", "failed", "changed plan", "ended job", "interrupted job"), ("delivered",))
    expected |= {"lost": ("lost",), "crashed": ()}
    assert {
        name: tuple(records["record", released.runs[name]].keys() & {"lost", "delivered"}) for name in expected
    } == expected


async def test_a_changed_plan_that_may_not_have_arrived_does_not_count_as_delivered(load):
    run = (released := load()).runs["changed plan"]
    plant(released, "undelivered", f"told:{run}:plan_changed", {"told": "telling"})
    await migrate(released)
    assert "delivered" not in contents(released)["record", run]


async def test_a_call_that_a_binding_plan_does_not_list_is_dropped_and_late_writes_are_remembered(load):
    plan, unknown = (released := load()).runs["plan"], released.runs["unknown"]
    before = contents(released)
    unlisted = json.loads(before["record", plan]["entry:1"]) | {"id": 9, "planned_as": 9}
    plant(released, "record", plan, {"entry:9": json.dumps(unlisted), "args:9": "{}"})
    late = json.loads(before["record", unknown]["entry:1"]) | {"outlasted": True}
    plant(released, "record", unknown, {"entry:1": json.dumps(late)})
    async with opened(released) as store:
        record = await read_record(store, plan)
        assert ([entry.number for entry in record.entries], record.fields["last_id"]) == ([0, 1], "9")
        assert (await read_record(store, unknown)).end.unanswered == (1,)


async def test_a_damaged_document_does_not_keep_the_rest_from_opening(load):
    plant(released := load(), "record", "r_000000000000", {"head": "{", "entry:x": "[]"})
    async with opened(released) as store:
        assert (await read_record(store, released.runs["failed"])).end.code == "tool_error"


@pytest.mark.parametrize("version", [1, 2])
async def test_gateways_that_start_together_each_see_a_whole_store(load, version):
    released = load(version)

    async def start(number):
        async with opened(released) as store:
            await asyncio.sleep(number / 200)
            assert await store.commit([Change("record", released.runs["failed"], {f"by:{number}": "1"}, 60)])
            return [(await read_record(store, run)).entries for run in released.runs.values()]

    seen = await asyncio.gather(*map(start, range(6)))
    assert len({str([[entry.key for entry in each] for each in entries]) for entries in seen}) == 1
    assert sum(name.startswith("by:") for name in contents(released)["record", released.runs["failed"]]) == 6


async def test_a_store_that_is_full_is_migrated(load):
    plant(released := load(), "job", "large", {"value": "x" * 5_000_000})
    if released.chosen:
        with released.redis() as redis:
            redis.config_set("maxmemory", 4 * 2**20)
    async with opened(released, limits={"maxStoreMb": 4}) as store:
        assert (await read_record(store, released.runs["failed"])).end.code == "tool_error"
        assert (await store.get("log", released.runs["failed"], "kept_until")) is not None


@on_sqlite
async def test_on_sqlite_a_migration_that_is_cut_short_changes_nothing(load, monkeypatch):
    before, changes_for = contents(released := load()), steps.changes_for

    def failing(document):
        if document.space == "job":
            raise OSError
        return changes_for(document)

    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr(steps, "changes_for", failing)
        await migrate(released)
    with released.sqlite() as db:
        assert contents(released) == before and db.execute("PRAGMA user_version").fetchone() == (2,)


@on_redis
@pytest.mark.parametrize("version", [1, 2])
async def test_on_redis_a_migration_that_is_cut_short_at_any_step_is_completed_by_the_next(load, version, monkeypatch):
    released, commit_step = load(version), RedisStore._commit_step
    with released.redis() as redis:
        dumps = {name: redis.execute_command("DUMP", name, NEVER_DECODE=True) for name in redis.scan_iter()}
        await migrate(released)
        whole = contents(released)
        redis.flushall()
        for name, dump in dumps.items():
            redis.restore(name, 0, dump)
        steps_left, tries = [0], 0

        async def one_step_only(store, changes):
            if not steps_left[0]:
                raise exceptions.ConnectionError
            steps_left[0] -= 1
            await commit_step(store, changes)

        monkeypatch.setattr(RedisStore, "_commit_step", one_step_only)
        while tries == 0 or redis.exists("callsheet:migrating"):
            try:
                await migrate(released)
            except StoreError:  # An earlier Callsheet refuses any format above its own.
                assert redis.get("callsheet:format") == str(FORMAT_VERSION)
            steps_left[0], tries = 1, tries + 1
            assert tries < 500
    assert tries > 20 and contents(released) == whole


@on_redis
async def test_a_step_that_comes_after_another_gateway_has_finished_changes_nothing(load):
    released = load()
    async with opened(released) as store:
        await store.read("kept", "anything")
        await store._commit_step([Change("kept", "late", {"value": "1"}, 60)])
        assert await store.read("kept", "late") == {}


@on_redis
async def test_a_migration_goes_on_when_its_caller_stops_waiting(load):
    async with opened(released := load()) as store:
        with released.redis() as redis:
            reading = asyncio.create_task(store.read("kept", "anything"))
            while not redis.exists("callsheet:migrating"):
                await asyncio.sleep(0)
            reading.cancel()
            while redis.exists("callsheet:migrating"):
                await asyncio.sleep(0.01)


async def test_the_note_of_a_url_serves_each_of_its_connectors_until_that_one_signs_out(load):
    released = load()
    sealing = StoredTokens(None, "key", must_encrypt=True)
    for whose, note in ((URL, {"begun": True}), (json.dumps([URL, "own"]), {"issuer": "mine"})):
        key = f"sign_in/{hashlib.sha256(whose.encode()).hexdigest()}"
        plant(released, "token", key, {"value": sealing._seal(key, json.dumps(note))})
    async with opened(released) as store:
        assert await SignInNote(StoredTokens(store, "another key", must_encrypt=True), URL, "work").read() == {}
        tokens = StoredTokens(store, "key", must_encrypt=True)
        work, home, own = (SignInNote(tokens, URL, name) for name in ("work", "home", "own"))
        assert await asyncio.gather(work.read(), work.read()) == [{"begun": True}] * 2
        await work.update(begun=None)
        assert [await note.read() for note in (work, home, own)] == [{}, {"begun": True}, {"issuer": "mine"}]
