"""Applying a plan: exactly its writes go out, once each, or else none that was not listed."""

import pytest

from tests.kit.faults import LIMITED, answer_with, arm, calls_to, numbers, release
from tests.kit.person import approve, deny, shown
from tests.plans.test_planning import plan_of

THREE = "for (const n of [1, 2, 3]) await tools.s.write({n})"
CAUGHT = "const seen = []; for (const n of [1, 2, 3]) seen.push(await tools.s.write({n}).then(() => n, (e) => e.code));"


@pytest.fixture
def asker(open_agent, server):
    return open_agent({"s": server}, policy={"writes": "ask"})


def approved(agent, code, **choices):
    run = plan_of(agent, code)["run"]
    approve(agent, run, **choices)
    return run


def applied(agent, run, code=None, **arguments):
    return agent.end_of(agent.execute(code, resume=run, **arguments))


def test_stand_ins_are_filled_from_the_real_results(asker, server):
    code = """const made = await tools.s.write({id: 7, name: 'a "b"', half: 0.5, list: [{x: null}], yes: true});
        await tools.s.write({id: made.id, gone: made.gone, all: made, first: made.list[0], [made.id]: made.list.length,
            text: `${made.name}/${made.half}/${made.yes}/${made.gone}/${made.list[0].x}`,
            json: JSON.stringify({name: made.name, id: made.id})})"""
    assert applied(asker, approved(asker, code))["writes"] == {"applied": 2}
    assert server.written[1]["text"] == 'a "b"/0.5/true/undefined/null' and server.written[1]["7"] == 1


def test_timestamps_ids_and_pauses_are_as_they_were_shown(asker, server):
    code = """for (const n of [1, 2, 3]) {
        await tools.s.write({n, at: Date.now(), id: crypto.randomUUID(), luck: Math.random()}); await sleep(30) }"""
    planned = plan_of(asker, code)
    approve(asker, planned["run"])
    assert applied(asker, planned["run"])["ok"]
    assert server.written == [call["args"] for call in planned["plan"]["calls"]]


def test_parallel_branches_that_answer_in_another_order_still_match(asker, server):
    code = """await Promise.all([150, 0].map(async (n) => {
        const made = await tools.s.write({n, wait_ms: n});
        await tools.s.write({of: made.n, at: Date.now(), id: crypto.randomUUID()}) }))"""
    assert applied(asker, approved(asker, code))["writes"] == {"applied": 4}


def test_a_write_that_is_retried_is_still_the_planned_write(asker, server):
    code = """for (const n of [1, 2, 3]) {
        const args = {n, id: crypto.randomUUID(), at: Date.now()}; await retry(() => tools.s.write(args)) }"""
    run = approved(asker, code)
    arm(server, 1, **LIMITED)
    assert applied(asker, run)["ok"] and numbers(server) == [1, 2, 3]


def test_a_retry_with_other_arguments_is_not(asker, server):
    run = approved(asker, "await retry(() => tools.s.write({id: crypto.randomUUID()}))")
    arm(server, **LIMITED)
    assert applied(asker, run)["error"]["code"] == "plan_changed" and server.written == []


@pytest.mark.parametrize(("fault", "has_run"), [(LIMITED, False), ({"error": "Locked."}, True)])
def test_an_approval_is_used_up_only_by_a_call_that_the_server_ran(asker, server, fault, has_run):
    code = "let last = {n: 0}; for (const n of [1, 2, 3]) last = await tools.s.write({n, after: last.n})"
    run = approved(asker, code)
    arm(server, 1, **fault)
    failed = applied(asker, run)
    resumed = applied(asker, failed["run"])
    if has_run:
        approve(asker, resumed["run"])
        resumed = applied(asker, resumed["run"])
    assert not failed["ok"] and resumed["ok"]
    assert server.written == [{"n": n, "after": n - 1} for n in (1, 2, 3)]


def test_an_unknown_write_of_a_plan_is_not_sent_again_until_it_is_settled(asker, server):
    run = approved(asker, THREE)
    arm(server, 1, status=502)
    failed = applied(asker, run)
    again = applied(asker, failed["run"])
    assert again["writes"]["unknown"] == 1 and numbers(server) == [1]
    (unknown,) = (receipt["id"] for receipt in again["receipts"] if receipt["status"] == "unknown")
    settled = applied(asker, again["run"], settle={str(unknown): "failed"})
    assert settled["error"]["code"] == "approval_required" and numbers(server) == [1]
    approve(asker, settled["run"])
    assert applied(asker, settled["run"])["ok"] and numbers(server) == [1, 2, 3]


def test_a_plan_is_applied_once(writer, server):
    run = plan_of(writer, THREE)["run"]
    assert applied(writer, run)["ok"] and applied(writer, run)["error"]["code"] == "resume_failed"
    assert numbers(server) == [1, 2, 3]


