"""Results that only look failed, and programs that make an unknown write again by hand."""

import json

import pytest

from tests.kit.faults import answer_with, arm, calls_to, numbers, release
from tests.kit.stage import eventually

TWO = "const first = await tools.s.write({n: 1}); await tools.s.write({n: 2}); return first"
AGAIN = "for (let i = 0; i < 3; i++) try { await tools.s.write({n: 1}); break } catch { BETWEEN }"


def codes(envelope):
    return [warning["code"] for warning in envelope.get("warnings", ())]


@pytest.mark.parametrize(
    "result",
    [
        {"ok": False},
        {"took": 3, "success": False},
        {"request_id": "r1", "error": {"code": 7}},
        {"data": None, "errors": [{"message": "no"}]},
        {"id": None, "error": "no"},
        {"result": {"note": 1, "ok": False}},
    ],
)
def test_a_result_that_looks_failed_throws_and_gives_its_value_once_settled(writer, server, result):
    answer_with(server, result)
    failed = writer.run(TWO)
    assert (failed["error"]["code"], failed["error"]["details"]["data"]) == ("tool_error", result)
    assert failed["receipts"][0]["looksFailed"] and codes(failed) == ["write_looks_failed"]
    assert writer.value(resume=failed["run"], settle={"1": "applied"}) == result and calls_to(server, "write") == 2


@pytest.mark.parametrize(
    "result",
    [{"error": "its own", "id": 7}, {"errors": 0, "error": ""}, {"job": {"error": "x"}}, [{"ok": False}], {"ok": 0}],
)
def test_other_results_are_applied(writer, server, result):
    answer_with(server, result)
    assert writer.run(TWO)["writes"] == {"applied": 2}


def test_raw_does_not_throw_and_such_a_write_stops_no_later_run(writer, server):
    answer_with(server, {"ok": False})
    code = "await tools.s.write.raw({n: 1})"
    assert (doubtful := writer.run(code))["ok"] and doubtful["writes"] == {"unknown": 1}
    assert writer.run(code)["writes"] == {"applied": 1}


@pytest.mark.parametrize("fails_when", [False, "^never$"])
def test_fails_when_turns_the_guess_off(open_agent, server, fails_when):
    answer_with(server, {"ok": False})
    assert open_agent({"s": server.entry | {"failsWhen": fails_when}}).run(TWO)["writes"] == {"applied": 2}


@pytest.mark.parametrize(("between", "sent"), [("", 1), ("await sleep(1)", 1), ("await tools.s.read()", 2)])
def test_an_unknown_write_is_made_again_only_after_a_read(writer, server, between, sent):
    arm(server, status=502, after_effect=True)
    envelope = writer.run(AGAIN.replace("BETWEEN", between))
    assert numbers(server) == [1] * sent and envelope["writes"]["unknown"] == 1


def test_a_read_that_began_before_the_doubt_is_no_check(writer, server):
    code = """const args = {n: 1, status: 502, after_effect: true}, early = tools.s.read({wait_ms: 50});
        await tools.s.write(args).catch(() => {}); await early; await tools.s.write(args)"""
    assert writer.error(code)["code"] == "outcome_unknown" and numbers(server) == [1]


@pytest.mark.parametrize(("word", "sent"), [(None, 1), ("applied", 1), ("failed", 2)])
def test_the_doubt_outlasts_a_resume_until_it_is_settled_as_failed(writer, server, word, sent):
    arm(server, status=502)
    first = writer.run(AGAIN.replace("BETWEEN", ""))
    assert writer.run(resume=first["run"], settle={"1": word} if word else None)["ok"]
    assert calls_to(server, "write") == sent


def test_the_command_fails_if_a_write_is_left_unknown(stage, server):
    code = "await tools.s.write({status: 502}).catch(() => {})"
    done = stage.command("run", "-e", code, "--config", stage.config({"s": server}))
    assert done.returncode == 1 and json.loads(done.out)["ok"]


def test_applied_receipts_do_not_crowd_a_failure(writer):
    failed = writer.run("for (let n = 0; n < 20; n++) await tools.s.write({n, on: 'x'.repeat(100)}); oops()")
    assert len(json.dumps(failed["receipts"])) < 1_100 and failed["receipts"][-1]["args"]["n"] == 19


@pytest.mark.parametrize(
    ("http", "entry", "at_once"),
    [(False, {}, 1), (False, {"maxConcurrentWrites": 2}, 2), (True, {}, 3), (True, {"maxConcurrentWrites": 1}, 1)],
)
def test_only_so_many_writes_go_at_once(stage, open_agent, http, entry, at_once):
    server = stage.server(http=http)
    agent = open_agent({"s": server.entry | entry})
    run = agent.begin("await Promise.all([1, 2, 3].map((n) => tools.s.write({n, hold: true})))")
    eventually(lambda: len(server.written) >= at_once)
    agent.value("await tools.s.read()")
    assert len(server.written) == at_once
    while not run.run.over.done():
        agent.value("await tools.s.release(); await sleep(10)")
    assert at_once > 1 or numbers(server) == [1, 2, 3]


def test_a_job_makes_a_read_again_after_any_retryable_failure(writer, server):
    arm(server, status=502)
    assert writer.end_of(writer.execute("await tools.s.read()", background=True))["ok"]


def test_a_plan_that_cannot_be_stored_is_refused_before_its_end(open_agent, server):
    code = "for (let n = 0; ; n++) { console.log(n); await tools.s.write({n, text: 'x'.repeat(1e6)}) }"
    refused = open_agent({"s": server}, limits={"maxStoreMb": 8}).run(code, read_only=True, plan=True)
    assert "limits.maxStoreMb" in refused["error"]["message"] and len(refused["logs"]) <= 5


def test_a_result_that_looks_failed_and_came_too_late_to_be_seen_stops_a_repeat(writer, server):
    writer.value("await tools.s.read()")
    arm(server, hold=1, result={"content": [{"type": "text", "text": "Error: or so it says"}]})
    run = writer.begin(TWO, timeout_ms=1500)
    assert "looksFailed" not in writer.finish(run)["receipts"][0]
    release(server)
    eventually(run.run.over.done)
    assert writer.error(TWO)["details"]["reason"] == "repeat" and calls_to(server, "write") == 1
