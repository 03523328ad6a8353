"""Which reads and failures go out again on resume, and what keeps the clock and random numbers in step."""

import time

import pytest

from callsheet.runs import rechecks
from callsheet_connectors import clock
from tests.kit.agent import warning_codes
from tests.kit.faults import LIMITED, answer_with, arm, calls_to, numbers

EDIT = "const {text} = await tools.s.read({path: 'a'}); FIRST; STOP; await tools.s.write({path: 'a', text})"
COPY = """const {text} = await tools.s.read({path: 'a'}); await tools.s.write({copy: text}); STOP;
await tools.s.write({path: 'a', other: text})"""


def test_a_read_after_the_last_write_goes_out_again_for_free(open_agent, server):
    agent = open_agent({"s": server}, limits={"maxHostCalls": 3})
    code = "await tools.s.write(); const {count} = await tools.s.count(); await tools.s.count();"
    failed = agent.run(code + "oops()")
    assert (
        agent.value(code + "for (const n of [1, 2, 3]) await tools.s.read({n}); return count", resume=failed["run"])
        == 3
    )


def test_after_a_deadline_such_a_read_is_replayed(writer):
    writer.value("await tools.s.read()")
    code = "await tools.s.write(); const {count} = await tools.s.count();"
    late = writer.run(code + "await sleep(1e5)", timeout_ms=1500)
    assert writer.value(code + "return count", resume=late["run"]) == 1


def test_a_read_from_before_a_write_does_not_answer_one_after_it(writer):
    failed = writer.run("await tools.s.count(); await tools.s.write(); oops()")
    assert writer.value("await tools.s.write(); return tools.s.count()", resume=failed["run"]) == {"count": 2}


def test_the_program_starts_over_with_what_changed_and_logs_once(writer, server):
    code = "console.log('once');" + EDIT.replace("FIRST", "await tools.s.write({n: 1})")
    answer_with(server, {"text": "old"})
    failed = writer.run(code.replace("STOP", "oops()"))
    answer_with(server, {"text": "edited"})
    envelope = writer.run(code.replace("STOP", ""), resume=failed["run"])
    assert (envelope["writes"], envelope["logs"]) == ({"applied": 1, "replayed": 1}, ["once"])
    assert server.written == [{"n": 1}, {"path": "a", "text": "edited"}]


def test_starting_over_repeats_no_write_of_the_same_run(writer, server):
    code = EDIT.replace("FIRST", "await tools.s.write({n: 1})")
    failed = writer.run(code.replace("STOP", "oops()"))
    answer_with(server, {"text": "edited"}, after=1)
    envelope = writer.run(code.replace("STOP", "await tools.s.write({n: 2})"), resume=failed["run"])
    assert envelope["writes"] == {"applied": 2, "replayed": 1} and numbers(server) == [1, 2, None]
    assert server.written[-1]["text"] == "edited"


def test_a_change_that_a_recorded_write_depends_on_stops_the_run_until_it_is_overridden(writer, server):
    code = COPY
    answer_with(server, {"text": "old"})
    failed = writer.run(code.replace("STOP", "oops()"))
    answer_with(server, {"text": "edited"})
    stopped = writer.run(code.replace("STOP", ""), resume=failed["run"])
    error = stopped["error"]
    assert (error["code"], error["tool"], len(server.written)) == ("resume_failed", "s.read", 1)
    assert '"path":"a"' in error["message"] and "may overwrite" in error["hint"]
    answer_with(server, {"text": "edited"})
    again = writer.run(resume=stopped["run"])
    assert again["error"]["details"]["reason"] == "stale" and len(server.written) == 1
    insisted = writer.run(resume=again["run"], override=again["error"]["details"]["override"])
    assert warning_codes(insisted) == ["stale_reads"] and server.written[-1] == {"path": "a", "other": "old"}


