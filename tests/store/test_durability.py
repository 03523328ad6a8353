"""A write's record is on the disk before the write is sent, and `doctor` says if Redis would lose it."""

import asyncio
import errno
import json
import threading

import pytest
from redis import Redis

from callsheet.config.model import Settings
from callsheet.store import sqlite_sync
from callsheet.store.base import Change
from callsheet.store.opening import open_store
from tests.kit.stage import eventually

pytestmark = pytest.mark.anyio
SAFE = {"appendonly": "yes", "appendfsync": "always"}


class Disk:
    """It counts the syncs that begin, and can hold them or fail them."""

    def __init__(self):
        self.syncs, self.error, self.may_finish = 0, None, threading.Event()
        self.may_finish.set()

    def sync(self, descriptor):
        self.syncs += 1
        assert self.may_finish.wait(30)
        if self.error:
            raise self.error


@pytest.fixture
def disk(monkeypatch):
    monkeypatch.setattr(sqlite_sync, "sync_to_disk", (disk := Disk()).sync)
    yield disk
    disk.may_finish.set()


def test_a_write_waits_for_the_disk_while_other_runs_go_on(writer, server, disk):
    disk.may_finish.clear()
    run = writer.begin("await tools.s.write({n: 1})")
    eventually(lambda: disk.syncs)
    assert writer.value("return (await tools.s.read({i: 2})).i") == 2 and not server.written
    disk.may_finish.set()
    assert writer.finish(run)["writes"] == {"applied": 1} and disk.syncs == 1


def test_writes_in_turn_have_a_sync_each_and_writes_at_once_share_them(writer, disk):
    writer.value("for (let n = 0; n < 5; n++) await tools.s.write({n})")
    assert disk.syncs == 5
    writer.value("await Promise.all([5, 6, 7, 8, 9].map(n => tools.s.write({n})))")
    assert 5 < disk.syncs < 10


def test_a_write_whose_record_cannot_be_synced_is_not_sent(writer, server, disk):
    disk.error = OSError(errno.EIO, "Input/output error")
    failed = writer.run(code := "await Promise.all([1, 2].map(n => tools.s.write({n})))")
    assert "was not sent" in failed["error"]["message"] and not server.written
    disk.error = None
    assert writer.run(code)["writes"] == {"applied": 2}


async def test_all_who_come_during_a_sync_share_the_next(disk):
    async with open_store(Settings()) as store:
        await store.commit([Change("record", "first", {"a": "1"}, 60)])
        disk.may_finish.clear()
        waiting = [asyncio.create_task(store.sync())]
        await asyncio.to_thread(eventually, lambda: disk.syncs)
        for n in range(10):
            await store.commit([Change("record", str(n), {"a": "1"}, 60)])
            waiting.append(asyncio.create_task(store.sync()))
            await asyncio.sleep(0)
        waiting.pop().cancel()
        disk.may_finish.set()
        await asyncio.gather(*waiting)
        assert disk.syncs == 2


@pytest.mark.parametrize(
    ("settings", "refused", "fixes"),
    [
        (SAFE | {"maxmemory-policy": "allkeys-lru"}, None, []),
        (SAFE | {"maxmemory": "64mb"}, None, []),
        ({}, None, ["`appendonly yes`"]),
        ({"appendonly": "yes"}, None, ["Set `appendfsync always`"]),
        (SAFE | {"no-appendfsync-on-rewrite": "yes"}, None, ["`no-appendfsync-on-rewrite no`"]),
        (SAFE | {"maxmemory": "64mb", "maxmemory-policy": "volatile-ttl"}, None, ["`maxmemory-policy noeviction`"]),
        ({"maxmemory": "64mb", "maxmemory-policy": "allkeys-lru"}, "config", ["`appendonly yes`", "noeviction"]),
        (SAFE, "config", ["does not tell its `appendfsync`"]),
        (SAFE, "info", ["refuses INFO"]),
    ],
)
async def test_each_setting_by_which_redis_could_lose_records_is_named(redis, settings, refused, fixes):
    with Redis.from_url(redis.url) as client:
        for name, value in settings.items():
            client.config_set(name, value)
        if refused:
            client.execute_command("ACL", "SETUSER", "default", f"-{refused}")
    async with open_store(Settings(store=redis.url)) as store:
        risks = await store.risks()
        assert len(risks) == len(fixes) and all(fix in risk for fix, risk in zip(fixes, risks, strict=True))
        assert await store.commit([Change("kept", "a", {"value": "1"}, 60, caller="token:ann")])


def test_doctor_warns_of_a_redis_that_saves_nothing(stage, redis):
    checkup = json.loads(stage.command("doctor", "--json", "--config", stage.config({}, store=redis.url)).out)
    assert checkup["ok"] and any("appendonly no" in warning for warning in checkup["warnings"])
