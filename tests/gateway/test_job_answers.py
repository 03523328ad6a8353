"""What an agent is told of a job, and who is told."""

import json
import time

import pytest

from callsheet.core.problems import CallRefused
from tests.kit.agent import warning_codes
from tests.kit.clients import WebClient
from tests.kit.faults import calls_to, numbers, release
from tests.kit.jobs import HELD_READ, SOON, end_of, wait
from tests.kit.outside import reference_server
from tests.kit.stage import eventually


def test_a_job_that_ends_in_time_gives_the_usual_envelope(writer):
    envelope = writer.execute("console.log('hi'); return tools.s.write({n: 1})", background=True)
    run = envelope.pop("run")
    assert envelope == {
        "ok": True,
        "writes": {"applied": 1},
        "calls": {"s.write": 1},
        "logs": ["hi"],
        "value": {"n": 1},
    }
    assert list(envelope)[-1] == "value" and writer.wait(run)["value"] == {"n": 1}


def test_a_job_outlives_its_request_and_shows_each_line_once(open_agent, server):
    agent = open_agent({"s": server}, limits=SOON)
    answers = [
        agent.execute(f"console.log('first'); try {{ {HELD_READ} }} finally {{ console.log('last') }}", background=True)
    ]
    run = answers[0]["run"]
    eventually(lambda: calls_to(server, "read"))
    answers += [agent.wait(run), agent.wait(run)]
    assert answers[-1].keys() == {"state", "run", "writes", "calls", "hint"} and "wait_for_run" in answers[-1]["hint"]
    assert (answers[-1]["state"], answers[-1]["writes"]) == ("running", {"applied": 1})
    release(server)
    while "ok" not in answers[-1]:
        answers.append(agent.wait(run))
    assert [line for answer in answers for line in answer.get("logs", ())] == ["first", "last"]
    assert (answers[-1]["run"], answers[-1]["value"]) == (run, "done")


def test_lines_already_shown_take_no_room_from_the_last_ones(open_agent, server):
    agent = open_agent({"s": server}, limits=SOON)
    code = """for (let n = 0; n < 150; n++) console.log('x'.repeat(100));
        await tools.s.read({hold: 1}); console.log('why it failed'); oops()"""
    answer = agent.execute(code, background=True)
    eventually(lambda: calls_to(server, "read"))
    assert len(answer.get("logs", []) + agent.wait(answer["run"]).get("logs", [])) == 150
    release(server)
    lines = []
    while "ok" not in answer:
        lines += (answer := agent.wait(answer["run"])).get("logs", [])
    assert lines == ["why it failed"]


def test_a_read_only_job_refuses_writes(writer, server):
    envelope = writer.execute("await tools.s.write()", background=True, read_only=True)
    assert envelope["error"]["code"] == "write_refused" and not server.written


def test_a_failed_job_resumes_as_a_job(open_agent, server):
    agent = open_agent({"s": server})
    loop = "for (let n = 0; n < 70; n++) { await tools.s.write({n}); if (n === 9) BUG }"
    failed = agent.execute(loop, background=True)
    resumed = agent.execute(loop.replace("BUG", ";"), resume=failed["run"])
    assert resumed["writes"] == {"applied": 60, "replayed": 10} and numbers(server) == list(range(70))
    listed = [(job["run"], job["state"], job.get("code")) for job in agent.wait()["jobs"]]
    assert listed == [(resumed["run"], "ok", None), (failed["run"], "failed", "runtime_error")]


def test_resuming_a_job_that_is_still_going_only_waits_for_it(open_agent, server):
    agent = open_agent({"s": server}, limits=SOON)
    run = agent.execute(HELD_READ, background=True)["run"]
    again = agent.execute(resume=run)
    assert (again["state"], again["run"]) == ("running", run)
    with pytest.raises(CallRefused, match="resume_failed"):
        agent.execute("return 1", resume=run)
    release(server)
    assert agent.end_of(again)["ok"] and numbers(server) == [1, 2]


@pytest.mark.parametrize("run", ["r_000000000000", "é", "x" * 500, "of:local"])
def test_an_id_of_no_job_is_not_found(agent, run):
    with pytest.raises(CallRefused) as refused:
        agent.wait(run)
    assert refused.value.problem.code == "not_found"