@pytest.mark.parametrize(("minutes", "is_stopped"), [(50, False), (70, True)])
def test_a_new_write_after_a_read_that_is_over_an_hour_old_is_stopped(writer, server, monkeypatch, minutes, is_stopped):
    code = "await tools.s.read(); await tools.s.write({n: 1}); STOP; await tools.s.write({n: 2})"
    failed = writer.run(code.replace("STOP", "oops()"))
    later = clock.now() + minutes * 60
    monkeypatch.setattr(clock, "now", lambda: later)
    monkeypatch.setattr(clock, "now_ms", lambda: int(later * 1000))
    envelope = writer.run(code.replace("STOP", ""), resume=failed["run"])
    if is_stopped:
        details = envelope["error"]["details"]
        assert details["reason"] == "stale" and numbers(server) == [1]
        envelope = writer.run(resume=envelope["run"], override=details["override"])
    assert warning_codes(envelope) == ["stale_reads"] and numbers(server) == [1, 2]


def test_a_warning_of_a_changed_read_that_was_lost_is_given_again(writer, server):
    code = COPY
    answer_with(server, {"text": "old"})
    failed = writer.run(code.replace("STOP", "oops()"))
    answer_with(server, {"text": "edited"})
    lost = writer.begin(code.replace("STOP", ""), resume=failed["run"])
    writer.portal.call(lost.result)
    writer.portal.call(lost.set_delivered, False)
    answer_with(server, {"text": "edited"})
    assert "may overwrite" in writer.error(resume=lost.run.id)["hint"] and len(server.written) == 1


def test_a_change_that_the_program_may_have_made_itself_does_not_start_it_over(writer, server):
    code = EDIT.replace("FIRST", "await tools.s.write({path: 'a', first: true})")
    answer_with(server, {"text": "old"})
    failed = writer.run(code.replace("STOP", "oops()"))
    answer_with(server, {"text": "first"})
    assert writer.run(code.replace("STOP", ""), resume=failed["run"])["ok"] and server.written[-1]["text"] == "old"


def test_a_write_is_not_sent_if_its_read_cannot_be_checked(writer, server):
    code = EDIT.replace("FIRST", "await tools.s.write({n: 1})")
    failed = writer.run(code.replace("STOP", "oops()"))
    arm(server, status=502)
    unchecked = writer.run(code.replace("STOP", ""), resume=failed["run"])
    assert unchecked["error"]["code"] == "unavailable" and len(server.written) == 1
    assert writer.run(resume=unchecked["run"])["ok"] and len(server.written) == 2


def test_a_read_that_always_differs_does_not_make_approval_endless(stage, open_agent, server):
    agent = open_agent({"s": server}, policy={"writes": "ask"})
    envelope = agent.run("await tools.s.write({n: (await tools.s.count()).count, at: Date.now()})")
    for _ in range(3):
        stage.command("approve", envelope["run"], "--yes", "--config", agent.config)
        envelope = agent.run(resume=envelope["run"])
    assert envelope["ok"] and numbers(server) == [3]


def test_a_write_after_an_old_replayed_read_is_warned_of(writer, monkeypatch):
    monkeypatch.setattr(rechecks, "_OLD_AFTER_MS", -1)
    code = "await tools.s.count(); await tools.s.write({n: 1});"
    envelope = writer.run(code + "await tools.s.write({n: 2})", resume=writer.run(code + "oops()")["run"])
    assert warning_codes(envelope) == ["stale_reads"]


def test_a_restarted_server_is_warned_of_unless_its_writes_repeat(stage, open_agent):
    local, code = stage.server(), "await tools.s.write({n: 1});"

    def resumed(**settings):
        failed = open_agent({"s": local}, **settings).run(code + "oops()")
        return open_agent({"s": local}, **settings).run(code, resume=failed["run"])

    assert warning_codes(resumed()) == ["state_changed"] and len(local.written) == 1
    assert resumed(policy={"repeat": ["s.write"]})["writes"] == {"applied": 1} and len(local.written) == 3


