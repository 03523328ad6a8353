"""Making a plan: what it lists, and where it has to end."""

import json

import pytest

from callsheet.core.problems import CallRefused
from tests.kit.faults import LIMITED, arm, calls_to


def plan_of(agent, code, **arguments):
    return agent.execute(code, read_only=True, plan=True, **arguments)


def test_reads_are_real_and_no_write_is_sent(writer, server):
    code = """const {count} = await tools.s.count();
        await Promise.all([1, 2].map((n) => tools.s.write({n, count})));
        await tools.s.write.raw({n: 3}); return 'end'"""
    envelope = plan_of(writer, code)
    assert (envelope["value"], envelope["plan"]["writes"]) == ("end", {"s.write": 3}) and "writes" not in envelope
    assert [call["args"] for call in envelope["plan"]["calls"]] == [
        {"n": 1, "count": 1},
        {"n": 2, "count": 1},
        {"n": 3},
    ]
    assert calls_to(server, "write") == 0


def test_a_write_that_the_program_does_not_await_is_not_sent_either(writer, server):
    envelope = plan_of(writer, "tools.s.write({n: 1}); setTimeout(() => tools.s.write({n: 2}), 0); await sleep(50)")
    assert envelope["plan"]["writes"] == {"s.write": 2} and calls_to(server, "write") == 0


def test_stand_ins_are_shown_whole_in_text_and_in_what_is_returned(writer):
    code = """const made = await tools.s.write({n: 1});
        await tools.s.write({id: made.id, text: `#${made.list[0].name}`, all: [made]}); console.log(made.id);
        return {id: made.id}"""
    envelope = plan_of(writer, code)
    assert envelope["plan"]["calls"][1]["args"] == {
        "id": "<write 1>.id",
        "text": "#<write 1>.list[0].name",
        "all": ["<write 1>"],
    }
    assert (envelope["value"], envelope["logs"]) == ({"id": "<write 1>.id"}, ["<write 1>.id"])


@pytest.mark.parametrize(
    ("use", "why"),
    [
        ("for (const item of made.items) {}", "iterates over <write 1>.items"),
        ("const copy = {...made}", "iterates over <write 1>"),
        ("made.items.map((item) => item)", "calls <write 1>.items.map"),
        ("made.count * 2", "computes with <write 1>.count"),
        ("try { made.count * 2 } catch {}", "computes with <write 1>.count"),
        ("await tools.s.read({id: made.id})", "s.read"),
        ("while ((await tools.s.read({job: 1})).state !== 'done') await sleep(1000)", "keeps asking s.read"),
    ],
)
def test_a_plan_ends_where_the_program_needs_a_real_result(writer, server, use, why):
    envelope = plan_of(writer, f"const made = await tools.s.write({{n: 1}});\n{use};\nawait tools.s.write({{n: 2}})")
    assert envelope["ok"] and envelope["plan"]["writes"] == {"s.write": 1}
    assert why in envelope["plan"]["partial"] and "line 2" in envelope["plan"]["partial"].lower()
    assert calls_to(server, "write") == 0


def test_each_write_is_checked_against_policy_and_its_schema(open_agent, server):
    agent = open_agent({"s": server}, policy={"deny": ["s.write"], "write": ["s.typed"]})
    assert plan_of(agent, "await tools.s.write()")["error"]["code"] == "denied"
    assert plan_of(agent, "await tools.s.typed({size: 1})")["error"]["code"] == "invalid_args"
    code = "const made = await tools.s.typed({title: 'a'}); await tools.s.typed({title: 'b', size: made.size})"
    assert plan_of(agent, code)["plan"]["writes"] == {"s.typed": 2}


def test_a_plan_that_failed_cannot_be_applied(writer, server):
    arm(server, **LIMITED)
    envelope = plan_of(writer, "await tools.s.write({n: 1}); await tools.s.read(); await tools.s.write({n: 2})")
    assert envelope["error"]["code"] == "rate_limited" and not envelope.keys() & {"run", "plan"}


def test_a_large_plan_shows_every_tool_in_little_room(open_agent, server):
    agent = open_agent({"s": server}, policy={"write": ["s.typed"]})
    code = """for (let n = 0; n < 1999; n++) { await tools.s.write({n, text: 'é'.repeat(n)}); await sleep(500) }
        await tools.s.typed({title: 'last'.repeat(5000)})"""
    plan = plan_of(agent, code)["plan"]
    assert plan["writes"] == {"s.write": 1999, "s.typed": 1}
    assert {call["tool"] for call in plan["calls"]} == {"s.write", "s.typed"}
    assert len(json.dumps(plan["calls"], ensure_ascii=False, separators=(",", ":")).encode()) <= 3000


def test_a_plan_holds_no_more_writes_than_a_job_may_make(open_agent, server):
    agent = open_agent({"s": server}, limits={"maxWrites": 2, "job": {"maxWrites": 5}})
    loop = "for (let n = 0; n < inputs.count; n++) await tools.s.write({n})"
    assert plan_of(agent, loop, inputs={"count": 5})["plan"]["writes"] == {"s.write": 5}
    assert plan_of(agent, loop, inputs={"count": 6})["error"]["code"] == "budget_exceeded"


def test_asking_for_a_plan_of_the_writing_tool_sends_nothing(stage, writer, server):
    client = stage.serve(writer.config)
    refused = client.call("execute_code", code="await tools.s.write()", plan=True)
    assert "execute_read_code" in str(refused) and server.written == []


def test_resuming_a_plan_that_is_still_being_made_is_refused(open_agent, server):
    agent = open_agent({"s": server}, limits={"waitMs": 50})
    running = plan_of(agent, "await tools.s.read({hold: 1}); await tools.s.write()", background=True)
    with pytest.raises(CallRefused) as refusal:
        agent.execute(resume=running["run"])
    assert refusal.value.problem.code == "resume_failed" and server.written == []


def test_a_plan_that_ends_at_an_unannotated_read_says_what_mends_that(open_agent, stage):
    agent = open_agent({"db": stage.server_of([{"name": name} for name in ("read_query", "write_query")])})
    for name, is_named in (("read_query", True), ("write_query", False)):
        planned = plan_of(agent, f"for (const row of await tools.db.{name}()) await tools.db.write_query(row)")
        assert "partial" in planned["plan"] and ("`policy.read`" in planned["hint"]) == is_named
