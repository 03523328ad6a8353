"""A request that is sent again because it failed or its envelope never came, and whose record it is."""

import json

import pytest

from callsheet.rules import repeats
from callsheet.runs import run as runs
from callsheet.runs.repeat_guard import RepeatGuard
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


def stop_of(envelope):
    details = envelope["error"]["details"]
    return details["reason"], details["override"]


def test_only_the_token_gets_past_a_stop_and_it_closes_the_chain(stage, writer, server):
    lost = lose(writer, server)
    release(server)
    for arguments in ({}, {}, {"override": "repeat"}, {"override": "r_0123456789ab"}):
        assert stop_of(writer.run(STAMPED, **arguments)) == ("repeat", lost)
    again = writer.run(STAMPED, override=[lost])
    assert again["ok"] and numbers(server) == [1, 1, 2]
    assert writer.error(resume=lost)["details"]["reason"] == "closed" and writer.run(STAMPED)["ok"]
    shown = stage.command("runs", again["run"], "--json", "--config", writer.config).out
    assert json.loads(shown)["overrides"] == [lost]


def test_a_failed_request_is_stopped_until_its_chain_has_finished(writer, server):
    arm(server, 1, **LIMITED)
    code = "for (const n of [1, 2]) await tools.s.write({n})"
    failed = writer.run(code)
    stopped = writer.run(code)
    assert (stopped["run"], stopped["error"]["details"]["runs"]) == (failed["run"], [failed["run"]])
    assert writer.run(resume=stopped["run"])["ok"] and writer.run(code)["ok"] and numbers(server) == [1, 2, 1, 2]


def test_code_that_was_corrected_is_guarded_in_both_its_forms(writer, server):
    first, second = "await tools.s.write({at: Date.now()}); one()", "await tools.s.write({at: Date.now()}); other()"
    latest = writer.run(second, resume=writer.run(first)["run"])["run"]
    assert [writer.run(code)["run"] for code in (first, second)] == [latest] * 2 and len(server.written) == 1


def test_a_run_that_ended_well_is_unfinished_until_its_doubts_are_settled(writer, server):
    arm(server, drop=1)
    code = "await tools.s.write({at: Date.now()}).catch(() => {})"
    run = writer.run(code)["run"]
    assert stop_of(writer.run(code)) == ("repeat", run)
    assert writer.run(resume=run, settle={"1": "applied"})["ok"] and writer.run(code)["ok"]


def test_the_token_of_one_identical_write_lifts_the_guard_from_that_write_alone(writer, server):
    failed = writer.run("for (const n of [2, 3]) await tools.s.write({n}); oops()")
    stopped = writer.run("for (const n of [1, 2, 3]) await tools.s.write({n})")
    assert stopped["run"] != failed["run"]
    stopped = writer.run(resume=stopped["run"])
    assert stop_of(stopped)[0] == "repeat"
    stopped = writer.run(resume=stopped["run"], override=stop_of(stopped)[1])
    assert stop_of(stopped)[0] == "repeat" and numbers(server) == [2, 3, 1, 2]
    assert writer.run(resume=stopped["run"], override=stop_of(stopped)[1])["ok"]
    assert writer.run("await tools.s.write({n: 2})")["ok"] and writer.run(resume=failed["run"])["writes"]


def test_one_stop_names_every_chain_and_its_token_covers_them_all(writer, server):
    code = "await tools.s.write({n: 1}); await tools.s.read({hold: 1}); oops()"
    both = [writer.begin(code), writer.begin(code)]
    eventually(lambda: calls_to(server, "read") == 2)
    release(server)
    ids = sorted(writer.finish(each)["run"] for each in both)
    stopped = writer.run(code)
    assert stopped["error"]["details"]["runs"] == ids
    assert writer.error(code, override=ids[0])["code"] == "resume_failed"
    assert writer.error(code, override=stop_of(stopped)[1])["code"] == "runtime_error"


def test_writes_that_policy_lets_repeat_do_not_count(open_agent, server):
    agent = open_agent({"s": server}, policy={"repeat": ["s.write"]})
    assert [agent.error("await tools.s.write(); oops()")["code"] for _ in range(2)] == ["runtime_error"] * 2


def test_a_request_identical_to_one_that_is_still_going_is_stopped(writer, server, monkeypatch):
    monkeypatch.setattr(repeats, "RUNNING_COUNTS_AFTER_S", 0)
    first = writer.begin(STAMPED)
    eventually(lambda: calls_to(server, "read"))
    stopped = writer.run(STAMPED)
    assert stopped["run"] == first.run.id and "still going" in stopped["error"]["message"]
    release(server)
    assert writer.finish(first)["ok"] and numbers(server) == [1, 2]


def test_a_slow_run_stops_its_repeat_although_it_writes_and_ends_in_the_meantime(writer, server, monkeypatch):
    looks, look = [], RepeatGuard.look_at_first
    for module in (repeats, runs):
        monkeypatch.setattr(module, "RUNNING_COUNTS_AFTER_S", 0)

    async def look_and_tell(guard):
        looks.append(await look(guard))

    monkeypatch.setattr(RepeatGuard, "look_at_first", look_and_tell)
    code = (
        "await tools.s.read({hold: 1}); if ((await tools.s.count()).count > 1) await sleep(500); await tools.s.write()"
    )
    first = writer.begin(code)
    eventually(lambda: first.run.journal.has_been_stored)
    second = writer.begin(code)
    eventually(lambda: len(looks) == 2)
    release(server)
    assert writer.finish(first)["ok"] and stop_of(writer.finish(second)) == ("repeat", first.run.id)
    assert len(server.written) == 1


def test_a_record_says_nothing_of_another_server_of_the_same_name(stage, open_agent, writer, server):
    lost, other = lose(writer, server), stage.server(http=True)
    elsewhere = open_agent({"s": other})
    release(other)
    assert elsewhere.run(STAMPED)["ok"] and numbers(other) == [1, 2]
    refused = elsewhere.run(resume=lost)
    assert "another server" in refused["error"]["message"] and "run" not in refused
    release(server)
    assert writer.run(resume=lost)["ok"] and numbers(server) == [1, 2]


def test_with_another_key_the_stop_says_so(open_agent, writer, server):
    lose(writer, server)
    release(server)
    error = open_agent({"s": server.entry | {"headers": {"x-key": "another-key"}}}).error(STAMPED)
    assert "`headers` or `query` of s" in error["message"] and error["hint"].startswith("Check with a read")


def test_a_run_follows_another_key_only_by_its_token_and_without_its_approvals(stage, open_agent, server):
    def agent_with(key):
        return open_agent({"s": server.entry | {"headers": {"x-key": key}}}, policy={"writes": "ask"})

    agent, rekeyed = agent_with("staging-key"), agent_with("production-key")
    run = agent.run("await tools.s.write()")["run"]
    stage.command("approve", run, "--yes", "--config", agent.config)
    reason, token = stop_of(rekeyed.run(resume=run))
    assert reason == stop_of(agent_with("third-key").run(resume=run, override=token))[0] == "server_changed"
    assert rekeyed.error(resume=run, override=token)["code"] == "approval_required" and server.written == []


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
