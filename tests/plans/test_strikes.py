"""Struck calls, what follows from them, and decisions that outlast a change of plan."""

import pytest

from callsheet.history.plan_text import summary_text
from tests.kit.faults import LIMITED, answer_with, arm, calls_to, numbers
from tests.kit.person import approve, deny, shown

EACH = "for (const n of [1, 2, 3, 4]) "
LISTED = "for (const [id, n] of (await tools.s.read()).list) await tools.s.write({id, n})"


@pytest.fixture(params=["ask", "allow"])
def agent(request, open_agent, server):
    return open_agent({"s": server}, policy={"writes": request.param})


@pytest.fixture
def asker(open_agent, server):
    return open_agent({"s": server}, policy={"writes": "ask"})


def plan(agent, code):
    return agent.run(code, read_only=True, plan=True)["run"]


@pytest.mark.parametrize(
    ("code", "skipped"),
    [
        (EACH + "await tools.s.write({n})", 2),
        ("await Promise.all([1, 2, 3, 4].map((n) => tools.s.write({n})))", 2),
        ("try { " + EACH + "await tools.s.write({n}) } catch {}", 2),
        (EACH + "await tools.s.write({n}).catch((e) => { throw new Error('no') })", 2),
        (EACH + "tools.s.write({n})", 2),
        (EACH + "await tools.s.write({n}).catch((e) => console.log(e.code))", None),
        ("await tools.s.write({n: 1}).catch(() => {}); for (const n of [2, 3, 4]) await tools.s.write({n})", 1),
    ],
)
def test_the_calls_that_were_not_struck_are_sent(agent, server, code, skipped):
    approve(agent, run := plan(agent, code), struck={1, 3})
    done = agent.run(resume=run)
    assert done["ok"] and sorted(numbers(server)) == [2, 4] and done["writes"].get("skipped") == skipped
    assert skipped or done["logs"] == ["denied", "denied"]


def test_a_denied_plan_skips_nothing(agent, server):
    deny(agent, run := plan(agent, EACH + "await tools.s.write({n})"))
    assert agent.error(resume=run)["code"] == "denied" and server.written == []


def test_a_skipped_call_stays_skipped_on_resume_and_its_stand_in_is_never_sent(agent, server):
    code = """const one = await tools.s.write({n: 1}), two = await tools.s.write({n: 2});
        await tools.s.write({n: 3, of: [one.n, two.n]}); await tools.s.write({n: 4, of: two.n});
        await tools.s.read({about: one.n}); await tools.s.write({n: 5, of: `#${one.n}`})"""
    run = plan(agent, code)
    assert approve(agent, run, struck={1}).struck == {1, 3}
    arm(server, after=1, status=429)
    done = agent.run(resume=agent.run(resume=run)["run"])
    assert done["ok"] and server.written == [{"n": 2}, {"n": 4, "of": 2}] and calls_to(server, "read") == 0


def test_the_command_shows_what_follows_and_can_keep_what_only_shares_a_value(stage, open_agent, server):
    asker = open_agent({"s": server}, policy={"write": ["s.read"]})
    code = """for (const name of ['a.txt', 'b.txt']) { const made = await tools.s.write({name, bucket: 'new'});
        await tools.s.read({path: `inbox/${name}`}); await tools.s.write({parent: made.name, bucket: 'new'}) }"""
    run = plan(asker, code)
    refused = stage.command("approve", run, "--yes", "--except", "1", "--keep", "3", "--config", asker.config)
    assert refused.returncode == 2 and "uses the result of call 1" in refused.err
    asked = stage.command("approve", run, "--except", "1", "--config", asker.config)
    assert '2. s.read shares "a.txt" with call 1' in asked.out
    stage.command("approve", run, "--yes", "--except", "1", "--keep", "2", "--config", asker.config)
    assert asker.run(resume=run)["writes"] == {"applied": 4, "skipped": 2}
    assert calls_to(server, "read") == 2


def changed_to(agent, server, run, rows):
    answer_with(server, {"list": rows})
    changed = agent.run(resume=run)
    assert changed["error"]["code"] == "plan_changed"
    answer_with(server, {"list": rows})
    return changed["run"]


@pytest.fixture
def approved(asker, server):
    answer_with(server, {"list": [["a", 1], ["b", 2], ["c", 3]]})
    approve(asker, run := plan(asker, LISTED), struck={2})
    return run


