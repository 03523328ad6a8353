"""A plan that has changed is applied only by someone who has been shown it, whatever is lost or killed in between."""

import json

import pytest
from msgspec.structs import replace

from callsheet.records import job_documents as jobs
from callsheet.records.record import read_record
from tests.kit.clients import WebClient
from tests.kit.faults import answer_with, arm, calls_to, numbers, release
from tests.kit.jobs import SOON, end_of
from tests.kit.person import approve
from tests.kit.stage import eventually
from tests.plans.test_planning import plan_of

# In the plan the first write gives a stand-in, so the test fails there and holds for real.
CHANGES_HALFWAY = "const made = await tools.s.write({n: 1}); await tools.s.write({n: made.n === 1 ? 2 : 0});"
CHANGES_AT_ONCE = "await tools.s.write({n: (await tools.s.read()).n ?? 0})"


def planned_numbers(envelope):
    assert envelope["error"]["code"] == "plan_changed"
    return [call["args"]["n"] for call in envelope["plan"]["calls"]]


def store_of(agent):
    return agent.gateway.for_operator().store


def reopen(agent, run):
    """As if the job's gateway had died after it stored the end of its record, and before that of the job."""
    job = agent.portal.call(jobs.read, store_of(agent), run)
    running = replace(job, state="running", result=None, process=jobs.NOBODY)
    assert agent.portal.call(store_of(agent).commit, jobs.updated(running, from_process=job.process))


def lose_envelope(agent, run):
    """Applies the plan, and gives the id of the run that did."""
    delivery = agent.begin(resume=run)
    assert agent.portal.call(delivery.result).code == "plan_changed"
    agent.portal.call(delivery.set_delivered, False)
    return delivery.run.id


@pytest.mark.parametrize("code", [CHANGES_HALFWAY, CHANGES_AT_ONCE])
def test_a_job_that_is_taken_up_does_not_apply_the_plan_that_it_had_changed(stage, open_agent, server, code):
    agent, config = open_agent({"s": server}), stage.config({"s": server})
    plan = plan_of(agent, code)["run"]
    if code is CHANGES_AT_ONCE:
        answer_with(server, {"n": 2})
    client = WebClient((endpoint := stage.serve_http(config)).port).handshake()
    changed = end_of(client, client.execute("", resume=plan, background=True))
    written = numbers(server)
    if code is CHANGES_AT_ONCE:
        answer_with(server, {"n": 2})
    endpoint.kill()
    reopen(agent, changed["run"])
    client = WebClient(stage.serve_http(config).port).handshake()
    again = end_of(client, {"run": changed["run"]})
    assert planned_numbers(changed) == planned_numbers(again) == [2] and numbers(server) == written
    if code is CHANGES_AT_ONCE:
        answer_with(server, {"n": 2})
    assert end_of(client, client.execute("", resume=again["run"]))["ok"] and numbers(server) == [*written, 2]


def test_a_job_that_is_killed_while_it_plans_again_sends_none_of_what_it_had_listed(stage, open_agent, server):
    agent, config = open_agent({"s": server}), stage.config({"s": server}, limits=SOON)
    plan = plan_of(agent, CHANGES_HALFWAY + "if (made.n === 1) await tools.s.read()")["run"]
    endpoint = stage.serve_http(config)
    arm(server, after=1, hold=1)
    started = WebClient(endpoint.port).handshake().execute("", resume=plan, background=True)

    def has_stored_the_new_write():
        record = agent.portal.call(read_record, store_of(agent), started["run"])
        return record and any(entry.args_json == '{"n":2}' for entry in record.entries)

    eventually(lambda: calls_to(server, "read") and has_stored_the_new_write())
    endpoint.kill()
    endpoint.wait()
    release(server)
    client = WebClient(stage.serve_http(config).port).handshake()
    changed = end_of(client, started)
    assert planned_numbers(changed) == [2] and numbers(server) == [1]
    assert end_of(client, client.execute("", resume=changed["run"]))["ok"] and numbers(server) == [1, 2]


def test_a_job_that_was_reported_as_interrupted_shows_the_plan_that_it_had_changed(open_agent, server):
    first = open_agent({"s": server})
    changed = first.end_of(first.execute(resume=plan_of(first, CHANGES_HALFWAY)["run"], background=True))
    first.close()
    reopen(writer := open_agent({"s": server}), changed["run"])
    assert writer.wait(changed["run"])["error"]["code"] == "interrupted"
    shown = writer.end_of(writer.execute(resume=changed["run"]))
    assert planned_numbers(shown) == [2] and numbers(server) == [1]
    assert writer.end_of(writer.execute(resume=shown["run"]))["ok"] and numbers(server) == [1, 2]


def test_a_changed_plan_whose_envelope_was_lost_is_shown_before_it_is_applied(writer, server):
    plan = plan_of(writer, CHANGES_HALFWAY)["run"]
    lose_envelope(writer, plan)
    refused = writer.run(resume=plan)
    assert refused["error"]["code"] == "resume_failed"
    shown = writer.run(resume=refused["run"])
    assert planned_numbers(shown) == [2] and shown["writes"] == {"replayed": 1} and numbers(server) == [1]
    assert writer.run(resume=shown["run"])["ok"] and numbers(server) == [1, 2]


def test_a_changed_plan_that_a_person_has_approved_counts_as_seen(open_agent, server):
    asker = open_agent({"s": server}, policy={"writes": "ask"})
    approve(asker, plan := plan_of(asker, CHANGES_HALFWAY)["run"])
    approve(asker, changed := lose_envelope(asker, plan))
    assert asker.run(resume=changed)["ok"] and numbers(server) == [1, 2]


def test_a_job_that_had_made_its_plan_gives_that_plan_when_it_is_taken_up(stage, open_agent, server):
    endpoint = stage.serve_http(config := stage.config({"s": server}))
    client = WebClient(endpoint.port).handshake()
    answer = client.call("execute_read_code", code=CHANGES_HALFWAY, plan=True, background=True)
    planned = end_of(client, json.loads(answer["content"][0]["text"]))
    endpoint.kill()
    reopen(open_agent({"s": server}), planned["run"])
    again = end_of(WebClient(stage.serve_http(config).port).handshake(), {"run": planned["run"]})
    assert again["ok"] and again["plan"] == planned["plan"] and server.written == []