def test_if_the_writes_have_changed_none_is_sent_and_the_new_one_needs_approval(asker, server):
    code = "const {list} = await tools.s.read(); for (const n of list) await tools.s.write({n})"
    answer_with(server, {"list": [1, 2]})
    run = approved(asker, code)
    answer_with(server, {"list": [1, 2, 3]})
    changed = applied(asker, run)
    assert (changed["error"]["code"], changed["plan"]["writes"]) == ("plan_changed", {"s.write": 3})
    answer_with(server, {"list": [1, 2, 3]})
    waiting = applied(asker, changed["run"])
    assert len(shown(asker, waiting["run"]).gated) == 1 and server.written == []


@pytest.mark.parametrize("other", [THREE.replace("3", "3, 3"), THREE.replace("3", "4"), THREE.replace(", 3", "")])
def test_other_code_cannot_ride_on_an_approved_plan(asker, server, other):
    assert applied(asker, approved(asker, THREE), other)["error"]["code"] == "plan_changed" and server.written == []


@pytest.mark.parametrize(
    "second",
    [
        "if (made.n === 1) await tools.s.write({n: 2})",
        "await tools.s.write({n: made.n + 1})",
        "await tools.s.write({n: made.none ?? 2})",
    ],
)
def test_a_write_that_shows_only_later_ends_the_run_unsent(asker, server, second):
    changed = applied(asker, approved(asker, f"const made = await tools.s.write({{n: 1}}); {second}"))
    assert (changed["error"]["code"], changed["writes"], numbers(server)) == ("plan_changed", {"applied": 1}, [1])
    assert [call["args"] for call in changed["plan"]["calls"]] == [{"n": 2}]
    approve(asker, changed["run"])
    assert applied(asker, changed["run"])["ok"] and numbers(server) == [1, 2]


def test_text_that_looks_like_a_stand_in_covers_only_itself(asker, server):
    code = "const made = await tools.s.write({n: 1}); await tools.s.write({n: made.n === 1 ? 1 : '<write 1>.n'})"
    assert applied(asker, approved(asker, code))["error"]["code"] == "plan_changed" and numbers(server) == [1]


def test_past_the_end_of_a_partial_plan_ordinary_policy_holds(asker, writer, server):
    code = "const {list} = await tools.s.write({list: [1, 2]}); for (const n of list) await tools.s.write({n})"
    assert applied(writer, plan_of(writer, code)["run"])["writes"] == {"applied": 3}
    waiting = applied(asker, approved(asker, code))
    assert (waiting["error"]["code"], waiting["plan"]["writes"]) == ("approval_required", {"s.write": 2})


def test_a_struck_write_is_denied_even_if_its_twin_is_approved(asker, server):
    code = CAUGHT.replace("[1, 2, 3]", "[1, 1, 2]") + "return seen"
    assert applied(asker, approved(asker, code, struck={1}))["value"] == ["denied", 1, 2] and numbers(server) == [1, 2]


def test_a_denied_plan_sends_nothing(asker, server):
    run = plan_of(asker, CAUGHT + "return seen")["run"]
    deny(asker, run)
    assert applied(asker, run)["value"] == ["denied"] * 3 and server.written == []


def test_a_plan_too_large_for_a_run_is_applied_as_a_job(open_agent, server):
    agent = open_agent({"s": server}, policy={"writes": "ask"}, limits={"maxWrites": 20, "job": {"maxWrites": 300}})
    waiting = agent.execute(resume=plan_of(agent, "for (let n = 0; n < 300; n++) await tools.s.write({n})")["run"])
    assert (waiting["state"], waiting["plan"]["writes"]) == ("waiting", {"s.write": 300})
    approve(agent, waiting["run"])
    assert agent.end_of(waiting)["writes"] == {"applied": 300} and numbers(server) == list(range(300))


def test_a_read_that_always_differs_does_not_make_a_plan_endless(writer, server):
    envelope = plan_of(writer, "await tools.s.write({n: (await tools.s.count()).count})")
    for _ in range(2):
        envelope = applied(writer, envelope["run"])
        assert envelope["error"]["code"] == "plan_changed"
    (last_shown,) = envelope["plan"]["calls"]
    assert "s.count" in envelope["error"]["hint"] + str(envelope.get("warnings"))
    assert applied(writer, envelope["run"])["ok"] and server.written == [last_shown["args"]]


def test_a_plan_made_by_one_replica_is_applied_by_another(open_agent, server, redis):
    one, other = (open_agent({"s": server}, policy={"writes": "ask"}, store=redis.url) for _ in range(2))
    run = approved(one, "const made = await tools.s.write({n: 1}); await tools.s.write({n: 2, of: made.n})")
    one.close()
    assert applied(other, run)["ok"] and server.written[1] == {"n": 2, "of": 1}


def test_after_a_write_is_settled_as_applied_the_rest_of_the_plan_goes_on(asker, server):
    run = approved(asker, THREE)
    arm(server, 1, status=502, after_effect=True)
    assert applied(asker, applied(asker, run)["run"], settle={"2": "applied"})["ok"] and numbers(server) == [1, 2, 3]


