"""Stores of format 1, as the release of that format wrote them, open whole and their records resume."""

import contextlib
import json
import sqlite3
from pathlib import Path

import pytest
from redis import Redis

from callsheet.store.base import Change
from callsheet.store.tokens import StoredTokens

SQLITE_DUMP = Path(__file__).with_name("format1.sql").read_text()
REDIS_DUMP = json.loads(Path(__file__).with_name("format1_redis.json").read_text())
DOCUMENTS = {tuple(name.split(":", 2)[1:]): fields for name, fields in REDIS_DUMP["documents"].items()}
LAST_WRITE = "await tools.s.write({n: 'last'})"


def load_redis(url):
    with Redis.from_url(url) as redis:
        redis.mset(REDIS_DUMP["strings"])
        for name, members in REDIS_DUMP["indexes"].items():
            redis.zadd(name, members)
        for name, fields in REDIS_DUMP["documents"].items():
            redis.hset(name, mapping=fields)


def load_sqlite(file):
    """The documents of the Redis dump, in the tables of the SQLite dump."""
    file.parent.mkdir()
    ages = REDIS_DUMP["indexes"]
    with contextlib.closing(sqlite3.connect(file, isolation_level=None)) as db:
        db.executescript(SQLITE_DUMP + "BEGIN; DELETE FROM fields; DELETE FROM documents;")
        for space, key in sorted(DOCUMENTS, key=lambda name: ages[f"callsheet:index:{name[0]}"][name[1]]):
            row = db.execute("INSERT INTO documents VALUES (NULL, ?, ?, 9e99)", (space, key)).lastrowid
            db.executemany("INSERT INTO fields VALUES (?, ?, ?)", [(row, *f) for f in DOCUMENTS[space, key].items()])
        db.execute("COMMIT")


@pytest.fixture
def released(chosen, stage):
    """The settings that choose a store of format 1."""
    if chosen:
        load_redis(chosen["store"])
    else:
        load_sqlite(stage.folder / "home" / "store.sqlite3")
    return chosen


def test_every_document_survives_and_the_format_becomes_2(released, in_store):
    async def check(store):
        assert await store.commit([Change("record", REDIS_DUMP["runs"]["failed"]["run"], {}, None, gives_way=True)])
        assert {name: await store.read(*name) for name in DOCUMENTS} == DOCUMENTS
        assert await StoredTokens(store, "key", must_encrypt=True).get("t") == "secret"
        assert (await store.newest("log", "summary", 1))[0][0] == REDIS_DUMP["runs"]["lost"]["run"]
        return store.where

    where = in_store(released, check)
    assert {space for space, _ in DOCUMENTS} >= {"kept", "listing", "log", "record", "token", "undelivered"}
    if released:
        with Redis.from_url(released["store"]) as redis:
            assert redis.get("callsheet:format") == b"2"
    else:
        with contextlib.closing(sqlite3.connect(where)) as db:
            assert db.execute("PRAGMA user_version").fetchone() == (2,)


def test_the_records_resume_and_repeat_no_write(released, stage, open_agent):
    agent = open_agent({"s": (server := stage.server())}, **released)
    runs = {name: (run["code"].replace("FINISH", LAST_WRITE), run["run"]) for name, run in REDIS_DUMP["runs"].items()}
    listed = json.loads(stage.command("runs", "--json", "--config", agent.config).out)
    assert {each["run"] for each in listed} >= {run for _, run in runs.values()}
    assert agent.value(f"return results.get('{REDIS_DUMP['handle']}')") == {"rows": [1, 2]}
    stopped = agent.error(runs["lost"][0])
    assert (stopped["code"], stopped["details"]["run"]) == ("resume_failed", runs["lost"][1])
    envelopes = {name: agent.run(code, resume=run) for name, (code, run) in runs.items()}
    assert all(envelope["ok"] for envelope in envelopes.values()), envelopes
    assert envelopes["failed"]["writes"] == {"applied": 1, "unknown": 1, "replayed": 2}
    assert server.written == [{"n": "last"}] * 3


def test_a_run_that_waited_for_approval_resumes(stage, open_agent, in_store):
    (stage.folder / "home").mkdir()
    with contextlib.closing(sqlite3.connect(stage.folder / "home" / "store.sqlite3")) as db:
        db.executescript(Path(__file__).with_name("format1.sql").read_text())
    agent = open_agent({"s": (server := stage.server())}, policy={"ask": ["s.typed"]})
    (logged,) = json.loads(stage.command("runs", "--json", "--config", agent.config).out)
    assert "s.typed" in stage.command("runs", logged["run"], "--config", agent.config).out
    assert stage.command("approve", logged["run"], "--yes", "--config", agent.config).returncode == 0
    code = """const handle = await results.keep([1]);
        await tools.s.write({id: crypto.randomUUID(), at: Date.now(), luck: Math.random()});
        await tools.s.typed({title: handle});
        return results.get(handle)"""
    assert agent.value(code, resume=logged["run"]) == [1] and server.written == []
    assert in_store({}, lambda store: StoredTokens(store, "key", must_encrypt=True).get("t")) == "secret"
