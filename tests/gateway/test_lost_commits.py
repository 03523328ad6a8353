"""A Redis that comes back from an earlier snapshot, and a cancel that comes through another gateway."""

import sys

import pytest
from redis import Redis

from tests.kit.agent import warning_codes
from tests.kit.clients import WebClient
from tests.kit.faults import calls_to, numbers, release
from tests.kit.jobs import HELD_READ, SOON, end_of
from tests.kit.snapshots import Snapshots, after_the_outage
from tests.kit.stage import eventually

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="They need POSIX signals.")


@pytest.mark.parametrize("gateway_survives", [True, False])
def test_a_job_that_had_finished_is_in_doubt_and_does_not_run_again(stage, server, gateway_survives):
    redis = Snapshots(stage)
    endpoint = stage.serve_http(config := stage.config({"s": server}, store=redis.url, limits=SOON))
    client = WebClient(endpoint.port).handshake()
    started = client.execute(HELD_READ, background=True)
    redis.save_once_it_has_a_write(run := started["run"])
    release(server)
    assert end_of(client, started)["ok"]
    with Redis.from_url(redis.url) as store:  # That is the job's last commit.
        eventually(lambda: not any(store.hexists(key, run) for key in store.keys("callsheet:unfinished:*")))
    if not gateway_survives:
        endpoint.kill()
    redis.restart()
    if not gateway_survives:
        client = WebClient(stage.serve_http(config).port).handshake()

    ended = after_the_outage(client, run)
    assert (ended["error"]["code"], warning_codes(ended)) == ("interrupted", ["outcome_unknown"])
    assert client.execute(HELD_READ)["error"]["details"]["reason"] == "repeat"
    stop = end_of(client, client.execute(None, resume=run))["error"]["details"]
    assert stop["reason"] == "record_incomplete" and numbers(server) == [1, 2]
    assert end_of(client, client.execute(None, resume=run, override=stop["override"]))["ok"]
    assert numbers(server) == [1, 2, 2]


def test_a_job_is_taken_up_after_a_restart_of_a_store_that_syncs_every_commit(stage, server):
    redis = Snapshots(stage, "--appendonly", "yes", "--appendfsync", "always")
    endpoint = stage.serve_http(config := stage.config({"s": server}, store=redis.url, limits=SOON))
    run = WebClient(endpoint.port).handshake().execute(HELD_READ, background=True)["run"]
    redis.save_once_it_has_a_write(run)
    endpoint.terminate()
    endpoint.wait()
    redis.restart()
    release(server)
    assert after_the_outage(WebClient(stage.serve_http(config).port).handshake(), run)["ok"]
    assert numbers(server) == [1, 2]


@pytest.mark.parametrize("on_redis", [True, False])
def test_no_write_follows_a_cancel_that_another_gateway_has_acknowledged(open_agent, server, redis, on_redis):
    holder = open_agent({"s": server}, limits=SOON, **({"store": redis.url} if on_redis else {}))
    other = open_agent(config=holder.config)
    started = holder.execute(HELD_READ, background=True)
    eventually(lambda: calls_to(server, "read"))
    other.portal.call(other.gateway.cancel_job, started["run"], other.gateway.local_caller)
    release(server)
    ended = other.end_of(started)
    assert (ended["error"]["code"], ended["writes"], numbers(server)) == ("cancelled", {"applied": 1}, [1])
    assert other.end_of(other.execute(resume=started["run"]))["ok"] and numbers(server) == [1, 2]
