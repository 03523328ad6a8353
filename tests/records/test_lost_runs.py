"""A request that is sent again because its envelope never came, and whose record it is."""

import asyncio
import json
import threading

import pytest

from callsheet.core.problems import Problem
from callsheet.records import lost_runs
from tests.kit.agent import warning_codes
from tests.kit.clients import WebClient
from tests.kit.faults import LIMITED, arm, calls_to, numbers, release
from tests.kit.stage import eventually

STAMPED = "await tools.s.write({n: 1, at: Date.now()}); await tools.s.read({hold: 1}); await tools.s.write({n: 2})"


def lose(agent, server, code=STAMPED):
    before = calls_to(server, "read")
    delivery = agent.begin(code)
    eventually(lambda: calls_to(server, "read") > before)
    agent.portal.call(delivery.abandon)
    return delivery.run.id


def test_a_timestamp_does_not_get_a_request_past_the_guard(writer, server):
    lost = lose(writer, server)
    stopped = writer.run(STAMPED)
    release(server)
    assert (stopped["error"]["code"], stopped["run"]) == ("resume_failed", lost)
    assert writer.run(resume=stopped["run"])["ok"] and numbers(server) == [1, 2]


def test_a_refusal_that_was_itself_lost_does_not_spend_the_guard(writer, server):
    lose(writer, server)
    release(server)
    refusal = writer.begin(STAMPED)
    assert writer.finish(refusal)["error"]["code"] == "resume_failed"
    writer.portal.call(refusal.abandon)
    assert writer.error(STAMPED)["code"] == "resume_failed" and numbers(server) == [1]
    assert writer.run(STAMPED)["ok"] and numbers(server) == [1, 1, 2]


def test_a_run_that_ends_otherwise_while_it_is_being_stopped_does_not_spend_the_guard(writer, server, monkeypatch):
    lost, is_being_stopped, set_told = lose(writer, server), threading.Event(), lost_runs.LostRuns.set_told
    release(server)

    async def set_told_slowly_once(self, note, value, *along):
        await set_told(self, note, value, *along)
        if not is_being_stopped.is_set():
            is_being_stopped.set()
            await asyncio.Event().wait()

    monkeypatch.setattr(lost_runs.LostRuns, "set_told", set_told_slowly_once)
    repeat = writer.begin(STAMPED)
    assert is_being_stopped.wait(30)
    writer.portal.call(repeat.run.stop, Problem("sandbox_crashed", "The sandbox was ended by SIGKILL."))
    assert writer.finish(repeat)["error"]["code"] == "sandbox_crashed"
    assert (writer.run(STAMPED).get("run"), numbers(server)) == (lost, [1])


def test_a_run_that_has_its_own_writes_learns_those_of_the_lost_one(writer, server):
    lose(writer, server, "await tools.s.write({n: 2}); await tools.s.read({hold: 1})")
    stopped = writer.run("for (const n of [1, 2, 3]) await tools.s.write({n})")
    assert stopped["error"]["code"] == "resume_failed" and stopped["run"] != stopped["error"]["details"]["run"]
    assert writer.run(resume=stopped["run"])["ok"] and numbers(server) == [2, 1, 3]


def test_a_request_identical_to_one_that_is_still_going_is_stopped(writer, server, monkeypatch):
    monkeypatch.setattr(lost_runs, "_RUNNING_COUNTS_AFTER_S", 0)
    first = writer.begin(STAMPED)
    eventually(lambda: calls_to(server, "read"))
    stopped = writer.run(STAMPED)
    assert stopped["run"] == first.run.id and "still going" in stopped["error"]["message"]
    release(server)
    assert writer.finish(first)["ok"] and numbers(server) == [1, 2]


def test_a_repeat_of_a_failed_run_is_sent_with_a_warning_until_it_is_resumed(writer, server):
    arm(server, 1, **LIMITED)
    code = "for (const n of [1, 2]) await tools.s.write({n})"
    failed = writer.run(code)
    assert warning_codes(writer.run(code)) == ["repeated_write"]
    writer.value(resume=failed["run"])
    assert warning_codes(writer.run(code)) == []


def test_a_record_says_nothing_of_another_server_of_the_same_name(stage, open_agent, writer, server):
    lost, other = lose(writer, server), stage.server(http=True)
    elsewhere = open_agent({"s": other})
    release(other)
    assert elsewhere.run(STAMPED)["ok"] and numbers(other) == [1, 2]
    refused = elsewhere.run(resume=lost)
    assert "another server" in refused["error"]["message"] and "run" not in refused
    release(server)
    assert writer.run(resume=lost)["ok"] and numbers(server) == [1, 2]


def test_with_another_key_the_guard_says_so_and_is_spent_only_for_that_key(open_agent, writer, server):
    lose(writer, server)
    release(server)
    rekeyed = open_agent({"s": server.entry | {"headers": {"x-key": "another-key"}}})
    error = rekeyed.error(STAMPED)
    assert "`headers` of s" in error["message"] and "resume:" not in error["hint"]
    assert rekeyed.run(STAMPED)["ok"] and writer.error(STAMPED)["code"] == "resume_failed"


def test_an_approval_does_not_follow_a_run_to_another_key(stage, open_agent, server):
    agent = open_agent({"s": server}, policy={"writes": "ask"})
    waiting = agent.run("await tools.s.write()")
    stage.command("approve", waiting["run"], "--yes", "--config", agent.config)
    rekeyed = open_agent({"s": server.entry | {"headers": {"x-key": "another-key"}}}, policy={"writes": "ask"})
    envelope = rekeyed.run(resume=waiting["run"])
    assert (envelope["error"]["code"], warning_codes(envelope)) == ("approval_required", ["server_changed"])


def test_given_inputs_replace_those_on_record_and_given_code_keeps_them(writer):
    failed = writer.run("await tools.s.write(); oops()", inputs={"a": "\ud800"})
    kept = writer.run("await tools.s.write(); return inputs", resume=failed["run"], inputs={})
    assert kept["value"] == {"a": "\ud800"} and writer.value(resume=kept["run"], inputs={"b": 2}) == {"b": 2}


@pytest.mark.parametrize("how", ["cancel", "late cancel", "hang-up"])
def test_on_replicas_a_quick_resend_repeats_nothing(stage, server, redis, how):
    config = stage.config({"s": server}, store=redis.url)
    one, other = WebClient(stage.serve_http(config).port).handshake(), WebClient(stage.serve_http(config).port)
    other.headers, other.ids = one.headers, one.ids
    other.execute("await tools.s.read()")
    for n in range(3):
        code = f"await tools.s.write({{n: {n}, at: Date.now()}}); await sleep({0 if how == 'late cancel' else 20_000})"
        number = one.start(code)
        eventually(lambda n=n: n in numbers(server))
        if how == "late cancel":
            one.envelope_of(number)
        if how == "hang-up":
            one.hang_up(number)
        else:
            other.notify("notifications/cancelled", requestId=number)
        assert other.execute(code)["error"]["code"] == "resume_failed"
    assert numbers(server) == [0, 1, 2]


def test_the_command_resumes_and_settles_with_no_program(stage, server):
    config = stage.config({"s": server})
    arm(server, drop=1)
    run = json.loads(stage.command("run", "-e", "await tools.s.write(); return 7", "--config", config).out)["run"]
    done = stage.command("run", "--resume", run, "--settle", "1=applied", "--config", config)
    assert json.loads(done.out)["value"] == 7 and len(server.written) == 1
