"""One decision for a whole loop: planning ahead of an approval, the command line, and the client's prompt."""

import json

import mcp_types as types
import pytest
from mcp import Client, StdioServerParameters

from callsheet.records.approvals import NothingToDecide
from callsheet.runs import planning
from tests.kit.faults import LIMITED, answer_with, arm, calls_to, numbers
from tests.kit.person import approve, shown
from tests.kit.stage import CALLSHEET

LOOP = "for (let n = 0; n < 20; n++) await tools.s.write({n, kind: 'same'}).catch(() => {})"
FED = "const {list} = await tools.s.write({list: [1, 2]}); for (const n of list) await tools.s.write({n});"


@pytest.fixture
def asker(open_agent, server):
    return open_agent({"s": server}, policy={"writes": "ask"})


def test_a_loop_costs_one_approval_and_logs_once(stage, asker, server):
    waiting = asker.run(f"console.log('before'); {LOOP}; console.log('after')")
    assert (waiting["plan"]["writes"], waiting["logs"]) == ({"s.write": 20}, ["before"])
    done = stage.command("approve", waiting["run"], "--yes", "--except", "2,20", "--config", asker.config)
    assert 'each with {"kind": "same"}' in done.out and '20. {"n": 19}' in done.out and "Approved 18" in done.out
    assert asker.run(resume=waiting["run"])["ok"] and numbers(server) == [0, *range(2, 19)]


def test_writes_that_need_no_approval_are_not_sent_while_planning_ahead(open_agent, server):
    agent = open_agent({"s": server}, policy={"ask": ["s.typed"], "write": ["s.typed"]})
    code = "for (const n of [1, 2]) { await tools.s.write({n}); await tools.s.typed({title: `${n}`}) }"
    waiting = agent.run(code)
    assert (waiting["plan"]["writes"], numbers(server)) == ({"s.typed": 2, "s.write": 1}, [1])
    approve(agent, waiting["run"])
    assert agent.run(resume=waiting["run"])["ok"] and (numbers(server), calls_to(server, "typed")) == ([1, 2], 2)


def test_a_read_that_needs_approval_is_not_made_while_planning(open_agent, server):
    agent = open_agent({"s": server}, policy={"ask": ["s.read"]})
    waiting = agent.run("const seen = []; for (const n of [1, 2]) seen.push((await tools.s.read({n})).n); return seen")
    assert calls_to(server, "read") == 0
    approve(agent, waiting["run"])
    assert agent.value(resume=waiting["run"]) == [1, 2]


@pytest.mark.parametrize("rest", ["oops()", "await tools.s.read({hold: true})", "for (;;) {}"])
def test_a_failure_or_a_limit_only_makes_the_plan_partial(asker, server, monkeypatch, rest):
    monkeypatch.setattr(planning, "_AHEAD_S", 1.5)
    waiting = asker.run(f"await tools.s.write({{n: 1}}); {rest}")
    assert (waiting["error"]["code"], waiting["plan"]["writes"]) == ("approval_required", {"s.write": 1})
    assert waiting["plan"]["partial"]
    approve(asker, waiting["run"])
    assert asker.run(resume=waiting["run"], timeout_ms=1500)["writes"] == {"applied": 1}


def test_writes_that_differ_on_resume_are_asked_about_again(asker, server):
    code = "for (const n of (await tools.s.read()).list) await tools.s.write({n})"
    answer_with(server, {"list": [1, 2]})
    waiting = asker.run(code)
    approve(asker, waiting["run"])
    answer_with(server, {"list": [1, 3]})
    again = asker.run(resume=waiting["run"])
    assert (again["error"]["code"], server.written) == ("approval_required", [])
    asked = shown(asker, again["run"])
    assert [(call.args_json, call.needs_approval) for call in asked.calls] == [('{"n":1}', False), ('{"n":3}', True)]
    assert [call.args_json for call in asked.left] == ['{"n":2}']


def test_rest_lasts_across_resumes_until_the_code_is_replaced(asker, server):
    waiting = asker.run(FED + "await tools.s.read({error: 'no'})")
    approve(asker, waiting["run"], rest=True)
    failed = asker.run(resume=waiting["run"])
    assert failed["writes"] == {"applied": 3}
    assert asker.error(FED + "await tools.s.write({n: 9})", resume=failed["run"])["code"] == "approval_required"


def test_a_decision_is_refused_unless_it_names_what_is_waiting(asker, server):
    first, second = (asker.run(f"await tools.s.write({{n: {n}}})")["run"] for n in (1, 2))
    with pytest.raises(NothingToDecide, match="changed"):
        approve(asker, second, shown=shown(asker, first).shown)
    with pytest.raises(NothingToDecide, match="no call 7"):
        approve(asker, second, struck={7})
    assert asker.error(resume=second)["code"] == "approval_required" and server.written == []


async def call(client, tool, **arguments):
    return json.loads((await client.call_tool(tool, arguments)).content[0].text)


