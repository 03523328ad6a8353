"""What is known of a write: late answers, settling, receipts, and results that read like errors."""

import pytest

from tests.kit.agent import warning_codes
from tests.kit.faults import arm, numbers, release
from tests.kit.stage import eventually

THREE = "for (const n of [1, 2, 3]) await tools.s.write({n}); return 'done'"


def test_a_resume_waits_for_the_answer_that_the_deadline_did_not(writer, server):
    writer.value("await tools.s.read()")
    code = "return (await tools.s.write({n: 1, hold: 1})).n"
    late = writer.run(code, timeout_ms=1500)
    assert late["writes"] == {"unknown": 1} and "waits for its answer" in late["error"]["hint"]
    impatient = writer.run(resume=late["run"], timeout_ms=200)
    assert (impatient["error"]["code"], impatient["run"]) == ("deadline_exceeded", late["run"])
    resumed = writer.begin(resume=late["run"], settle={"1": "failed"})
    release(server)
    envelope = writer.finish(resumed)
    assert (envelope["value"], warning_codes(envelope), numbers(server)) == (1, ["settle_ignored"], [1])


@pytest.mark.parametrize("words", [{"1": "applied", "2": "failed"}, {"1": "applied"}])
def test_a_late_answer_outdates_the_word_on_an_identical_write(writer, server, words):
    writer.value("await tools.s.read()")
    arm(server, status=502)
    arm(server, 2, hold=1)
    code = """const [first] = await Promise.allSettled([tools.s.write({n: 1})]);
        await tools.s.read(); await tools.s.write({n: 1}); if (first.reason) throw first.reason"""
    late = writer.run(code, timeout_ms=1500)
    assert late["writes"] == {"unknown": 2} and numbers(server) == [1]
    release(server)
    doubted = writer.run(resume=late["run"], settle=words)
    assert doubted["writes"] == {"replayed": 1, "unknown": 1} and "settle_ignored" in warning_codes(doubted)
    assert writer.run(resume=doubted["run"], settle={"1": "failed"})["ok"] and numbers(server) == [1, 1]


def test_a_cancel_is_passed_on_only_after_listening_for_the_write(writer, server):
    run = writer.begin("await tools.s.write({hold: 1})")
    eventually(lambda: server.written)
    writer.portal.call(run.run.cancel)
    release(server)
    assert writer.finish(run)["writes"] == {"applied": 1} and server.events("cancelled") == []


def test_a_cancel_gives_up_on_a_write_that_stays_silent(writer, server):
    run = writer.begin("await tools.s.write({hold: 1})")
    eventually(lambda: server.written)
    writer.portal.call(run.run.cancel)
    assert writer.finish(run)["writes"] == {"unknown": 1} and eventually(lambda: server.events("cancelled"))


@pytest.mark.parametrize(("fault", "status"), [({"drop": 1}, "applied"), ({"status": 502}, "failed")])
def test_settling_finishes_the_work_and_is_logged(stage, writer, server, fault, status):
    arm(server, 1, **fault)
    stopped = writer.run(THREE)
    assert [(each["id"], each["status"]) for each in stopped["receipts"]] == [(2, "unknown"), (1, "applied")]
    again = writer.run(resume=stopped["run"])
    assert again["receipts"][0]["id"] == 2 and "sent no write" in again["error"]["hint"]
    assert "ids 2" in writer.error(resume=again["run"], settle={"9": status})["hint"]
    done = writer.run(resume=again["run"], settle={"2": status})
    assert (done["value"], numbers(server)) == ("done", [1, 2, 3])
    (settled,) = stage.logged(done["run"], writer.config)["settled"]
    assert (settled["id"], settled["status"], settled["by"]) == (2, status, "local")


def test_a_write_that_the_program_dealt_with_is_never_sent_again(writer, server):
    arm(server, status=502)
    code = "const seen = await tools.s.write({n: 1}).catch((e) => e.code); await tools.s.write({n: 2, seen});"
    failed = writer.run(code + "oops()")
    assert writer.value(code + "return seen", resume=failed["run"], settle={"1": "failed"}) == "outcome_unknown"
    assert numbers(server) == [2]


def test_a_settled_write_goes_on_beside_a_branch_that_never_saw_it(writer, server):
    arm(server, status=502)
    code = """const results = await Promise.allSettled([
        tools.s.write({n: 1}).then(() => tools.s.write({n: 2})), sleep(300).then(() => tools.s.write({n: 3}))]);
        if (results[0].reason) throw results[0].reason"""
    assert writer.run(resume=writer.run(code)["run"], settle={"1": "failed"})["ok"] and numbers(server) == [3, 1, 2]


def test_settling_approves_nothing(stage, open_agent, server):
    agent = open_agent({"s": server}, policy={"writes": "ask"})
    waiting = agent.run("await tools.s.write({n: 1})")
    stage.command("approve", waiting["run"], "--yes", "--config", agent.config)
    arm(server, status=502)
    doubt = agent.run(resume=waiting["run"])
    assert agent.error(resume=doubt["run"], settle={"1": "failed"})["code"] == "approval_required"
    assert server.written == []


def test_receipts_show_the_failed_and_then_the_latest_that_have_room(writer):
    code = """await tools.s.write({error: 'no'}).catch(() => {});
        for (let n = 0; n < 30; n++) await tools.s.write({n, text: 'x'.repeat(n === 28 ? 4000 : 200)}); oops()"""
    envelope = writer.run(code)
    first, *applied = envelope["receipts"]
    shown = [each["args"]["n"] for each in applied]
    assert first["status"] == "failed" and shown[-3:] == [26, 27, 29] and 0 not in shown and envelope["truncated"]


def test_a_result_that_reads_like_an_error_is_pointed_out(writer):
    result = {"content": [{"type": "text", "text": "Database error: no such table"}]}
    (warning,) = writer.run("await tools.s.write(inputs)", inputs={"result": result})["warnings"]
    assert warning["code"] == "write_looks_failed" and "no such table" in warning["message"]


@pytest.mark.parametrize("arguments", [{"settle": {"1": "applied"}}, {"resume": "r_1", "settle": {"1": "maybe"}}])
def test_a_wrong_settle_says_how_to_write_it(stage, arguments):
    assert "`settle` must be" in stage.serve(stage.config({})).execute("return 1", **arguments)["error"]["message"]
