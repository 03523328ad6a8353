"""Calls that a server runs as tasks, in both forms."""

import asyncio
import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as LoopbackServer

from callsheet_connectors.outcomes import Attempt, ToolCall

pytestmark = pytest.mark.anyio

EXTENSION = "io.modelcontextprotocol/tasks"
DONE = {"content": [{"type": "text", "text": "done"}]}
WORKING = {"status": "working"}
COMPLETED = {"status": "completed", "result": DONE}


class TaskServer:
    """Its one tool starts a task. Each poll gets the next of `states`, or that HTTP status, and the last repeats."""

    def __init__(self, is_extension):
        self.is_extension, self.states, self.methods = is_extension, [WORKING], []
        self.polled, self.cancelled = asyncio.Event(), asyncio.Event()

    async def serve(self, request):
        message = await request.json()
        if "id" not in message:
            return web.Response(status=202)
        method, params = message["method"], message.get("params", {})
        self.methods.append(method)
        if self.is_extension and method.startswith("tasks/"):
            assert request.headers["mcp-name"] == params["taskId"] == "t1"
        if method == "tasks/get":
            self.polled.set()
            self.state = self.states.pop(0) if len(self.states) > 1 else self.states[0]
            if isinstance(self.state, int):
                return web.Response(status=self.state)
        return web.json_response({"jsonrpc": "2.0", "id": message["id"], **self.answer(method, params)})

    def task(self, state):
        if self.is_extension:
            return {"taskId": "t1", "pollIntervalMs": 20, "resultType": "complete", **state}
        return {"taskId": "t1", "pollInterval": 20, **{key: state[key] for key in state.keys() - {"result", "error"}}}

    def answer(self, method, params):
        match method, self.is_extension:
            case "server/discover", True:
                about = {"supportedVersions": ["2026-07-28"], "capabilities": {"extensions": {EXTENSION: {}}}}
                return {"result": {"resultType": "complete", "ttlMs": 0, "cacheScope": "private", **about}}
            case "initialize", False:
                about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "tasks", "version": "1"}}
                return {"result": {"protocolVersion": "2025-11-25", **about}}
            case "tools/list", _:
                return {"result": {"tools": [{"name": "work", "execution": {"taskSupport": "required"}}]}}
            case "tools/call", True if EXTENSION in json.dumps(params["_meta"]) and "task" not in params:
                return {"result": self.task(WORKING) | {"resultType": "task"}}
            case "tools/call", False if "task" in params:
                return {"result": {"task": self.task(WORKING)}}
            case "tasks/get", _:
                return {"result": self.task(self.state)} if "status" in self.state else self.state
            case "tasks/result", False:
                return {key: self.state[key] for key in self.state.keys() & {"result", "error"}}
            case "tasks/cancel", _:
                self.cancelled.set()
                return {"result": {}}
        return {"error": {"code": -32601, "message": "No such method."}}


@pytest.fixture(params=[False, True], ids=["2025-11-25", "extension"])
async def server(request, connect):
    server, app = TaskServer(request.param), web.Application()
    app.router.add_post("/mcp", server.serve)
    async with LoopbackServer(app, host="127.0.0.1") as listening:
        server.connector = await connect({"url": str(listening.make_url("/mcp"))})
        assert await server.connector.ready() is None
        yield server


def work(server, *states, read_only=False, **options):
    server.states = list(states)
    return server.connector.call(ToolCall("work", {}, read_only=read_only, **options), Attempt())


async def test_a_task_is_followed_to_its_result_through_a_short_outage(server):
    messages, halfway = [], WORKING | {"statusMessage": "halfway"}
    states = (WORKING, 502, halfway, halfway, COMPLETED)
    reply = await work(server, *states, on_progress=lambda progress, total, message: messages.append(message))
    assert reply.result == DONE and messages == [None, "halfway", None]
    assert server.methods.count("tools/call") == 1 and "tasks/cancel" not in server.methods
    assert server.connector.session_token == ""  # This server keeps no sessions.


async def test_a_task_that_keeps_changing_outlasts_the_timeout(server):
    states = [WORKING | {"statusMessage": f"step {step}"} for step in range(60)]
    assert (await work(server, *states, COMPLETED, timeout_s=1)).result == DONE


async def test_a_task_that_shows_no_change_times_out_and_is_cancelled(server):
    assert (await work(server, WORKING, timeout_s=0.3)).effect == "unknown"
    await asyncio.wait_for(server.cancelled.wait(), 10)


async def test_a_cancel_is_passed_on_to_the_task(server):
    call = asyncio.create_task(work(server, WORKING))
    await asyncio.wait_for(server.polled.wait(), 10)
    call.cancel()
    await asyncio.wait_for(server.cancelled.wait(), 10)


@pytest.mark.parametrize(
    ("ending", "code_of_read"),
    [
        ({"error": {"code": -32602, "message": "No such task."}}, "unavailable"),
        (404, "unavailable"),
        (400, "unavailable"),
        ({"status": "cancelled"}, "connector_call_failed"),
        ({"status": "failed", "error": {"code": -32602, "message": "No."}}, "invalid_args"),
    ],
)
async def test_a_write_whose_task_is_lost_or_breaks_off_is_unknown_and_not_sent_again(server, ending, code_of_read):
    failure = await work(server, WORKING, ending)
    assert (failure.code, failure.effect, server.methods.count("tools/call")) == ("outcome_unknown", "unknown", 1)
    assert (await work(server, ending, read_only=True)).code == code_of_read


async def test_a_tools_own_error_comes_as_its_result(server):
    status = "completed" if server.is_extension else "failed"
    assert (await work(server, {"status": status, "result": DONE | {"isError": True}})).result["isError"]


@pytest.mark.parametrize("server", [True], indirect=True)
async def test_a_task_with_a_question_is_cancelled(server):
    failure = await work(server, {"status": "input_required", "inputRequests": {"name": {}}})
    assert failure.effect == "unknown" and "asked for input" in failure.message
    await asyncio.wait_for(server.cancelled.wait(), 10)