def client_of(stage, server, mode, answer, **settings):
    args = [*CALLSHEET[1:], "serve", "--config", str(stage.config({"s": server}, **settings))]
    started = StdioServerParameters(command=CALLSHEET[0], args=args, env=stage.env)
    return Client(started, mode=mode, elicitation_callback=answer)


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])
async def test_a_plan_is_one_prompt_whether_it_needs_a_job_or_not(stage, mode):
    server, prompts, actions = stage.server(), [], ["accept", "accept", "decline"]

    async def answer(context, params):
        prompts.append(params.message)
        return types.ElicitResult(action=actions.pop(0), content={"approve": True})

    async def plan_and_apply(code):
        planned = await call(client, "execute_read_code", code=code, plan=True)
        envelope = await call(client, "execute_code", resume=planned["run"])
        while "ok" not in envelope:
            envelope = await call(client, "wait_for_run", run=envelope["run"])
        return envelope

    async with client_of(
        stage, server, mode, answer, policy={"writes": "ask"}, limits={"maxWrites": 20, "job": {"maxWrites": 300}}
    ) as client:
        assert (await plan_and_apply(LOOP))["writes"] == {"applied": 20}
        assert (await plan_and_apply(LOOP.replace("20", "30")))["writes"] == {"applied": 30}
        declined = await plan_and_apply("await tools.s.write()")
    assert '20. {"n": 19}' in prompts[0] and '30. {"n": 29}' in prompts[1] and len(prompts) == 3
    assert declined["error"]["code"] == "denied" and len(server.written) == 50


@pytest.mark.anyio
async def test_prompts_can_be_turned_off(stage):
    prompts = []

    async def answer(context, params):
        prompts.append(params)
        return types.ElicitResult(action="accept", content={"approve": True})

    async with client_of(stage, stage.server(), "legacy", answer, policy={"writes": "ask", "prompts": False}) as client:
        assert (await call(client, "execute_code", code=LOOP))["error"]["code"] == "approval_required"
    assert prompts == []


def test_a_read_that_fails_once_does_not_count_as_one_that_always_differs(asker, server):
    waiting = asker.run("await tools.s.write({n: (await tools.s.read({n: 1})).n})")
    arm(server, **LIMITED)
    failed = asker.run(resume=waiting["run"])
    again = asker.run(resume=failed["run"])
    assert failed["error"]["code"] == "rate_limited" and shown(asker, again["run"]).replayed_reads == ()


def test_a_read_that_always_differs_stays_on_record_once_a_write_has_used_it(asker, server):
    code = "await tools.s.write({n: 0}); await tools.s.write({n: (await tools.s.count()).count});"
    envelope = asker.run(code + "oops()")
    for _ in range(3):
        approve(asker, envelope["run"])
        envelope = asker.run(resume=envelope["run"])
    assert envelope["writes"] == {"applied": 2}
    assert asker.run(code, resume=envelope["run"])["writes"] == {"replayed": 2}


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])
async def test_a_prompt_approves_only_what_it_showed_whole_and_only_with_a_yes(stage, mode):
    server, prompts, contents = stage.server(), [], [None, {"approve": False}, {"approve": "true"}]

    async def answer(context, params):
        prompts.append(params)
        return types.ElicitResult(action="accept", content=contents.pop() if contents else {"approve": True})

    async with client_of(stage, server, mode, answer, policy={"writes": "ask"}) as client:
        for args in ("{n: 1}", "{n: 2}", "{n: 3}", "{text: 'x'.repeat(17000)}", "{text: '\\u202e'.repeat(4000)}"):
            envelope = await call(client, "execute_code", code=f"await tools.s.write({args})")
            assert envelope["error"]["code"] == "approval_required"
        long = "for (let n = 0; n < 40; n++) await tools.s.write({n, text: 'x'.repeat(500) + n})"
        planned = await call(client, "execute_read_code", code=long, plan=True)
        assert (await call(client, "execute_code", resume=planned["run"]))["error"]["code"] == "approval_required"
    schema = prompts[0].requested_schema
    assert len(prompts) == 3 and server.written == []
    assert schema["required"] == ["approve"] and "default" not in schema["properties"]["approve"]


@pytest.mark.parametrize("background", [False, True])
@pytest.mark.parametrize("gated", ["read", "write"])
def test_a_call_before_the_recorded_writes_is_shown_although_no_plan_gets_past_it(
    open_agent, server, gated, background
):
    policy = {"ask": [f"asked.{gated}"], "repeat": ["asked.write"]}
    agent = open_agent({"s": server, "asked": server}, policy=policy)
    failed = agent.run("await tools.s.write({n: 1}); oops()")
    code = f"if ((await tools.asked.{gated}({{n: 0}})).n === 0) await tools.s.write({{n: 1}}); return 'done'"
    waiting = agent.execute(code, resume=failed["run"], background=background)
    assert [(call["tool"], call["args"]) for call in waiting["plan"]["calls"]] == [(f"asked.{gated}", {"n": 0})]
    approve(agent, waiting["run"])
    ended = agent.wait(waiting["run"], wait_ms=30_000) if background else agent.execute(resume=waiting["run"])
    assert ended["value"] == "done" and numbers(server).count(1) == 1
