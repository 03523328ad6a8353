"""A server's question reaches the person whose call it is, and no write is sent twice for it."""

import json
import os
import time

import mcp_types as types
import pytest
from mcp import Client, StdioServerParameters

from tests.kit.agent import warning_codes
from tests.kit.curious import URL, Curious
from tests.kit.jobs import end_of
from tests.kit.outside import reference_server
from tests.kit.stage import CALLSHEET, Stage, eventually
from tests.kit.team import TOKENS, Answering, Stateless, Team

ERAS = ("handshake", "stateless")
ANN = TOKENS["ann"]


def choose(question):
    if "approve" in question.get("requestedSchema", {}).get("properties", ()):
        return {"action": "accept", "content": {"approve": True}}
    return {"action": "accept", **({"content": {"colour": question["message"][-2]}} if "url" not in question else {})}


def chosen(n):
    return {"action": "accept", "content": {"colour": str(n), "size": 3}}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Stage(tmp_path_factory.mktemp("questions")) as stage, Curious() as server:
        servers = {era: server.entry(era) for era in ERAS}
        with Team(stage, servers, policy={"ask": ["stateless.read"]}) as team:
            yield team, server


@pytest.fixture
def curious(shared):
    shared[1].written.clear()
    return shared[1]


@pytest.fixture
def team(shared):
    return shared[0]


@pytest.mark.parametrize("background", [False, True])
@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize("client", [Answering, Stateless])
def test_forms_and_addresses_are_answered_in_runs_and_jobs(team, curious, client, era, background):
    ann, visit = client(team.port, ANN, choose), f"{client.__name__} {era} {background}"
    code = f"""const forms = await Promise.all([1, 2].map(n => tools.{era}.write({{n}})));
        const opened = await tools.{era}.write({{n: 3, url: 1}});
        return [...forms, opened, await tools.{era}.write({{n: '{visit}', visit: 1}})]"""
    envelope = end_of(ann, ann.execute(code, background=background))
    assert envelope["value"] == [chosen(1), chosen(2), {"action": "accept"}, {"action": "accept"}]
    assert envelope["writes"] == {"applied": 4} == {"applied": len(curious.written)}
    assert [each.get("url") for each in ann.asked] == [None, None, URL, URL]
    assert ann.asked[2]["message"] == f"The connector {era} asks, in a call to write:\n\nWhich one for 3?"


@pytest.mark.parametrize(("era", "status"), [("handshake", "unknown"), ("stateless", "failed")])
def test_with_nobody_to_ask_the_call_fails_and_shows_the_question(team, curious, era, status):
    envelope = team.member("ann").execute(f"await tools.{era}.write({{n: 'nobody'}})")
    question = envelope["error"]["details"]["question"]
    assert question["message"] == "Which one for nobody?" and list(question["fields"]) == ["colour", "size"]
    assert envelope["writes"] == {status: 1} and "question_unanswered" in warning_codes(envelope)
    only_forms = Answering(team.port, ANN, choose, modes=["form"])
    assert URL in only_forms.error(f"await tools.{era}.write({{n: 0, url: 1}})")["message"] and not only_forms.asked


def test_the_clocks_stand_still_and_a_question_lapses(open_team, curious):
    def slowly(question):
        if "for 2" not in question["message"]:
            time.sleep(1.2)  # The time is the point: it is longer than the run and the call may take.
            return {"action": "decline"}
        return None

    team = open_team({"s": curious.entry("handshake") | {"callTimeoutMs": 1000}}, limits={"questionTimeoutMs": 2500})
    ann = Answering(team.port, ANN, slowly)
    ann.search()
    assert ann.value("return tools.s.read({n: 1})", timeout_ms=1000) == {"action": "decline"}
    assert "for 3?" in ann.error("await tools.s.read({n: 2}).catch(() => tools.s.read({n: 3}))")["message"]
    assert len(ann.asked) == 2
    assert curious.answers[-1] == {"action": "cancel"}


