"""Jobs that move between replicas on one Redis."""

import signal
import sys

import pytest
from redis import Redis

from tests.kit.clients import WebClient
from tests.kit.faults import calls_to, numbers, release
from tests.kit.jobs import HELD_READ, SOON, end_of, jobs_on, wait
from tests.kit.stage import eventually

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="They need POSIX signals.")


@pytest.fixture
def start_replica(stage, server, redis):
    config = stage.config({"s": server}, store=redis.url, limits=SOON)
    return lambda: stage.serve_http(config)


def client_of(replica):
    return WebClient(replica.port).handshake()


def test_a_replica_that_was_paused_and_replaced_does_no_more_when_it_wakes(start_replica, server, redis):
    paused, other = start_replica(), start_replica()
    code = """await tools.s.write({n: 0}); await tools.s.read({hold: 1});
        for (let n = 1; n < 200; n++) { await tools.s.write({n}); if (n === 5) await tools.s.read({wait_ms: 1500}) }"""
    started = client_of(paused).execute(code, background=True)
    eventually(lambda: calls_to(server, "read"))
    paused.send_signal(signal.SIGSTOP)
    release(server)  # The paused replica finds this answer when it wakes, and its program goes on to a write.
    eventually(lambda: len(server.written) >= 6)
    paused.send_signal(signal.SIGCONT)
    eventually(lambda: not jobs_on(paused))
    envelope = end_of(client_of(paused), started)
    assert envelope["ok"] and envelope["writes"] == {"applied": 200} and numbers(server) == list(range(200))
    assert wait(client_of(other), started["run"]) == envelope
    with Redis.from_url(redis.url) as client:
        eventually(lambda: client.xlen("callsheet:jobs") == 0)


def test_two_thousand_writes_go_through_a_rolling_restart_and_a_kill(start_replica, server):
    replicas = [start_replica(), start_replica()]
    # Until the test releases them, reads hold the job back, so that no machine is fast enough to finish too soon.
    code = """const doubts = []; let next = 0;
        await Promise.all([1, 2, 3, 4].map(async () => {
            for (let n; (n = next++) < 2000;) {
                if (n >= 1900 && n < 1904) await tools.s.read({hold: 1});
                await tools.s.write({n, id: crypto.randomUUID(), wait_ms: 5}).catch((e) => doubts.push([n, e.code]));
            }
        }));
        return doubts"""
    started = client_of(replicas[0]).execute(code, background=True)

    def owner_after_more_writes():
        client, target = client_of(replicas[0]), min(len(server.written) + 100, 1900)
        eventually(lambda: wait(client, started["run"]).get("writes", {}).get("applied", 0) >= target)
        return eventually(lambda: [replica for replica in replicas if jobs_on(replica)])[0]

    for _ in range(2):
        (owner := owner_after_more_writes()).terminate()
        assert owner.wait(30) == 0
        before_last_restart = set(numbers(server))
        replicas[replicas.index(owner)] = start_replica()
    owner = owner_after_more_writes()
    owner.kill()
    owner.wait()
    release(server)
    envelope = end_of(client_of(next(replica for replica in replicas if replica is not owner)), started)

    doubted, written = {n for n, _ in envelope["value"]}, numbers(server)
    assert {code for _, code in envelope["value"]} <= {"outcome_unknown"}
    assert len(written) == len(set(written)) and set(written) | doubted == set(range(2000))
    assert envelope["writes"] == {"applied": 2000 - len(doubted)} | ({"unknown": len(doubted)} if doubted else {})
    assert len(doubted) <= 4 and not doubted & before_last_restart


def test_a_request_that_waits_on_a_stopping_replica_is_given_the_jobs_id(stage, server, redis):
    config = stage.config({"s": server}, store=redis.url)
    stopping, other = stage.serve_http(config), stage.serve_http(config)
    number = (client := client_of(stopping)).start(HELD_READ, background=True)
    eventually(lambda: calls_to(server, "read"))
    stopping.terminate()
    started = client.envelope_of(number)
    assert started["state"] == "running" and stopping.wait(30) == 0
    release(server)
    assert end_of(client_of(other), started)["value"] == "done"
    assert client_of(other).execute(HELD_READ, background=True)["ok"] and numbers(server) == [1, 2, 1, 2]


def test_a_job_whose_record_is_gone_ends_when_it_is_taken_up(start_replica, server, redis):
    killed = start_replica()
    started = client_of(killed).execute(HELD_READ, background=True)
    eventually(lambda: calls_to(server, "read"))
    killed.kill()
    killed.wait()
    with Redis.from_url(redis.url) as client:
        client.delete(f"callsheet:record:{started['run']}")
    error = end_of(client_of(start_replica()), started)["error"]
    assert error["code"] == "interrupted" and "with a read" in error["hint"] and numbers(server) == [1]


def test_a_job_that_had_failed_when_its_gateway_died_does_not_go_on_by_itself(start_replica, server, redis):
    killed = start_replica()
    code = "await tools.s.write({n: 1}); throw new Error('no')"
    failed = end_of(client := client_of(killed), client.execute(code, background=True))
    killed.kill()
    killed.wait()
    with Redis.from_url(redis.url) as store:  # Only its record has its end.
        store.hset(f"callsheet:job:{failed['run']}", mapping={"state": "running", "movable": "redis"})
        store.hdel(f"callsheet:job:{failed['run']}", "envelope", "code")
    ended = end_of(client_of(start_replica()), {"state": "running", "run": failed["run"]})
    assert ended["error"]["code"] == "interrupted" and "runtime_error" in ended["error"]["message"]
    assert ended["writes"] == {"applied": 1} and numbers(server) == [1]


@pytest.mark.parametrize("has_ended", [False, True])
def test_a_cancel_that_crosses_the_first_answer_counts_on_any_replica(start_replica, server, redis, has_ended):
    one, other = client_of(start_replica()), WebClient(start_replica().port)
    other.headers = one.headers
    code = "await tools.s.read({hold: 1}); await tools.s.write({at: Date.now()})"
    started = one.envelope_of(number := one.start(code, background=True))
    eventually(lambda: calls_to(server, "read"))
    with Redis.from_url(redis.url) as store:  # Any sooner, the cancel could rightly stop the job.
        eventually(lambda: store.hget(f"callsheet:record:{started['run']}", "delivered"))
    other.notify("notifications/cancelled", requestId=number)
    if has_ended:
        release(server)
        assert end_of(one, started)["ok"]
    again = other.execute(code, background=True)
    release(server)
    assert end_of(other, again)["error"]["code"] == "resume_failed"
    assert end_of(one, started)["ok"] and len(server.written) == 1
