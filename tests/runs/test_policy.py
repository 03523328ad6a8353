"""What may go out, and who is asked."""

import asyncio
import json

import mcp_types as types
import pytest
from mcp import Client, StdioServerParameters

from callsheet.catalog.tool import Tool
from callsheet.config.model import CallerPolicy, PolicySettings
from callsheet.core.policy import Policy
from callsheet.runs import asking
from tests.kit.stage import CALLSHEET

READ, BOTH = {"readOnlyHint": True}, {"readOnlyHint": True, "destructiveHint": True}
THREE_WRITES = (
    "const seen = []; for (const n of [1, 2, 3]) seen.push(await tools.s.write({n}).then(() => n, (e) => "
    "e.code)); return seen"
)


@pytest.mark.parametrize(
    ("hints", "base", "narrower", "expected"),
    [
        (READ, {"writes": "deny"}, None, (True, "allow")),
        (BOTH, {"writes": "ask"}, None, (False, "ask")),
        ({"readOnlyHint": "true"}, {}, None, (False, "allow")),
        ({}, {"read": ["c.get_*"], "writes": "deny"}, None, (True, "allow")),
        (READ, {"read": ["*"], "write": ["c.*"]}, None, (False, "allow")),
        (READ, {"ask": ["*"], "deny": ["c.get_?"]}, None, (True, "deny")),
        (READ, {"deny": ["C.*", "c.get"]}, None, (True, "allow")),
        ({}, {"writes": "deny"}, {"writes": "allow"}, (False, "deny")),
        (READ, {}, {"ask": ["c.*"]}, (True, "ask")),
    ],
)
def test_the_strictest_rule_wins(hints, base, narrower, expected):
    tool = Tool.from_listing("c", {"name": "get_x", "annotations": hints})
    policy = Policy(PolicySettings(**base), narrower and CallerPolicy(**narrower))
    assert (policy.is_read(tool), policy.verdict(tool)) == expected


def test_a_refused_call_reaches_no_server_by_any_spelling(stage, open_agent):
    server = stage.server()
    agent = open_agent({"my-s": server}, policy={"deny": ["my-s.odd-*"]})
    for call in ("tools['my-s']['odd-name']", "tools.my_s.odd_name", "tools.my_s.odd_name.raw"):
        assert agent.error(f"await {call}()")["code"] == "denied"
    assert agent.error("await tools.my_s.write.raw()", read_only=True)["code"] == "write_refused"
    assert server.events("called") == [] and "denied by policy" in agent.search(query="odd name")


def test_the_clock_stands_still_while_a_person_decides(stage, open_agent):
    async def ponder(question):
        await asyncio.sleep(1.5)
        return "call"

    agent = open_agent({"s": stage.server()}, policy={"writes": "ask"})
    agent.value("await tools.s.read()")
    assert agent.run("await tools.s.write()", ask=ponder, timeout_ms=1200)["writes"] == {"applied": 1}


def test_a_prompt_that_lapses_leaves_the_run_waiting(stage, open_agent, monkeypatch):
    monkeypatch.setattr(asking, "PROMPT_LAPSES_S", 0.05)
    agent = open_agent({"s": stage.server()}, policy={"writes": "ask"})
    assert agent.error("await tools.s.write()", ask=lambda _: asyncio.Event().wait())["code"] == "approval_required"


def test_an_approval_on_the_command_line_covers_those_calls_once(stage, open_agent):
    server = stage.server()
    agent = open_agent({"s": server}, policy={"ask": ["s.write"]})
    both = "await Promise.all(['\\x1b[2J', 'b'].map((text) => tools.s.write({text, id: crypto.randomUUID()})));"
    waiting = agent.run(f"try {{ {both} }} catch {{}}")
    assert f"callsheet approve {waiting['run']}" in waiting["error"]["hint"]
    unasked = stage.command("approve", waiting["run"], "--config", agent.config)
    assert (
        unasked.returncode == 2
        and "\\u001b[2J" in unasked.out
        and "\x1b" not in unasked.out
        and "s.write: 2 calls" in unasked.out
    )
    assert stage.command("approve", waiting["run"], "--yes", "--config", agent.config).returncode == 0
    more = agent.run(both + "await tools.s.write({text: 'c'})", resume=waiting["run"])
    assert (more["error"]["code"], server.written) == ("approval_required", [])
    assert stage.command("deny", more["run"], "--config", agent.config).returncode == 0
    assert stage.command("approve", more["run"], "--yes", "--config", agent.config).returncode == 1
    assert agent.error(both + "await tools.s.write({text: 'c'})", resume=more["run"])["code"] == "denied"
    assert len(server.written) == 2


def test_an_approval_does_not_cover_other_arguments(stage, open_agent):
    server = stage.server()
    agent = open_agent({"s": server}, policy={"writes": "ask"})
    waiting = agent.run("await tools.s.write({amount: 1})")
    stage.command("approve", waiting["run"], "--yes", "--config", agent.config)
    assert agent.error("await tools.s.write({amount: 1000})", resume=waiting["run"])["code"] == "approval_required"
    assert server.written == []


def sdk_client(stage, server, mode, answer):
    args = [*CALLSHEET[1:], "serve", "--config", str(stage.config({"s": server}, policy={"writes": "ask"}))]
    return Client(
        StdioServerParameters(command=CALLSHEET[0], args=args, env=stage.env), mode=mode, elicitation_callback=answer
    )


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])
async def test_a_real_client_of_either_era_asks_its_person(stage, mode):
    server, prompts, answers = stage.server(), [], []

    async def answer(context, params):
        prompts.append(params.message)
        action = answers.pop(0)
        scope = params.requested_schema["properties"]["scope"]["enum"][1]
        return (
            types.ElicitResult(action="accept", content={"approve": True, "scope": scope})
            if action == "tool"
            else types.ElicitResult(action=action, content={"approve": True})
        )

    async def run(*actions):
        answers.extend(actions)
        return json.loads((await client.call_tool("execute_code", {"code": THREE_WRITES})).content[0].text)

    async with sdk_client(stage, server, mode, answer) as client:
        picked = await run("accept", "decline", "accept")
        assert (picked["value"], picked["writes"], picked["calls"]) == (
            [1, "denied", 3],
            {"applied": 2},
            {"s.write": 2},
        )
        assert all("s.write" in prompt and f'{{"n":{n}}}' in prompt for n, prompt in enumerate(prompts, 1))
        assert (await run("tool"))["value"] == [1, 2, 3]
        dismissed = await run("accept", "cancel")
        assert (dismissed["error"]["code"], dismissed["writes"]) == ("approval_required", {"applied": 1})
    assert [args["n"] for args in server.written] == [1, 3, 1, 2, 3, 1] and answers == []


@pytest.mark.anyio
async def test_a_replayed_or_misplaced_answer_approves_nothing(stage):
    server, yes = stage.server(), {"call1": types.ElicitResult(action="accept", content={"approve": True})}

    async def send(code="await tools.s.write({n: 1})", **more):
        return await client.session.call_tool("execute_code", {"code": code}, allow_input_required=True, **more)

    async with sdk_client(stage, server, "2026-07-28", lambda *_: None) as client:
        state = (await send(input_responses=yes)).request_state
        assert (await send("await tools.s.write({n: 2})", input_responses=yes, request_state=state)).is_error
        assert (await send(input_responses=yes, request_state=state[:-1] + "x")).is_error and server.written == []
        assert not (await send(input_responses=yes, request_state=state)).is_error
        assert (await send(input_responses=yes, request_state=state)).is_error
    assert server.written == [{"n": 1}]
