"""A call's own timeout, its progress, and its session being replaced under it."""

import asyncio
from pathlib import Path

import psutil
import pytest
from anyio.to_thread import run_sync

from callsheet.config.entries import connector_of
from callsheet_connectors.outcomes import Attempt, Reply, ToolCall
from tests.kit.stage import eventually, is_running

pytestmark = pytest.mark.anyio


def read(connector, args, **options):
    return connector.call(ToolCall("read", args, read_only=True, **options), Attempt())


async def test_a_call_has_its_own_timeout_and_the_message_names_its_setting(stage, connect):
    connector = await connect(stage.server().entry, call_timeout_ms=100)
    assert isinstance(await read(connector, {"wait_ms": 300}, timeout_s=20), Reply)
    failure = await read(connector, {"hold": 1}, timeout_s=0.05, timeout_setting="limits.job.callTimeoutMs")
    assert failure.message == "s did not answer within 50 ms (limits.job.callTimeoutMs)."


async def test_progress_keeps_only_its_own_call_alive_and_is_redacted(stage, connect):
    connector = await connect(stage.server().entry | {"env": {"API_KEY": "T0PSECRET"}})
    assert await connector.ready() is None
    reports, args = [], {"progress": ["using T0PSECRET", *[None] * 9], "wait_ms": 150}
    reporting, silent = await asyncio.gather(
        read(connector, args, timeout_s=1, on_progress=lambda *report: reports.append(report)),
        read(connector, {"wait_ms": 1500}, timeout_s=1),
    )
    assert isinstance(reporting, Reply) and silent.code == "timeout"
    assert reports == [(1, 10, "using [redacted]"), *((step, 10, None) for step in range(2, 11))]


async def test_a_call_times_out_once_its_progress_stops(stage, connect):
    connector = await connect(stage.server().entry)
    assert await connector.ready() is None
    assert (await read(connector, {"progress": ["begun"], "hold": 1}, timeout_s=0.2)).code == "timeout"


async def test_an_observer_that_fails_costs_the_call_nothing(stage, connect, caplog):
    connector = await connect(stage.server().entry)
    assert isinstance(await read(connector, {"progress": ["begun"]}, on_progress=lambda *report: 1 / 0), Reply)
    assert "ZeroDivisionError" in caplog.text


async def test_a_retired_session_is_closed_only_after_its_long_call(stage, connect):
    server = stage.server()
    connector = await connect(server.entry, call_timeout_ms=100)
    long_call = asyncio.create_task(read(connector, {"wait_ms": 2000}, timeout_s=60))
    await run_sync(eventually, lambda: server.events("called"))
    process = psutil.Process(server.events("started")[0]["pid"])
    process.suspend()
    assert [(await read(connector, {})).code for _ in range(2)] == ["timeout"] * 2
    await run_sync(eventually, lambda: connector.session_token == "")
    process.resume()
    assert isinstance(await long_call, Reply)
    await run_sync(eventually, lambda: not is_running(process))


@pytest.mark.parametrize(("written", "rate"), [(None, None), (5, 5.0), (0.5, 0.5), ("2", 2.0)])
def test_an_entry_may_set_its_pace(written, rate):
    spec = connector_of("s", {"command": "server", "maxCallsPerSecond": written}, Path("config.json"))
    assert spec.max_calls_per_second == rate and spec.target.command == "server"


@pytest.mark.parametrize("written", [0, -1, True, "fast", "nan", "inf", [1]])
def test_a_pace_must_be_a_positive_number(written):
    spec = connector_of("s", {"command": "server", "maxCallsPerSecond": written}, Path("config.json"))
    assert "maxCallsPerSecond" in spec.target.problem
