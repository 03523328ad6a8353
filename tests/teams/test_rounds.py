"""A stateless client comes back only ten times for one call, so a run that asks more often becomes a job."""

import json
import os

import mcp_types as types
import pytest
from mcp import Client, StdioServerParameters

from tests.kit.jobs import end_of, wait
from tests.kit.stage import CALLSHEET
from tests.kit.team import ASKING, TOKENS, Stateless

APPROVE = {"action": "accept", "content": {"approve": True}}


def removing(count):
    return f"for (let n = 0; n < {count}; n++) await tools.s.remove({{n}}); return 'done'"


def approving(team):
    return Stateless(team.port, TOKENS["ann"], lambda _: APPROVE)


@pytest.mark.anyio
async def test_the_sdk_s_client_follows_eighteen_questions_to_the_end(stage):
    asked = []

    async def answer(context, params):
        asked.append(params.message)
        return types.ElicitResult(action="accept", content={})

    argv = [*CALLSHEET[1:], "serve", "--config", str(stage.config({"s": ASKING}))]
    gateway = StdioServerParameters(command=CALLSHEET[0], args=argv, env=os.environ | stage.env)
    async with Client(gateway, mode="2026-07-28", elicitation_callback=answer) as client:
        call = "execute_code", {"code": removing(18)}
        while "ok" not in (envelope := json.loads((await client.call_tool(*call)).content[0].text)):
            call = "wait_for_run", {"run": envelope["run"]}
    assert (envelope["value"], envelope["writes"], len(asked)) == ("done", {"applied": 18}, 18)


@pytest.fixture
def two_rounds(monkeypatch):
    monkeypatch.setattr("callsheet.serve.rounds._MOST_ROUNDS", 2)


@pytest.mark.usefixtures("two_rounds")
def test_a_run_that_has_become_a_job_is_listed_and_can_be_cancelled_or_sent_again(open_team):
    ann = approving(open_team({"s": ASKING}))
    job = ann.execute(removing(3))
    assert job["writes"] == {"applied": 2}
    assert [each["run"] for each in wait(ann)["jobs"]] == [job["run"]]
    assert end_of(ann, job)["writes"] == {"applied": 3}
    again = ann.execute(removing(3))
    assert end_of(ann, wait(ann, again["run"], cancel=True))["error"]["code"] == "cancelled"


@pytest.mark.usefixtures("two_rounds")
@pytest.mark.parametrize("questions", [0, 1, 2, 3])
def test_prompts_count_as_rounds_and_the_job_makes_each_write_once(stage, open_team, questions):
    server = stage.server()
    team = open_team({"s": ASKING, "w": server}, policy={"ask": ["w.write"]})
    ann = approving(team)
    writes = "for (const n of [1, 2, 3]) await tools.w.write({n})"
    job = ann.execute(f"for (let n = 0; n < {questions}; n++) await tools.s.remove({{n}}); {writes}")
    assert len(ann.asked) == 2 and "ok" not in job
    while job["state"] != "waiting":
        job = wait(ann, job["run"])
    assert stage.command("approve", job["run"], "--yes", "--config", team.config).returncode == 0
    envelope = end_of(ann, job)
    assert envelope["writes"] == {"applied": questions + 3} and server.written == [{"n": n} for n in (1, 2, 3)]


@pytest.mark.usefixtures("two_rounds")
def test_with_jobs_turned_off_the_last_round_gives_a_run_to_resume(stage, open_team):
    server = stage.server()
    ann = approving(open_team({"w": server}, policy={"ask": ["w.write"]}, limits={"maxJobs": 0}))
    envelope = ann.execute("for (const n of [1, 2, 3]) await tools.w.write({n})")
    assert envelope["error"]["code"] == "approval_required" and envelope["writes"]["applied"] == 2
    assert ann.execute("", resume=envelope["run"])["ok"] and len(server.written) == 3


@pytest.mark.usefixtures("two_rounds")
def test_the_last_round_may_come_to_another_replica(stage, open_team, redis):
    team = open_team({"s": ASKING}, store=redis.url)
    ann = Stateless(stage.serve_http(team.config).port, TOKENS["ann"], lambda _: APPROVE)
    ann.answers_go_to = team.port
    job = ann.execute(removing(4))
    assert "ok" not in job and end_of(ann, job)["writes"] == {"applied": 4}