def test_only_the_changed_call_is_asked_about_and_a_struck_thing_stays_struck(asker, server, approved):
    run = changed_to(asker, server, approved, [["a", 1], ["b", 20], ["c", 30]])
    asked = shown(asker, run)
    assert [call.args_json for call in asked.gated] == ['{"id":"c","n":30}']
    assert '- {"id": "c", "n": 3}' in summary_text(asked) and '"a"' not in summary_text(asked)
    approve(asker, run)
    assert asker.run(resume=run)["writes"] == {"applied": 2, "skipped": 1} and numbers(server) == [1, 30]


def test_nobody_is_asked_if_only_a_struck_call_has_changed(asker, server, approved):
    run = changed_to(asker, server, approved, [["a", 1], ["b", 20], ["c", 3]])
    assert asker.run(resume=run)["ok"] and numbers(server) == [1, 3]


def test_the_rest_must_be_confirmed_if_a_call_has_left_even_by_way_of_another_plan(asker, server, approved):
    answer_with(server, {"list": [["x", 9], ["c", 3]]})
    run = changed_to(asker, server, asker.run(resume=approved)["run"], [["c", 3]])
    waiting = asker.run(resume=run)
    assert waiting["error"]["code"] == "approval_required" and shown(asker, waiting["run"]).left[0].id == 1


def test_corrected_code_cannot_drop_an_approved_call_and_keep_the_rest(asker, server):
    waiting = asker.run("await tools.s.write({copy: 1}); await tools.s.write({remove: 1})")
    approve(asker, waiting["run"])
    assert asker.error("await tools.s.write({remove: 1})", resume=waiting["run"])["code"] == "approval_required"
    assert server.written == []


@pytest.mark.parametrize(("tries", "code"), [(2, "approval_required"), (1, None)])
def test_only_a_failure_that_still_stands_excuses_a_call_that_is_left_out(asker, server, tries, code):
    waiting = asker.run(f"""
        const made = await retry(() => tools.s.write({{n: 1}}), {tries}).catch(() => null);
        if (made && made.n !== 1) await tools.s.write({{n: 2}});
        await tools.s.write({{n: 3}})""")
    assert len(waiting["plan"]["calls"]) == 3
    approve(asker, waiting["run"])
    arm(server, **LIMITED)
    assert asker.run(resume=waiting["run"]).get("error", {}).get("code") == code
    assert numbers(server) == ([1] if code else [3])


def test_one_approval_of_a_read_is_one_call(open_agent, server):
    agent = open_agent({"s": server}, policy={"ask": ["s.read"]})
    code = "await tools.s.read({id: 1}); await tools.s.write({id: 1}); BUG"
    envelope = agent.run(code)
    approve(agent, envelope["run"])
    for each in (code, code, code.replace("BUG", "await tools.s.write({id: 1, n: 2})")):
        envelope = agent.run(each, resume=envelope["run"])
    assert envelope["ok"] and calls_to(server, "read") == 1


def test_a_plan_assumes_that_its_writes_succeed(agent):
    code = "const r = await tools.s.write(); if (r.error || r.isError || r.body.errors?.length) throw 1; return 'fine'"
    assert agent.run(code, read_only=True, plan=True)["value"] == "fine"


def test_a_call_that_leaves_a_plan_while_it_is_applied_has_the_rest_confirmed(asker, server):
    code = "await tools.s.write({n: 0});" + LISTED
    answer_with(server, {"list": [["a", 1], ["b", 2]]})
    approve(asker, run := asker.run(code)["run"])
    answer_with(server, {"list": [["a", 1], ["b", 2]]})
    answer_with(server, {"list": [["b", 2]]}, after=2)
    waiting = asker.run(resume=run)
    assert waiting["error"]["code"] == "approval_required" and numbers(server) == [0]


def test_past_the_end_of_a_partial_plan_a_struck_thing_is_still_skipped(agent, server):
    code = """await tools.s.write({id: 'a', n: 1}); const made = await tools.s.write({id: 'b', n: 2});
        await tools.s.write({id: 'a', n: made.n * 2})"""
    approve(agent, run := plan(agent, code), struck={1})
    assert agent.run(resume=run)["writes"] == {"applied": 1, "skipped": 2} and numbers(server) == [2]


def test_a_denied_plan_that_changes_needs_a_person_under_any_policy(agent, server):
    answer_with(server, {"list": [["a", 1]]})
    deny(agent, run := plan(agent, LISTED))
    waiting = agent.run(resume=changed_to(agent, server, run, [["a", 2]]))
    assert waiting["error"]["code"] == "approval_required" and server.written == []
    approve(agent, waiting["run"])
    answer_with(server, {"list": [["a", 2]]})
    assert agent.run(resume=waiting["run"])["ok"] and numbers(server) == [2]
