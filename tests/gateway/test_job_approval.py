"""A job that waits for a person."""

import asyncio

import pytest

from callsheet.records import approvals
from callsheet.runs import run as runs
from tests.kit.faults import calls_to, numbers
from tests.kit.jobs import statuses
from tests.kit.person import approve

GATED = """console.log('before'); await tools.s.write({n: 1, id: crypto.randomUUID()});
    await tools.gated.write({n: 2}); console.log('after'); return 'done'"""


@pytest.fixture
def open_gated(open_agent, server):
    return lambda **more: open_agent({"s": server, "gated": server}, policy={"ask": ["gated.write"]}, **more)


def test_a_job_waits_and_goes_on_by_itself(open_gated, stage, server):
    agent = open_gated()
    waiting = agent.execute(GATED, background=True)
    run = waiting["run"]
    assert (waiting["state"], waiting["writes"], waiting["logs"][0]) == ("waiting", {"applied": 1}, "before")
    assert f"callsheet approve {run}" in waiting["hint"] and "ok" not in waiting
    assert agent.wait(run)["state"] == "waiting"
    assert stage.command("approve", "--yes", run, "--config", agent.config).returncode == 0
    envelope = agent.wait(run)
    assert (envelope["run"], envelope["writes"], envelope["value"]) == (run, {"applied": 2}, "done")
    assert waiting["logs"] + envelope["logs"] == ["before", "after"] and numbers(server) == [1, 2]


def test_waiting_jobs_hold_no_workers(open_gated):
    agent = open_gated()
    assert {agent.execute(f"await tools.gated.write({{n: {n}}})", background=True)["state"] for n in range(6)} == {
        "waiting"
    }
    assert agent.gateway.pool_stats().workers < 6


def test_a_denial_reaches_the_program(open_gated, stage, server):
    agent = open_gated()
    run = agent.execute(GATED, background=True)["run"]
    stage.command("deny", run, "--config", agent.config)
    envelope = agent.wait(run)
    assert envelope["error"]["code"] == "denied" and statuses(envelope) == {1: "applied"} and numbers(server) == [1]


@pytest.mark.parametrize("by", ["its agent", "the command"])
def test_a_job_that_is_cancelled_while_it_waits_can_no_longer_be_approved(open_gated, stage, server, by):
    agent = open_gated()
    waiting = agent.execute(GATED, background=True)
    run = waiting["run"]
    if by == "the command":
        assert "Stopped" in stage.command("cancel", run, "--config", agent.config).out
    envelope = agent.end_of(agent.wait(run, cancel=by == "its agent"))
    assert envelope["error"]["code"] == "cancelled" and statuses(envelope) == {1: "applied"}
    assert stage.command("approve", "--yes", run, "--config", agent.config).returncode == 1
    assert agent.execute(resume=run)["state"] == "waiting" and numbers(server) == [1]


def test_corrected_code_takes_the_place_of_a_waiting_job(open_gated, server):
    agent = open_gated(limits={"maxJobs": 1})
    waiting = agent.execute(GATED, background=True)
    corrected = agent.execute(GATED.replace("tools.gated", "tools.s"), resume=waiting["run"])
    assert corrected["ok"] and numbers(server) == [1, 2]
    assert agent.end_of(waiting)["run"] == corrected["run"]


def test_a_request_that_lapses_ends_the_job_with_its_receipts(open_gated):
    agent = open_gated()
    waiting = agent.execute(GATED, background=True)
    agent.portal.call(approvals.withdraw, agent.gateway.for_operator().store, waiting["run"])
    envelope = agent.end_of(waiting)
    assert envelope["error"]["code"] == "approval_required" and statuses(envelope) == {1: "applied"}


def test_a_waiting_job_whose_gateway_ended_is_approved_and_resumed_on_another(open_gated, stage, server):
    first = open_gated()
    run = first.execute(GATED, background=True)["run"]
    first.close()
    second = open_gated()
    assert second.wait(run)["error"]["code"] == "interrupted"
    assert stage.command("approve", "--yes", run, "--config", second.config).returncode == 0
    assert second.execute(resume=run)["value"] == "done" and calls_to(server, "write") == 2


def test_a_job_has_one_budget_and_one_log_for_life(open_gated, stage, server):
    agent = open_gated(limits={"job": {"maxWrites": 2}})
    run = agent.execute(GATED.replace("return 'done'", "await tools.s.write({n: 3})"), background=True)["run"]
    stage.command("approve", "--yes", run, "--config", agent.config)
    assert agent.wait(run)["error"]["code"] == "budget_exceeded" and numbers(server) == [1, 2]
    assert stage.logged(run, agent.config)["writes"] == {"applied": 2}


def test_a_job_that_is_cancelled_just_as_it_goes_on_can_be_resumed(open_gated, server, monkeypatch):
    agent, go_on = open_gated(), runs.claim_record

    async def cancelled_meanwhile(context, earlier):
        successor = await go_on(context, earlier)
        await agent.gateway.cancel_job(context.journal.run, agent.gateway.local_caller)
        await asyncio.sleep(0)
        return successor

    waiting = agent.execute(GATED, background=True)
    with monkeypatch.context() as patch:
        patch.setattr(runs, "claim_record", cancelled_meanwhile)
        approve(agent, waiting["run"])
        stopped = agent.end_of(waiting)
    assert stopped["error"]["code"] == "cancelled" and statuses(stopped) == {1: "applied"}
    assert agent.end_of(agent.execute(resume=stopped["run"]))["value"] == "done" and numbers(server) == [1, 2]
