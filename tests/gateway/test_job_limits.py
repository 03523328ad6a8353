"""A job's own limits, those that it takes from runs, and the hints that offer a job."""

import pytest

from callsheet.config.model import Limits
from callsheet.core.allowance import job_allowance
from callsheet.core.problems import CallRefused
from tests.kit.faults import calls_to, numbers, release
from tests.kit.jobs import SOON
from tests.kit.stage import eventually

WRITES = "for (let n = 0; n < 60; n++) await tools.s.write({n})"


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    """A job makes a read again after it has timed out."""
    monkeypatch.setattr("callsheet.runs.backoff._FIRST_WAIT_S", 0.01)


@pytest.mark.parametrize(
    ("limits", "field", "value", "setting"),
    [
        ({}, "timeout_ms", 3_600_000, "job.timeoutMs"),
        ({}, "call_timeout_ms", 600_000, "job.callTimeoutMs"),
        ({}, "host_calls", 20_000, "job.maxHostCalls"),
        ({}, "writes", 2_000, "job.maxWrites"),
        ({"maxWrites": 0}, "writes", 0, "maxWrites"),
        ({"maxWrites": 50}, "writes", 50, "maxWrites"),
        ({"maxHostCalls": 500}, "host_calls", 500, "maxHostCalls"),
        ({"maxWrites": 5, "job": {"maxWrites": 9}}, "writes", 9, "job.maxWrites"),
        ({"timeoutMs": 1000}, "timeout_ms", 1000, "timeoutMs"),
        ({"timeoutMs": 90_000}, "timeout_ms", 3_600_000, "job.timeoutMs"),
        ({"callTimeoutMs": 1000}, "call_timeout_ms", 1000, "callTimeoutMs"),
        ({"callTimeoutMs": 900_000}, "call_timeout_ms", 900_000, "callTimeoutMs"),
        ({"timeoutMs": 1000, "job": {"timeoutMs": 5000}}, "timeout_ms", 5000, "job.timeoutMs"),
    ],
)
def test_which_limit_binds_a_job(limits, field, value, setting):
    limit = getattr(job_allowance(Limits.model_validate(limits)), field)
    assert (limit.value, limit.setting) == (value, f"limits.{setting}")


def test_a_runs_limit_that_binds_a_job_is_named_with_the_way_to_lift_it(open_agent, stage, server):
    agent = open_agent({"s": server}, limits={"maxWrites": 50})
    hint = agent.end_of(agent.execute(WRITES, background=True))["error"]["hint"]
    for said in (hint, stage.command("doctor", "--config", agent.config).out):
        assert "limits.maxWrites" in said and "limits.job.maxWrites" in said


@pytest.mark.parametrize(
    ("limit", "value", "code", "error"),
    [
        ("maxWrites", 3, WRITES, "budget_exceeded"),
        ("maxHostCalls", 3, "for (;;) await tools.s.read()", "budget_exceeded"),
        ("timeoutMs", 300, "await sleep(60_000)", "deadline_exceeded"),
        ("callTimeoutMs", 100, "await tools.s.read({hold: 1})", "timeout"),
    ],
)
def test_past_a_jobs_limit_the_error_names_it(open_agent, server, limit, value, code, error):
    failed = open_agent({"s": server}, limits={"job": {limit: value}}).execute(code, background=True)["error"]
    assert failed["code"] == error and f"limits.job.{limit}" in failed["message"] + failed.get("hint", "")
    assert "background" not in failed.get("hint", "")


def test_a_job_may_wait_for_longer_than_a_run_but_not_compute_for_longer(open_agent):
    agent = open_agent(limits={"timeoutMs": 400, "job": {"timeoutMs": 60_000}})
    assert agent.execute("await sleep(800)", background=True)["ok"]
    error = agent.execute("await sleep(1); for (;;);", background=True)["error"]
    assert error["code"] == "deadline_exceeded" and "limits.timeoutMs" in error["message"]


def test_jobs_have_a_number_of_their_own_and_take_no_runs_slot(open_agent, server):
    agent = open_agent({"s": server}, limits=SOON | {"maxJobs": 2, "maxConcurrentRuns": 1, "maxQueuedRuns": 0})
    started = [agent.execute("await tools.s.read({hold: 1})", background=True) for _ in range(2)]
    eventually(lambda: calls_to(server, "read") == 2)
    with pytest.raises(CallRefused, match="overloaded") as refused:
        agent.execute("return 1", background=True)
    assert "limits.maxJobs" in refused.value.problem.message and agent.value("return 1") == 1
    release(server)
    assert all(agent.end_of(answer)["ok"] for answer in started)
    assert agent.end_of(agent.execute("return 1", background=True))["ok"]


def test_with_jobs_turned_off_none_is_started_or_offered(open_agent, server):
    agent = open_agent({"s": server}, limits={"maxJobs": 0})
    with pytest.raises(CallRefused, match="invalid_args"):
        agent.execute("return 1", background=True)
    assert "background" not in agent.error(WRITES)["hint"]


def test_a_run_that_is_too_large_goes_on_as_a_job(writer, server):
    stopped = writer.execute(WRITES)
    assert f'resume: "{stopped["run"]}" and background: true' in stopped["error"]["hint"]
    assert writer.execute(resume=stopped["run"], background=True)["writes"] == {"applied": 10, "replayed": 50}
    assert numbers(server) == list(range(60))


def test_a_run_that_is_too_slow_is_offered_a_job(open_agent, server):
    agent = open_agent({"s": server}, limits={"callTimeoutMs": 100, "job": {"callTimeoutMs": 9000}})
    assert "background: true" in agent.error("await sleep(9000)", timeout_ms=100)["hint"]
    assert "9 s for each call" in agent.error("await tools.s.read({hold: 1})")["hint"]


@pytest.mark.parametrize(
    ("limits", "code"),
    [
        ({"maxWrites": 2}, WRITES),
        ({"timeoutMs": 200}, "await sleep(9000)"),
        ({"callTimeoutMs": 100}, "await tools.s.read({hold: 1})"),
    ],
)
def test_a_limit_set_for_runs_binds_a_job_too(open_agent, server, limits, code):
    error = open_agent({"s": server}, limits=limits).execute(code, background=True)["error"]
    assert f"limits.{next(iter(limits))}" in error["message"] + error.get("hint", "")