def test_a_tool_that_is_denied_since_is_not_answered_from_the_record(open_agent, server):
    code = "const seen = await tools.s.count(); await tools.s.write();"
    failed = open_agent({"s": server}).run(code + "oops()")
    stricter = open_agent({"s": server}, policy={"deny": ["s.count"]})
    assert stricter.error(code + "return seen", resume=failed["run"])["code"] == "denied"


def test_only_the_failures_that_writes_depended_on_are_replayed(writer, server):
    code = """const stamped = (n) => tools.s.write({n, at: Date.now(), id: crypto.randomUUID()});
        const joined = Promise.allSettled([tools.s.read({error: 'no'}), sleep(300)]).then(() => stamped(2));
        const alone = sleep(100).then(() => tools.s.write({n: 1})).catch((e) => { crypto.randomUUID(); throw e });
        for (const {reason} of await Promise.allSettled([joined, alone])) if (reason) throw reason"""
    writer.value("await tools.s.read()")
    arm(server, 1, **LIMITED)
    assert writer.run(resume=writer.run(code)["run"])["ok"] and numbers(server) == [2, 1]
    assert calls_to(server, "read") == 2


def test_a_replayed_failure_can_be_made_anew_as_its_hint_says(writer, server):
    arm(server, **LIMITED)
    code = "const error = await tools.s.write({n: 1}).catch((e) => e); await tools.s.write({n: 2});"
    again = writer.run(
        code + "console.log(error.replayed, error.retryable); throw error",
        resume=writer.run(code + "throw error")["run"],
    )
    assert (again["error"]["replayed"], again["error"]["retryable"], again["logs"]) == (True, False, ["true false"])
    assert writer.run(code + "await tools.s.write({n: 1})", resume=again["run"])["ok"] and numbers(server) == [2, 1]


def test_a_write_that_quotes_a_failure_is_matched(writer, server):
    arm(server, **LIMITED)
    code = "await tools.s.read().catch((error) => tools.s.write({error: undefined, seen: {...error}}));"
    assert writer.run(code, resume=writer.run(code + "oops()")["run"])["writes"] == {"replayed": 1}


def test_a_fan_out_can_be_corrected_into_a_loop(writer, server):
    arm(server, **LIMITED)
    failed = writer.run("await Promise.all([1, 2, 3].map((n) => tools.s.write({n})))")
    assert writer.run("for (const n of [1, 2, 3]) await tools.s.write({n})", resume=failed["run"])["ok"]
    assert sorted(numbers(server)) == [1, 2, 3]


@pytest.mark.parametrize("added", ["await sleep(20)", "await tools.s.read({added: n})"])
def test_added_work_in_parallel_branches_changes_no_timestamp_or_id(writer, server, added):
    code = """await Promise.all([10, 60].map(async (n) => {
        await tools.s.write({n, wait_ms: n}); ADDED; await tools.s.write({at: Date.now(), id: crypto.randomUUID()})
    }));"""
    failed = writer.run(code.replace("ADDED", "") + "oops()")
    again = writer.run(code.replace("ADDED", added) + "oops()", resume=failed["run"])
    assert again["writes"] == writer.run(code.replace("ADDED", added), resume=again["run"])["writes"] == {"replayed": 4}


def test_a_program_that_watches_the_clock_before_it_catches_up_still_ends(writer):
    failed = writer.run("await tools.s.write(); oops()")
    code = """for (const end = Date.now() + 100; Date.now() < end; ) await sleep(10);
        await tools.s.write(); return Date.now()"""
    assert writer.value(code, resume=failed["run"]) > (time.time() - 60) * 1000


def test_code_that_drops_one_of_two_equal_reads_is_given_the_later_answer(writer, server):
    rest = """await tools.s.write({n: 1}); const {count} = await tools.s.count();
        await tools.s.write({n: 2, count});"""
    failed = writer.run(f"await tools.s.count(); {rest} oops()")
    assert writer.run(rest, resume=failed["run"])["writes"] == {"replayed": 2}