def test_an_apply_that_runs_out_of_time_goes_on_with_the_same_approval(asker, server):
    code = "for (const n of [1, 2, 3]) await tools.s.write({n, at: Date.now(), ...(n === 2 && {hold: true})})"
    late = applied(asker, approved(asker, code), timeout_ms=1500)
    release(server)
    assert late["error"]["code"] == "deadline_exceeded" and applied(asker, late["run"])["ok"]
    assert numbers(server) == [1, 2, 3]


def test_a_file_that_is_edited_between_the_plan_and_its_turn_is_not_overwritten(asker, server):
    code = """for (const path of ['a', 'b']) {
        const {text} = await tools.s.read({path, text: 'old'}); await tools.s.write({path, text: `${text}!`}) }"""
    run = approved(asker, code)
    answer_with(server, {"text": "edited"}, after=4)
    changed = applied(asker, run)
    assert changed["error"]["code"] == "plan_changed" and server.written == [{"path": "a", "text": "old!"}]


def test_to_deny_a_plan_is_to_deny_its_calls_that_need_no_approval_too(open_agent, server):
    agent = open_agent({"s": server}, policy={"ask": ["s.typed"], "write": ["s.typed"]})
    run = plan_of(agent, "await tools.s.write({n: 1}); await tools.s.typed({title: 'a'})")["run"]
    deny(agent, run)
    error = applied(agent, run)["error"]
    assert (error["code"], server.written) == ("denied", []) and "call 1 of the plan" in error["message"]
    assert error["hint"].startswith("Do not try it another way")


def test_a_struck_write_that_has_changed_does_not_pass_as_one_of_the_rest(asker, server):
    code = "for (const n of (await tools.s.read()).list) await tools.s.write({n}).catch(() => {})"
    answer_with(server, {"list": [1, 2]})
    run = approved(asker, code, struck={2}, rest=True)
    answer_with(server, {"list": [1, 20]})
    changed = applied(asker, run)
    answer_with(server, {"list": [1, 20]})
    assert applied(asker, changed["run"])["error"]["code"] == "approval_required" and server.written == []


def test_a_large_plan_that_has_changed_shows_the_change(writer, server):
    code = "for (const n of (await tools.s.read()).list) await tools.s.write({n})"
    answer_with(server, {"list": list(range(200))})
    run = plan_of(writer, code)["run"]
    answer_with(server, {"list": [*range(199), -1]})
    changed = applied(writer, run)
    assert {"n": -1} in [call["args"] for call in changed["plan"]["calls"]]
    assert "1 new or changed, in the place of 1" in changed["error"]["message"]


def test_a_program_that_reads_its_writes_back_is_planned_in_part_and_applied_whole(writer, server):
    code = """for (const n of [1, 2]) {
        await tools.s.write({n}); if (!(await tools.s.read({n})).n) throw new Error('no') }"""
    answer_with(server, {})
    planned = plan_of(writer, code)
    assert "no" in planned["plan"]["partial"] and "not listed" in planned["hint"]
    assert applied(writer, planned["run"])["ok"] and numbers(server) == [1, 2]


def test_a_read_of_a_plan_is_on_record_after_the_failed_write_that_it_followed(writer, server):
    code = """await Promise.all([1, 2].map((n) => tools.s.write({n})));
        const {text} = await tools.s.read({path: 'a', text: 'old'});
        await tools.s.write({path: 'a', text}); await tools.s.write({n: 3})"""
    run = plan_of(writer, code)["run"]
    arm(server, 1, error="Locked.")
    arm(server, 6, error="Locked.")
    failed = applied(writer, applied(writer, run)["run"])
    reads = calls_to(server, "read")
    assert applied(writer, failed["run"])["writes"] == {"applied": 1, "replayed": 3}
    assert calls_to(server, "read") == reads


def test_a_read_after_a_settled_write_is_made_again_although_the_work_was_planned_twice(asker, server):
    code = """await tools.s.write({n: 1}); await tools.s.write({n: 2});
        if ((await tools.s.read()).waiting) throw new Error("not ready")"""
    run = approved(asker, code)
    arm(server, 1, rpc_error=-32600)  # Each apply first plans again, which makes the read.
    failed = applied(asker, run)
    assert failed["writes"] == {"failed": 1}
    approve(asker, (waiting := applied(asker, failed["run"]))["run"])
    arm(server, 2, status=502, after_effect=True)
    unknown = applied(asker, waiting["run"])
    assert unknown["writes"] == {"applied": 1, "unknown": 1}
    answer_with(server, {"waiting": True})
    early = applied(asker, unknown["run"], settle={"2": "applied"})
    assert early["error"]["message"] == "not ready"
    assert applied(asker, early["run"])["ok"] and numbers(server) == [1, 2]
