"""What a connector says of a write, against what the server's diary says."""

import asyncio

import pytest
from anyio.to_thread import run_sync

from callsheet_connectors.mcp import continuations
from callsheet_connectors.outcomes import Attempt, Reply, ToolCall
from tests.kit.stage import eventually

pytestmark = pytest.mark.anyio


async def write(connector, **args):
    return await connector.call(ToolCall("write", args, read_only=False), Attempt())


@pytest.mark.parametrize("http", [False, True])
async def test_an_error_that_may_follow_the_effect_leaves_a_write_unknown(stage, connect, http):
    server = stage.server(http=http)
    connector = await connect(server.entry)
    faults = [{"rpc_error": code} for code in (-32000, -32001, -32603, 1)]
    if http:
        faults += [{"status": status, "headers": {"location": "/done"}} for status in (301, 302, 303, 502)]
    for fault in faults:
        failure = await write(connector, **fault, after_effect=True)
        assert (failure.code, failure.effect) == ("outcome_unknown", "unknown"), fault
    assert (await write(connector, rpc_error=-32601)).effect == "failed"
    assert len(server.written) == len(faults)


async def test_continuations_are_followed_for_as_long_as_they_come(stage, connect, monkeypatch):
    monkeypatch.setattr(continuations, "_WAIT_S", (0.001, 0.002))
    server = stage.server()
    assert isinstance(await write(await connect(server.entry), continuations=30), Reply)
    assert [each["callbacks"] for each in server.events("continued")] == list(range(30)) and len(server.written) == 1


async def test_endless_continuations_slow_down_and_end_unknown_at_the_timeout(stage, connect):
    server = stage.server()
    connector = await connect(server.entry, call_timeout_ms=1000)
    assert await connector.ready() is None
    failure = await write(connector, continuations=10**6)
    assert failure.effect == "unknown" and "1,000 ms" in failure.message and len(server.events("continued")) <= 5


@pytest.mark.parametrize(
    "fault",
    [
        {"rpc_error": -32602},
        {"status": 400},
        {"status": 404},
        {"status": 429},
        {"result": {"resultType": "input_required", "inputRequests": {"name": {"method": "elicitation/create"}}}},
    ],
)
async def test_a_write_whose_continuation_is_refused_is_unknown_and_not_sent_afresh(stage, connect, fault):
    server = stage.server(http=True)
    failure = await write(await connect(server.entry), continuations=1, **fault)
    assert failure.effect == "unknown" and len(server.events("continued")) == 1


@pytest.mark.parametrize("http", [False, True])
async def test_a_write_whose_server_dies_between_continuations_is_unknown(stage, connect, http):
    server = stage.server(http=http)
    connector = await connect(server.entry)
    writing = asyncio.create_task(write(connector, continuations=10**6))
    await run_sync(eventually, lambda: len(server.events("continued")) >= 3)
    await connector.call(ToolCall("read", {"exit": 1}, read_only=True), Attempt())
    assert (await writing).effect == "unknown" and len(server.events("started")) == 1


async def test_an_error_that_is_too_large_to_take_is_still_not_applied(stage, connect):
    failure = await write(await connect(stage.server().entry), error="x" * 2**24)
    assert (failure.code, failure.effect) == ("result_too_large", "failed")
