"""When a server is started again, and when it is left alone."""

import psutil
import pytest
from anyio.to_thread import run_sync

from callsheet_connectors.faults import Fault
from callsheet_connectors.mcp.backoff import Backoff
from callsheet_connectors.outcomes import Attempt, Reply, ToolCall
from tests.kit.stage import eventually, is_running
from tests.kit.systems import needs_posix


async def read(connector, **args):
    return await connector.call(ToolCall("read", args, read_only=True), Attempt())


@pytest.mark.anyio
async def test_a_stuck_server_is_replaced_and_a_slow_one_is_kept(stage, connect):
    server = stage.server()
    connector = await connect(server.entry, call_timeout_ms=400)
    assert await connector.ready() is None
    assert [(await read(connector, hold=1)).code for _ in range(3)] == ["timeout"] * 3
    assert isinstance(await read(connector), Reply) and len(server.events("started")) == 1

    stuck = psutil.Process(server.events("started")[0]["pid"])
    stuck.suspend()
    assert [(await read(connector)).code for _ in range(2)] == ["timeout"] * 2
    await run_sync(eventually, lambda: not is_running(stuck))
    assert await connector.ready() is None
    assert isinstance(await read(connector), Reply) and len(server.events("started")) == 2


@pytest.mark.anyio
@needs_posix
async def test_a_server_that_will_not_start_is_not_started_for_every_call(stage, connect):
    starts = stage.new_file(".txt", "")
    connector = await connect({"command": "sh", "args": ["-c", f"echo started >> '{starts}'; exit 1"]})
    failures = [await read(connector) for _ in range(50)]
    assert {(failure.code, failure.effect) for failure in failures} == {("unavailable", "unsent")}
    assert [failure.retry_after_ms for failure in failures[:3]] == [None, None, 250]
    assert all(failure.retry_after_ms for failure in failures[3:])
    assert len(starts.read_text().split()) < 10


def test_the_rest_of_a_crashing_process_doubles_up_to_a_limit_and_a_success_ends_it():
    backoff, crash = Backoff(is_process=True), Fault("lost", "exited with code 1")
    waits = [backoff.note_failure(crash, now=0).retry_after_ms for _ in range(10)]
    assert waits == [None, None, 250, 500, 1000, 2000, 4000, 8000, 10_000, 10_000]
    assert backoff.refusal(now=4).retry_after_ms == 6000 and backoff.refusal(now=10) is None
    backoff.note_success()
    assert backoff.refusal(now=4) is None and backoff.note_failure(crash, now=4).retry_after_ms is None


def test_a_url_is_rested_only_for_as_long_as_it_asks():
    backoff = Backoff(is_process=False)
    for _ in range(10):
        backoff.note_failure(Fault("lost", "lost its connection"), now=0)
    assert backoff.refusal(now=0) is None
    backoff.note_failure(Fault("refused", "answered HTTP 429", retry_after_ms=30_000), now=0)
    assert backoff.refusal(now=1).retry_after_ms == 29_000 and backoff.next_background_delay_s(now=0) == 30


@pytest.mark.parametrize(
    ("is_process", "delays_s"), [(True, [1, 2, 4, None, None, None, None]), (False, [1, 2, 4, 8, 16, 32, 60])]
)
def test_attempts_that_nobody_asked_for_slow_down_and_stop_for_a_process(is_process, delays_s):
    backoff = Backoff(is_process=is_process)
    assert [backoff.next_background_delay_s(now=0) for _ in delays_s] == delays_s
