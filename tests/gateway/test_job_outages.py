"""Jobs, when the store is down at their start, in their middle or at their end."""

import pytest
from redis import Redis

from callsheet.core.problems import CallRefused
from callsheet.jobs import document
from callsheet.runs import backoff
from tests.kit.agent import warning_codes
from tests.kit.faults import calls_to, numbers, release
from tests.kit.jobs import HELD_READ, SOON, end_of, statuses, wait
from tests.kit.stage import eventually
from tests.kit.team import Team


def begin_then_lose_the_store(agent, server, redis, code):
    started = agent.execute(code, background=True)
    eventually(lambda: calls_to(server, "read"))
    redis.kill()
    redis.wait()
    release(server)
    return started


def wait_until_stored_as_ended(redis, run):
    with Redis.from_url(redis.url) as client:
        eventually(lambda: client.hget(f"callsheet:job:{run}", "state") == b"ended")


def test_without_the_store_no_job_starts(open_agent, server, redis):
    agent = open_agent({"s": server}, store=redis.url)
    redis.kill()
    redis.wait()
    with pytest.raises(CallRefused, match="unavailable") as refused:
        agent.execute("await tools.s.write()", background=True)
    assert "Nothing was run" in refused.value.problem.message and not server.written


def test_a_job_rides_out_an_outage_that_loses_everything(open_agent, server, redis):
    agent = open_agent({"s": server}, store=redis.url, limits={"waitMs": 300})
    started = begin_then_lose_the_store(agent, server, redis, HELD_READ)
    assert agent.wait(started["run"])["state"] == "running" and numbers(server) == [1]
    redis.again()
    assert agent.end_of(started)["writes"] == {"applied": 2} and numbers(server) == [1, 2]
    assert [job["state"] for job in agent.wait()["jobs"]] == ["ok"]


def test_a_job_that_an_outage_outlasts_can_be_resumed(open_agent, server, redis, monkeypatch):
    monkeypatch.setattr(backoff, "_FIRST_WAIT_S", 0.01)
    agent = open_agent({"s": server}, store=redis.url, limits=SOON)
    failed = agent.end_of(begin_then_lose_the_store(agent, server, redis, HELD_READ))
    assert failed["error"]["code"] == "unavailable" and statuses(failed) == {1: "applied"}
    redis.again()
    wait_until_stored_as_ended(redis, failed["run"])
    assert agent.end_of(agent.execute(resume=failed["run"]))["ok"] and numbers(server) == [1, 2]


def test_a_job_that_ends_during_an_outage_is_answered_and_stored_later(open_agent, server, redis):
    agent = open_agent({"s": server}, store=redis.url, limits=SOON)
    code = "await tools.s.write({n: 1}); await tools.s.read({hold: 1}); return 'done'"
    envelope = agent.end_of(begin_then_lose_the_store(agent, server, redis, code))
    assert (envelope["value"], warning_codes(envelope)) == ("done", ["not_stored"])
    redis.again()
    wait_until_stored_as_ended(redis, envelope["run"])
    assert open_agent({"s": server}, store=redis.url).wait(envelope["run"])["value"] == "done"


@pytest.mark.parametrize("rest", ["oops()", "await tools.s.write({n: 2}).catch(() => {})"])
def test_an_endpoint_gives_the_end_of_a_job_with_work_left_only_once_it_is_stored(
    stage, server, redis, monkeypatch, rest
):
    monkeypatch.setattr(backoff, "_FIRST_WAIT_S", 0.01)
    monkeypatch.setattr(document, "UNATTENDED_AFTER_S", 3_600)
    with Team(stage, {"s": server}, store=redis.url, limits=SOON) as team:
        ann, first = team.member("ann"), "await tools.s.write({n: 1}); await tools.s.read({hold: 1})"
        code = f"{first}; try {{ {rest} }} finally {{ await tools.s.read({{}}) }}"
        started = begin_then_lose_the_store(ann, server, redis, code)
        eventually(lambda: calls_to(server, "read") == 2)
        assert wait(ann, started["run"], wait_ms=1_500)["state"] == "running"
        redis.again()
        assert end_of(ann, started)["writes"]["applied"] == 1 and numbers(server) == [1]