def test_a_job_is_its_callers_alone(stage, server):
    tokens = {"ann": "a" * 32, "bob": "b" * 32}
    port = stage.serve_http(stage.config({"s": server}, limits=SOON | {"maxJobs": 1}, http={"tokens": tokens})).port
    ann, bob = (WebClient(port, token).handshake() for token in tokens.values())
    started = ann.execute(HELD_READ, background=True)
    run = started["run"]
    assert wait(bob, run)["error"]["code"] == wait(bob, run, cancel=True)["error"]["code"] == "not_found"
    assert wait(bob)["jobs"] == [] and [job["run"] for job in wait(ann)["jobs"]] == [run]
    assert bob.execute("", resume=run)["error"]["code"] == "resume_failed"
    assert ann.execute("return 1", background=True)["error"]["code"] == "overloaded"
    assert end_of(bob, bob.execute("return 1", background=True))["ok"]
    release(server)
    assert end_of(ann, started)["value"] == "done"


def test_the_same_request_is_pointed_to_the_job_that_is_doing_it(open_agent, server, monkeypatch):
    monkeypatch.setattr("callsheet.rules.repeats.RUNNING_COUNTS_AFTER_S", 0)
    agent = open_agent({"s": server}, limits=SOON)
    first = agent.execute(HELD_READ, background=True)
    eventually(lambda: calls_to(server, "read"))
    second = agent.end_of(agent.execute(HELD_READ, background=True))
    assert (second["error"]["code"], second["run"]) == ("resume_failed", first["run"])
    assert "wait_for_run" in second["error"]["hint"] and numbers(server) == [1]
    release(server)
    assert agent.end_of(first)["ok"]
    deliberate = agent.end_of(agent.execute(HELD_READ, background=True))
    assert deliberate["ok"] and not warning_codes(deliberate) and numbers(server) == [1, 2, 1, 2]


@pytest.mark.parametrize("background", [False, True])
def test_a_calls_progress_restarts_its_timeout_and_reaches_the_client(stage, background):
    client = stage.serve(stage.config({"s": stage.server()}, limits={"callTimeoutMs": 1200}))
    code = "await tools.s.read({progress: Array(7).fill('copying'), wait_ms: 250})"
    call = {"name": "execute_code", "arguments": {"code": code, "background": background}}
    assert client.envelope_of(client.ask("tools/call", call | {"_meta": {"progressToken": 1}}))["ok"]
    assert any("of 7, copying" in heard["params"].get("message", "") for heard in client.heard)


def test_run_follows_a_job_to_its_end_with_all_its_lines(stage, server):
    code = """console.log('early'); await sleep(1500);
        for (let n = 0; n < 60; n++) await tools.s.write({n}); console.log('late')"""
    done = stage.command("run", "--job", "-e", code, "--config", stage.config({"s": server}))
    envelope = json.loads(done.out)
    assert (done.returncode, envelope["writes"], envelope["logs"]) == (0, {"applied": 60}, ["early", "late"])


def test_a_job_renames_a_thousand_files_in_one_turn(open_agent, tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for number in range(1000):
        (folder / f"IMG_{number}.txt").write_text(str(number))
    agent = open_agent({"files": reference_server("filesystem", folder)})
    code = """const {content} = await tools.files.list_directory({path: inputs.folder});
        await Promise.all(content.match(/IMG_\\d+\\.txt/g).map((name) => tools.files.move_file({
            source: `${inputs.folder}/${name}`, destination: `${inputs.folder}/${name.replace("IMG_", "photo-")}`})));
        return 'renamed'"""
    envelope = agent.execute(code, inputs={"folder": str(folder)}, background=True)
    assert envelope["ok"] and envelope["writes"] == {"applied": 1000} and len(json.dumps(envelope)) < 300
    assert {file.name: file.read_text() for file in folder.iterdir()} == {f"photo-{n}.txt": str(n) for n in range(1000)}


def test_what_a_jobs_value_names_lasts_as_long_as_its_answer(open_agent, monkeypatch):
    agent = open_agent()
    code = "return {file: await files.create(inputs.text), kept: await results.keep(1), long: 'x'.repeat(1e5)}"
    of_job = agent.end_of(agent.execute(code, inputs={"text": "a"}, background=True))
    of_run = agent.run(code, inputs={"text": "b"})
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 23 * 3600)
    agent.gateway.for_operator().files._sweep()
    reading = """const settled = await Promise.allSettled([
        results.get(inputs.handle), results.get(inputs.value.kept), files.text(inputs.value.file)]);
        return settled.map((each) => each.status)"""
    assert agent.value(reading, inputs=of_job) == ["fulfilled"] * 3
    assert agent.value(reading, inputs=of_run) == ["rejected"] * 3
