"""Failed writes that the program caught and wrote past, and which of them a resume sends."""

import pytest

from tests.kit.faults import LIMITED, answer_with, arm, numbers
from tests.kit.person import approve

ROWS = "const left = []; for (const n of [1, 2, 3, 4]) { ROW } return left"
CAUGHT = "try { await tools.s.write({id: n, n}) } catch { left.push(n) }"


def not_sent(envelope):
    return next((each["message"] for each in envelope.get("warnings", ()) if each["code"] == "not_sent_again"), "")


@pytest.mark.parametrize(
    "row",
    [
        CAUGHT,
        "await tools.s.write({body: {customerId: `c${n}`}, n}).catch(() => left.push(n))",
        "try { const {list} = await tools.s.write({id: n, n, list: [1]}); [...list] } catch { left.push(n) }",
        "try { await retry(() => tools.s.write({name: `row ${n}`, n}), 1) } catch { left.push(n) }",
    ],
)
def test_a_resume_finishes_the_rows_that_a_loop_passed_over(writer, server, row):
    arm(server, **LIMITED)
    arm(server, after=1, **LIMITED)
    first = writer.run(ROWS.replace("ROW", row))
    assert [receipt["args"]["n"] for receipt in first["receipts"]] == first["value"] and len(first["value"]) >= 1
    resumed = writer.run(resume=first["run"])
    assert (resumed["value"], not_sent(resumed)) == ([], "") and sorted(numbers(server)) == [1, 2, 3, 4]


def test_a_row_that_fails_again_can_be_resumed_again(writer, server):
    envelope = {"run": None}
    for after in (1, 0):
        arm(server, after=after, **LIMITED)
        envelope = writer.run(ROWS.replace("ROW", CAUGHT), resume=envelope["run"])
        assert envelope["value"] == [2]
    assert writer.value(resume=envelope["run"]) == [] and numbers(server) == [1, 3, 4, 2]


@pytest.mark.parametrize(
    ("row", "written"),
    [
        ("await tools.s.write({id: 7, n}).catch(() => {})", [2, 3, 4, 1]),
        ("await tools.s.write({sql: `${n}`, n}).catch(() => {})", [2, 3, 4, 1]),
        (
            "try { const made = await tools.s.write({id: n, n}); await tools.s.write({n: -made.n}) } catch {}",
            [2, -2, 3, -3, 4, -4, 1, -1],
        ),
    ],
)
def test_any_other_failure_goes_out_only_when_it_is_settled_as_failed(writer, server, row, written):
    arm(server, **LIMITED)
    resumed = writer.run(resume=writer.run(ROWS.replace("ROW", row))["run"])
    assert 'settle: {"1": "failed"}' in not_sent(resumed) and 1 not in numbers(server)
    settled = writer.run(resume=resumed["run"], settle={"1": "failed"})
    assert settled["ok"] and not not_sent(settled) and numbers(server) == written


@pytest.mark.parametrize(
    "code",
    [
        "try { await tools.s.write({n: 1}) } catch { await tools.s.write({n: 2}) }",
        "for (const n of [1, 2]) try { await tools.s.write({id: n, n}); break } catch {}",
        "let last; for (const n of [1, 2]) last = await tools.s.write({id: n, n, after: last?.n}).catch(() => {})",
    ],
)
def test_a_failure_is_not_sent_if_a_recorded_write_would_then_not_be_made(writer, server, code):
    arm(server, **LIMITED)
    resumed = writer.run(resume=writer.run(code)["run"], settle={"1": "failed"})
    assert resumed["ok"] and "after its last write" in not_sent(resumed) and numbers(server) == [2]


def test_an_unknown_write_that_is_settled_as_failed_is_sent_in_its_place(writer, server):
    arm(server, after=1, status=502)
    first = writer.run(ROWS.replace("ROW", CAUGHT))
    assert writer.value(resume=first["run"], settle={"2": "failed"}) == [] and numbers(server) == [1, 3, 4, 2]


def test_a_row_is_read_again_before_it_is_written_late(writer, server):
    code = """for (const id of [1, 2]) try { const {text} = await tools.s.read({id});
        await tools.s.write({id, text: `${text}!`}) } catch {}"""
    arm(server, after=1, **LIMITED)
    first = writer.run(code)
    answer_with(server, {"text": "edited"})
    assert writer.run(resume=first["run"])["ok"] and server.written[1:] == [{"id": 1, "text": "edited!"}]


def test_a_row_that_needs_a_new_approval_gets_one(open_agent, server):
    agent = open_agent({"s": server}, policy={"writes": "ask"})
    waiting = agent.run(ROWS.replace("ROW", CAUGHT))
    approve(agent, waiting["run"])
    arm(server, after=1, error="no")
    again = agent.run(resume=agent.run(resume=waiting["run"])["run"])
    assert [call["args"]["n"] for call in again["plan"]["calls"]] == [2]
    approve(agent, again["run"])
    assert agent.value(resume=again["run"]) == [] and numbers(server) == [1, 3, 4, 2]


def test_a_row_that_fails_anew_with_an_error_that_is_not_caught_can_still_be_resumed(writer, server):
    code = ROWS.replace("ROW", "await tools.s.write({id: n, n}).catch((e) => { if (!e.retryable) throw e })")
    arm(server, **LIMITED)
    first = writer.run(code)
    arm(server, error="no")
    failed = writer.run(resume=first["run"])
    assert not failed["ok"] and writer.run(resume=failed["run"])["ok"] and numbers(server) == [2, 3, 4, 1]


@pytest.mark.parametrize(("failing", "words"), [([2], {"3": "failed"}), ([0, 3], {"1": "failed", "4": "failed"})])
def test_a_row_is_finished_whole_although_its_second_write_holds_only_a_result(writer, server, failing, words):
    code = ROWS.replace("ROW", "try { await tools.s.write({id: -(await tools.s.write({id: n})).id}) } catch {}")
    for after in failing:
        arm(server, after, **LIMITED)
    assert writer.run(resume=writer.run(code)["run"], settle=words)["ok"]
    assert sorted(args["id"] for args in server.written) == [-4, -3, -2, -1, 1, 2, 3, 4]


def test_a_row_that_is_settled_as_applied_no_longer_counts_as_failed(writer, server):
    arm(server, status=502, after_effect=True)
    first = writer.run(ROWS.replace("ROW", CAUGHT))
    assert (first["value"], writer.value(resume=first["run"], settle={"1": "applied"})) == ([1], [])
    assert numbers(server) == [1, 2, 3, 4]


def test_a_row_is_shown_for_approval_although_no_plan_gets_past_it(open_agent, writer, server):
    arm(server, **LIMITED)
    first = writer.run(ROWS.replace("ROW", "try { await tools.s.read(await tools.s.write({id: n, n})) } catch {}"))
    agent = open_agent({"s": server}, policy={"writes": "ask"})
    waiting = agent.run(resume=first["run"])
    assert [call["args"]["n"] for call in waiting["plan"]["calls"]] == [1]
    approve(agent, waiting["run"])
    assert agent.run(resume=waiting["run"])["ok"] and numbers(server) == [2, 3, 4, 1]
