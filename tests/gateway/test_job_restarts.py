"""Jobs on SQLite, when their gateway ends or is killed."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from callsheet.records import deliveries
from callsheet.records import job_documents as jobs
from callsheet.records.record import read_record
from tests.kit.clients import WebClient
from tests.kit.faults import arm, calls_to, numbers, release
from tests.kit.jobs import HELD_READ, HELD_WRITE, SOON, end_of, jobs_on, statuses, wait
from tests.kit.stage import eventually

needs_sigterm = pytest.mark.skipif(sys.platform == "win32", reason="It needs SIGTERM.")


def test_when_a_stdio_gateway_ends_its_job_is_interrupted_and_resumes_as_a_job(stage, open_agent, server):
    client = stage.serve(stage.config({"s": server}, limits=SOON))
    run = client.execute(HELD_READ, background=True)["run"]
    eventually(lambda: calls_to(server, "read"))
    client.process.stdin.close()
    assert client.process.wait(30) == 0
    agent = open_agent({"s": server}, limits=SOON)
    stopped = agent.wait(run)
    assert stopped["error"]["code"] == "interrupted" and statuses(stopped) == {1: "applied"}
    assert f'resume: "{run}"' in stopped["error"]["hint"]
    resumed = agent.execute(resume=run)
    assert resumed["state"] == "running"
    release(server)
    assert agent.end_of(resumed)["value"] == "done" and numbers(server) == [1, 2]


def test_when_a_stdio_gateway_is_killed_its_job_has_the_write_in_doubt(stage, open_agent, server):
    client = stage.serve(stage.config({"s": server}, limits=SOON))
    run = client.execute(HELD_WRITE, background=True)["run"]
    eventually(lambda: len(server.written) == 2)
    client.process.kill()
    client.process.wait()
    agent = open_agent({"s": server})
    (listed,) = agent.wait()["jobs"]
    assert (listed["code"], listed["writes"]) == ("interrupted", {"applied": 1, "unknown": 1})
    assert statuses(agent.wait(run)) == {1: "applied", 2: "unknown"}
    repeat = agent.execute(HELD_WRITE, background=True)
    assert (repeat["error"]["code"], repeat["run"]) == ("resume_failed", run)
    assert agent.execute(resume=run, settle={"2": "applied"})["ok"] and numbers(server) == [1, 2, 3]


@needs_sigterm
def test_an_endpoint_lets_a_sent_write_finish_and_takes_its_job_up_again(stage, server):
    config = stage.config({"s": server}, limits=SOON)
    endpoint = stage.serve_http(config)
    started = WebClient(endpoint.port).handshake().execute(HELD_WRITE, background=True)
    eventually(lambda: len(server.written) == 2)
    assert (jobs_on(endpoint), jobs_on(endpoint, "waiting")) == (1, 0)
    endpoint.terminate()
    eventually(lambda: WebClient(endpoint.port).fetch("/healthz")[0] == 503)
    release(server)
    assert endpoint.wait(30) == 0 and numbers(server) == [1, 2]
    endpoint = stage.serve_http(config)
    envelope = end_of(WebClient(endpoint.port).handshake(), started)
    assert (envelope["run"], envelope["writes"], envelope["calls"]) == (started["run"], {"applied": 3}, {"s.write": 3})
    assert numbers(server) == [1, 2, 3] and jobs_on(endpoint) == 0


def test_a_waiting_job_survives_a_kill_of_its_endpoint(stage, server):
    config = stage.config({"s": server}, policy={"writes": "ask"})
    endpoint = stage.serve_http(config)
    waiting = WebClient(endpoint.port).handshake().execute("return tools.s.write({n: 1})", background=True)
    endpoint.kill()
    endpoint.wait()
    endpoint = stage.serve_http(config)
    eventually(lambda: jobs_on(endpoint, "waiting"))
    stage.command("approve", "--yes", waiting["run"], "--config", config)
    assert wait(WebClient(endpoint.port).handshake(), waiting["run"])["value"] == {"n": 1} and numbers(server) == [1]


def killed_with_a_job(stage, server):
    config = stage.config({"s": server}, limits=SOON)
    endpoint = stage.serve_http(config)
    started = WebClient(endpoint.port).handshake().execute(HELD_READ, background=True)
    eventually(lambda: calls_to(server, "read"))
    # A write's outcome is stored while the next read is under way, and a kill before that would leave it unknown.
    eventually(lambda: "applied" in stage.logged(started["run"], config)["writes"])
    endpoint.kill()
    endpoint.wait()
    return config, started


def test_a_job_whose_server_was_changed_ends_with_its_receipts(stage, server):
    config, started = killed_with_a_job(stage, server)
    other = stage.server(http=True)
    config.write_text(stage.config({"s": other}).read_text())
    envelope = end_of(WebClient(stage.serve_http(config).port).handshake(), started)
    assert envelope["error"]["code"] == "resume_failed" and "another server" in envelope["error"]["message"]
    assert (envelope["run"], statuses(envelope), other.written) == (started["run"], {1: "applied"}, [])
    assert stage.logged(started["run"], config)["state"] == "failed"


def test_a_job_that_was_resumed_while_its_endpoint_was_down_is_not_taken_up(stage, open_agent, server):
    config, started = killed_with_a_job(stage, server)
    release(server)
    resumed = open_agent({"s": server}).run(resume=started["run"])
    assert resumed["ok"], resumed
    endpoint = stage.serve_http(config)
    assert end_of(WebClient(endpoint.port).handshake(), started)["run"] == resumed["run"]
    eventually(lambda: not jobs_on(endpoint))
    assert numbers(server) == [1, 2]


def test_a_job_whose_endpoint_never_comes_back_can_be_cancelled_and_resumed(stage, open_agent, server):
    _, started = killed_with_a_job(stage, server)
    agent = open_agent({"s": server})
    assert agent.wait(started["run"], wait_ms=1)["state"] == "running"
    stopped = agent.wait(started["run"], cancel=True)
    assert stopped["error"]["code"] == "cancelled" and statuses(stopped) == {1: "applied"}
    release(server)
    assert agent.execute(resume=started["run"])["ok"] and numbers(server) == [1, 2]


def test_a_job_that_lost_its_caller_before_it_wrote_is_not_started_twice(stage, open_agent, server):
    code = "await tools.s.read(); await tools.s.write({at: Date.now()}); return 'done'"
    config = stage.config({"s": server})
    endpoint = stage.serve_http(config)
    arm(server, hold=True)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(WebClient(endpoint.port).handshake().execute, code, background=True)
        eventually(lambda: calls_to(server, "read"))
        agent = open_agent({"s": server})
        (job,) = agent.wait()["jobs"]
        eventually(lambda: agent.portal.call(read_record, agent.gateway.for_operator().store, job["run"]))
        endpoint.kill()
        endpoint.wait()
    again = agent.execute(code, background=True)
    assert (again["error"]["code"], again["run"], server.written) == ("resume_failed", job["run"], [])
    assert "wait_for_run" in again["error"]["hint"]
    assert end_of(WebClient(stage.serve_http(config).port).handshake(), job)["ok"] and len(server.written) == 1


def test_a_lost_job_that_only_plans_stops_no_write(stage, open_agent, server):
    config, code = stage.config({"s": server}, limits=SOON), "await tools.s.read(); await tools.s.write({n: 1})"
    endpoint = stage.serve_http(config)
    arm(server, hold=1)
    WebClient(endpoint.port).handshake().call("execute_read_code", code=code, plan=True, background=True)
    eventually(lambda: calls_to(server, "read"))
    endpoint.kill()
    endpoint.wait()
    assert open_agent({"s": server}).run(code)["ok"] and numbers(server) == [1]


def test_a_job_whose_answer_was_cancelled_stays_lost_after_it_is_taken_up(stage, open_agent, server):
    code = "await tools.s.write({at: Date.now(), hold: true})"
    config = stage.config({"s": server}, limits=SOON)
    endpoint = stage.serve_http(config)
    started = WebClient(endpoint.port).handshake().execute(code, background=True)
    eventually(lambda: server.written)
    agent = open_agent({"s": server})
    agent.portal.call(
        lambda: deliveries.note_for(agent.gateway.for_operator().store, started["run"], is_delivered=False)
    )
    endpoint.kill()
    endpoint.wait()
    client = WebClient(stage.serve_http(config).port).handshake()
    assert end_of(client, started)["error"]["code"] == "outcome_unknown"
    assert client.execute(code)["error"]["code"] == "resume_failed" and len(server.written) == 1


@pytest.mark.parametrize("has_asked", [False, True])
def test_a_job_that_was_taken_up_is_known_only_to_an_agent_that_had_its_id(stage, open_agent, server, has_asked):
    code = "await tools.s.read({hold: 1}); await tools.s.write({at: Date.now()})"
    config = stage.config({"s": server})
    endpoint = stage.serve_http(config)
    client = WebClient(endpoint.port).handshake()
    client.start(code, background=True)
    eventually(lambda: calls_to(server, "read"))
    agent = open_agent({"s": server})
    (job,) = agent.wait()["jobs"]
    store = agent.gateway.for_operator().store
    eventually(lambda: agent.portal.call(read_record, store, job["run"]))
    agent.portal.call(store.commit, [jobs.shown(job["run"], 0)])  # An answer was made, and dies with its gateway.
    endpoint.kill()
    endpoint.wait()
    if has_asked:
        agent.wait(job["run"], wait_ms=1)
    release(server)
    stage.serve_http(config)
    eventually(lambda: agent.wait()["jobs"][0]["state"] == "ok")
    assert (agent.run(code)["ok"], len(server.written)) == ((True, 2) if has_asked else (False, 1))


def test_a_job_has_its_record_before_its_first_answer(open_agent, server):
    agent = open_agent({"s": server}, limits={"waitMs": 1})
    started = agent.execute(HELD_READ, background=True)
    assert agent.portal.call(read_record, agent.gateway.for_operator().store, started["run"]) is not None
