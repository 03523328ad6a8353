"""Which failed calls a job sends again, and the pacing of a connector's calls."""

import time

import pytest

from callsheet.runs import backoff
from tests.kit.faults import LIMITED, arm, calls_to, numbers
from tests.kit.jobs import SOON, statuses
from tests.kit.stage import eventually

PLANNED_OUTAGE = {"status": 503, "headers": {"retry-after": "0"}}


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(backoff, "_FIRST_WAIT_S", 0.01)
    monkeypatch.setattr(backoff, "_LEAST_WAIT_S", 0.001)


@pytest.mark.parametrize("refusal", [LIMITED, {"status": 429}, PLANNED_OUTAGE])
def test_a_refused_write_is_sent_again_and_counts_once(writer, server, refusal):
    for after in range(5):
        arm(server, after, **refusal)
    envelope = writer.execute("await tools.s.write({n: 1})", background=True)
    assert (envelope["writes"], envelope["calls"]) == ({"applied": 1}, {"s.write": 1})
    assert numbers(server) == [1] and calls_to(server, "write") == 6


@pytest.mark.parametrize("tool", ["read", "write"])
def test_a_call_is_sent_again_five_times_at_most_and_never_by_a_run(writer, server, tool):
    code = f"await tools.s.{tool}(inputs)"
    assert writer.execute(code, inputs=LIMITED)["error"]["code"] == "rate_limited" and calls_to(server, tool) == 1
    assert writer.execute(code, inputs=LIMITED, background=True)["error"]["code"] == "rate_limited"
    assert calls_to(server, tool) == 1 + 6


@pytest.mark.parametrize("fault", [{"status": 503}, {"status": 502}, {"drop": 1}, {"rpc_error": -32000}])
def test_a_write_in_doubt_is_never_sent_again(writer, server, fault):
    arm(server, **fault, after_effect=True)
    envelope = writer.execute("await tools.s.write({n: 1})", background=True)
    assert statuses(envelope) == {1: "unknown"} and calls_to(server, "write") == 1


def test_a_wait_that_would_pass_the_deadline_is_not_begun(writer, server):
    arm(server, status=429, headers={"retry-after": "7200"})
    error = writer.execute("await tools.s.write({n: 1})", background=True)["error"]
    assert (error["code"], error["retryAfterMs"]) == ("rate_limited", 7_200_000)


@pytest.mark.parametrize("was_connected", [True, False])
def test_a_job_waits_for_a_server_that_is_down(open_agent, server, monkeypatch, was_connected):
    monkeypatch.setattr(backoff, "_FIRST_WAIT_S", 0.5)
    agent = open_agent({"s": server.entry | {"lazy": True}}, limits={"waitMs": 400})
    if was_connected:
        agent.value("return tools.s.read()")
    server.process.kill()
    server.process.wait()
    started = agent.execute("await tools.s.write({n: 1})", background=True)
    assert started["state"] == "running"
    server.listen()
    assert agent.end_of(started)["writes"] == {"applied": 1} and numbers(server) == [1]


def test_a_job_gives_up_on_a_server_that_stays_down(writer, server):
    writer.value("return tools.s.read()")
    server.process.kill()
    server.process.wait()
    envelope = writer.execute("await tools.s.write({n: 1})", background=True)
    assert envelope["error"]["code"] == "unavailable" and "unknown" not in envelope.get("writes", {})


@pytest.mark.parametrize("entry", [{}, {"maxCallsPerSecond": 2}])
def test_only_that_connectors_other_calls_wait_too_and_none_is_in_doubt(open_agent, stage, server, entry):
    other = stage.server(http=True)
    agent = open_agent({"s": server.entry | entry, "other": other}, limits=SOON)
    arm(server, status=429, headers={"retry-after": "600"})
    code = f"""tools.s.write({{n: 1}}); {"" if entry else "await sleep(500);"} tools.s.write({{n: 2}});
        await sleep(900); await tools.other.write()"""
    started = agent.execute(code, background=True)
    eventually(lambda: other.written)
    stopped = agent.end_of(agent.wait(started["run"], cancel=True))
    assert calls_to(server, "write") == 1 and stopped["writes"] == {"applied": 1}


def test_pacing_holds_across_a_job_and_a_run(open_agent, server):
    agent = open_agent({"s": server.entry | {"maxCallsPerSecond": 20}})
    code = "await Promise.all([1, 2, 3, 4, 5, 6].map((n) => tools.s.read({n})))"
    agent.value("return tools.s.read()")
    began = time.monotonic()
    run = agent.begin(code)
    assert agent.execute(code, background=True)["ok"] and agent.finish(run)["ok"]
    assert time.monotonic() - began >= 11 / 20