def test_answers_count_only_from_their_caller_and_a_run_that_is_left_is_guarded(team, curious):
    code = "return tools.handshake.write({n: 7})"
    ann, bob = Stateless(team.port, ANN), Stateless(team.port, TOKENS["bob"])
    asked = ann.call("execute_code", code=code)
    assert ann.execute(code)["error"]["code"] == "resume_failed"
    again = {"name": "execute_code", "arguments": {"code": code}, "requestState": asked["requestState"]}
    assert ann.request("tools/call", again)["result"]["inputRequests"] == asked["inputRequests"]
    again["inputResponses"] = {name: choose(each["params"]) for name, each in asked["inputRequests"].items()}
    assert bob.request("tools/call", again)["result"]["isError"]
    for _ in range(2):  # A client that sends its answers twice gets the same envelope.
        assert ann.envelope_of(ann.ask("tools/call", again))["value"] == chosen(7)
    assert len(curious.written) == 1
    assert Stateless(team.port, ANN, choose).value(code) == chosen(7)


def test_a_question_and_an_approval_follow_each_other_in_one_run(team, curious):
    ann = Stateless(team.port, ANN, choose)
    code = "return [await tools.handshake.write({n: 4}), await tools.stateless.read({n: 5})]"
    assert ann.value(code) == [chosen(4), chosen(5)] and len(curious.written) == 1
    assert [each["message"][:13] for each in ann.asked] == ["The connector", "The agent wan", "The connector"]


def test_a_task_asks_for_input_and_takes_it(team):
    ann = Stateless(team.port, ANN, extensions={"io.modelcontextprotocol/tasks": {}})
    task = {"taskId": ann.call("execute_code", code="return tools.handshake.write({n: 6})", background=True)["taskId"]}
    asked = eventually(lambda: ann.request("tasks/get", task)["result"].get("inputRequests"))
    ann.request(
        "tasks/update", task | {"inputResponses": {name: choose(each["params"]) for name, each in asked.items()}}
    )
    result = eventually(lambda: ann.request("tasks/get", task)["result"].get("result"))
    assert json.loads(result["content"][0]["text"])["value"] == chosen(6)


def test_on_replicas_the_answer_may_go_to_the_other_and_a_dead_one_repeats_nothing(stage, open_team, curious, redis):
    other = open_team({era: curious.entry(era) for era in ERAS}, store=redis.url)
    first = stage.serve_http(other.config)
    code = "return [await tools.handshake.write({n: 1}), await tools.stateless.write({n: 2})]"
    for client in (Answering, Stateless):
        ann = client(first.port, ANN, choose)
        ann.answers_go_to = other.port
        assert ann.value(code) == [chosen(1), chosen(2)]
        job, ann.port = ann.execute(f"await sleep(100); {code}", background=True), other.port
        assert end_of(ann, job)["value"] == [chosen(1), chosen(2)]
    assert len(curious.written) == 8

    ann = Stateless(first.port, ANN, lambda question: first.kill() or (first.wait(), choose(question))[1])
    ann.answers_go_to = other.port
    envelope = ann.execute(code)
    assert envelope["error"]["code"] == "interrupted" and envelope["writes"] == {"unknown": 1}
    assert not other.member("ann").execute("", resume=envelope["run"])["ok"] and len(curious.written) == 9


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])
async def test_the_sdk_s_client_answers_on_stdio(stage, curious, mode):
    async def answer(context, params):
        return types.ElicitResult(action="accept", content={"colour": "8"})

    config = stage.config({"s": curious.entry("handshake")})
    argv = [*CALLSHEET[1:], "serve", "--config", str(config)]
    gateway = StdioServerParameters(command=CALLSHEET[0], args=argv, env=os.environ | stage.env)
    async with Client(gateway, mode=mode, elicitation_callback=answer) as client:
        result = await client.call_tool("execute_code", {"code": "return tools.s.write({n: 8})"})
    assert json.loads(result.content[0].text)["value"] == chosen(8)


def test_server_everything_asks_in_a_call_and_in_a_task(open_team):
    def answer(question):
        fields = question["requestedSchema"]["properties"]
        is_choice = "interpretation" in fields
        content = {"interpretation": fields["interpretation"]["oneOf"][1]["const"]} if is_choice else {"name": "Ada"}
        return {"action": "accept", "content": content}

    ann = Answering(open_team({"all": reference_server("everything", "stdio")}).port, ANN, answer)
    code = """return JSON.stringify(await Promise.all([
        await tools.all.trigger_elicitation_request(),
        tools.all.simulate_research_query({topic: 'python', ambiguous: true})]))"""
    said = ann.value(code)
    assert "Ada" in said and "snake" in said and len(ann.asked) == 2
