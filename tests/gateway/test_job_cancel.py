"""Every way to stop a job, and the cancels that leave it going."""

import pytest

from tests.kit.faults import calls_to, numbers, release
from tests.kit.jobs import HELD_READ, SOON, end_of, statuses, wait
from tests.kit.stage import eventually


@pytest.mark.parametrize("by", ["its agent", "another gateway", "the command"])
def test_a_cancelled_job_has_its_receipts_and_can_go_on(open_agent, stage, server, by):
    agent = open_agent({"s": server}, limits=SOON)
    started = agent.execute(HELD_READ, background=True)
    eventually(lambda: calls_to(server, "read"))
    if by == "the command":
        assert "1 applied" in stage.command("cancel", started["run"], "--config", agent.config).out
    else:
        (agent if by == "its agent" else open_agent({"s": server}, limits=SOON)).wait(started["run"], cancel=True)
    stopped = agent.end_of(started)
    assert stopped["error"]["code"] == "cancelled" and statuses(stopped) == {1: "applied"}
    release(server)
    assert agent.end_of(agent.execute(resume=stopped["run"]))["value"] == "done" and numbers(server) == [1, 2]
    assert agent.wait(started["run"], cancel=True)["error"]["code"] == "cancelled"


def test_the_command_stops_a_plain_run_and_says_when_there_is_nothing_to_stop(writer, stage, server):
    delivery = writer.begin(HELD_READ)
    eventually(lambda: calls_to(server, "read"))
    assert stage.command("cancel", delivery.run.id, "--config", writer.config).returncode == 0
    assert writer.finish(delivery)["error"]["code"] == "cancelled" and numbers(server) == [1]
    for run, said in ((delivery.run.id, "already ended"), ("r_000000000000", "no run")):
        refused = stage.command("cancel", run, "--config", writer.config)
        assert refused.returncode == 1 and said in refused.err


def test_cancelling_the_request_before_its_answer_cancels_the_job(stage, server):
    client = stage.serve(stage.config({"s": server}))
    number = client.start(HELD_READ, background=True)
    eventually(lambda: calls_to(server, "read"))
    client.notify("notifications/cancelled", requestId=number)
    (job,) = wait(client)["jobs"]
    assert end_of(client, job)["error"]["code"] == "cancelled"
    repeat = client.execute(HELD_READ, background=True)
    assert (repeat["error"]["code"], repeat["run"], numbers(server)) == ("resume_failed", job["run"], [1])


def test_a_cancel_that_crosses_the_answer_leaves_the_job_going_and_guards_against_a_repeat(stage, server):
    client = stage.serve(stage.config({"s": server}, limits=SOON))
    started = client.envelope_of(number := client.start(HELD_READ, background=True))
    eventually(lambda: calls_to(server, "read"))
    client.notify("notifications/cancelled", requestId=number)
    repeat = end_of(client, client.execute(HELD_READ, background=True))
    assert (repeat["error"]["code"], repeat["run"]) == ("resume_failed", started["run"])
    release(server)
    assert end_of(client, client.execute("", resume=repeat["run"]))["value"] == "done" and numbers(server) == [1, 2]


def test_cancelling_a_wait_leaves_the_job_going(stage, open_agent, server):
    agent = open_agent({"s": server}, limits=SOON)
    started = agent.execute(HELD_READ, background=True)
    client = stage.serve(stage.config({"s": server}))
    number = client.ask("tools/call", {"name": "wait_for_run", "arguments": {"run": started["run"]}})
    assert wait(client, started["run"], wait_ms=50)["state"] == "running"
    client.notify("notifications/cancelled", requestId=number)
    assert wait(client, started["run"], wait_ms=50)["state"] == "running"
    release(server)
    assert end_of(client, started)["value"] == "done"
