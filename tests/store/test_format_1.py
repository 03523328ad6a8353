"""Stores of format 1 that were written long ago, whose programs used the clock and random numbers."""

import contextlib
import json
import sqlite3
from pathlib import Path

import pytest
from redis import Redis

from callsheet.store.tokens import StoredTokens

SQLITE_DUMP = Path(__file__).with_name("format1.sql").read_text()
REDIS_DUMP = json.loads(Path(__file__).with_name("format1_redis.json").read_text())
DOCUMENTS = {tuple(name.split(":", 2)[1:]): fields for name, fields in REDIS_DUMP["documents"].items()}
LAST_WRITE = "await tools.s.write({last: '%s'})"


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


def test_the_records_resume_and_repeat_no_write(released, stage, open_agent):
    agent = open_agent({"s": (server := stage.server())}, **released)
    runs = {
        name: (run["code"].replace("FINISH", LAST_WRITE % name), run["run"]) for name, run in REDIS_DUMP["runs"].items()
    }
    listed = json.loads(stage.command("runs", "--json", "--config", agent.config).out)
    assert {each["run"] for each in listed} >= {run for _, run in runs.values()}
    assert agent.value(f"return results.get('{REDIS_DUMP['handle']}')") == {"rows": [1, 2]}
    stopped = agent.error(runs["lost"][0])
    assert (stopped["code"], stopped["details"]["reason"]) == ("resume_failed", "repeat")
    envelopes = {name: agent.run(code, resume=run) for name, (code, run) in runs.items()}
    assert all(envelope["ok"] for envelope in envelopes.values()), envelopes
    assert envelopes["failed"]["writes"] == {"applied": 1, "unknown": 1, "replayed": 2}
    assert server.written == [{"last": name} for name in runs]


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
