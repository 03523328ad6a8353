"""An endpoint that is left running: answers that go unread, what sessions keep, waits, limits and stopping."""

import asyncio
import contextlib
import gc
import json
import secrets
import socket
import tracemalloc

import mcp_types as types
import pytest
from mcp import Client

from callsheet.config.load import load_config
from callsheet.serve.connections import Connection
from callsheet.serve.http import serve_http
from callsheet.serve.listener import bind
from callsheet.serve.replies import Reply
from callsheet.serve.tasks import Tasks
from tests.kit.clients import INITIALIZE, WebClient
from tests.kit.curious import Curious
from tests.kit.stage import CALLSHEET, Stage, accepts, eventually, unused_port
from tests.kit.systems import needs_posix

IMAGE = "emit({type: 'image', mimeType: 'image/png', data: 'A'.repeat(2e6)})"
TOKENS = {name: name * 11 for name in ("ann", "bob")}


class ModernClient(WebClient):
    def handshake(self):
        return self

    def ask(self, method, params=None):
        own = {"protocolVersion": "2026-07-28", "clientCapabilities": {}}
        meta = {f"io.modelcontextprotocol/{name}": value for name, value in own.items()} | params.get("_meta", {})
        self.headers |= {"mcp-protocol-version": "2026-07-28", "mcp-method": method, "mcp-name": params["name"]}
        return super().ask(method, params | {"_meta": meta})


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    with Stage(tmp_path_factory.mktemp("endpoint")) as stage:
        process = stage.serve_http(stage.config({"s": stage.server()}, http={"tokens": TOKENS}))
        yield lambda kind, name="ann": kind(process.port, TOKENS[name]).handshake()


def writing(rest, *, progress=False):
    code = f"await tools.s.write({{n: '{secrets.token_hex(4)}'}}); {rest}"
    return {"name": "execute_code", "arguments": {"code": code}} | ({"_meta": {"progressToken": 1}} if progress else {})


def is_stopped_as_a_repeat(client, call):
    return client.execute(call["arguments"]["code"]).get("error", {}).get("details", {}).get("reason") == "repeat"


def leave_unread(client, number):
    """Hangs up once the answer has begun to arrive."""
    eventually(lambda: b'"result"' in client.open[number].sock.recv(4_096, socket.MSG_PEEK))
    client.hang_up(number)


@pytest.mark.parametrize("kind", [WebClient, ModernClient])
@pytest.mark.parametrize(("rest", "progress"), [("", False), ("", True), (IMAGE, False)], ids=["json", "sse", "large"])
def test_a_request_is_stopped_as_a_repeat_only_if_its_answer_went_unread(endpoint, kind, rest, progress):
    client, read, unread = endpoint(kind), writing(rest, progress=progress), writing(rest, progress=progress)
    client.request("tools/call", read)
    assert not is_stopped_as_a_repeat(client, read)
    leave_unread(client, client.ask("tools/call", unread))
    assert is_stopped_as_a_repeat(client, unread)


def test_an_answer_that_waits_in_the_store_is_its_callers_alone_and_can_be_lost_too(endpoint):
    ann, call = endpoint(ModernClient), writing("await sleep(700);" + IMAGE, progress=True)
    again = call | {"requestState": ann.request("tools/call", call)["result"]["requestState"]}
    with pytest.raises(ConnectionError, match="no longer kept"):
        endpoint(ModernClient, "bob").request("tools/call", again)
    leave_unread(ann, ann.ask("tools/call", again))
    assert eventually(lambda: is_stopped_as_a_repeat(ann, call))


@pytest.fixture
async def port(stage, monkeypatch):
    """Of an endpoint in this process."""
    monkeypatch.setenv("CALLSHEET_HOME", stage.env["CALLSHEET_HOME"])
    listening = bind("127.0.0.1", 0)
    serving = asyncio.create_task(serve_http(load_config(stage.config({})), "127.0.0.1", listening))
    yield listening.getsockname()[1]
    serving.cancel()
    await asyncio.wait([serving])


@pytest.mark.anyio
async def test_a_session_keeps_no_large_greeting_request_or_answer(port):
    padding = {"padding": "x" * 2_000_000}

    def leave_sessions():
        greeted = WebClient(port)
        offered = {"experimental": {"x": padding}, "elicitation": {"form": padding}}
        greeted.request("initialize", INITIALIZE | {"capabilities": offered})
        greeted.notify("notifications/initialized", **padding)
        WebClient(port).handshake().execute(IMAGE)
        WebClient(port).handshake().request("ping", padding)
        WebClient(port).handshake().notify("notifications/progress", **padding)
        WebClient(port).handshake().execute("return 1")

    def kept_bytes():
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    await asyncio.to_thread(leave_sessions)
    tracemalloc.start()
    try:
        await asyncio.to_thread(leave_sessions)
        assert await asyncio.to_thread(eventually, lambda: kept_bytes() < 1_500_000, 5)
    finally:
        tracemalloc.stop()


@pytest.mark.anyio
async def test_an_abandoned_session_keeps_neither_its_connections_nor_the_routes_of_its_day(port):
    def leave_sessions():
        WebClient(port).handshake()
        WebClient(port).handshake().execute("return 1")
        WebClient(port).handshake().execute(IMAGE)

    def kept():
        gc.collect()
        objects = gc.get_objects()
        scopes = [each for each in objects if type(each) is dict and each.get("type") == "http" and "app" in each]
        return {id(each) for each in [*scopes, *(each for each in objects if type(each) in (Connection, Reply))]}

    before = kept()
    await asyncio.to_thread(leave_sessions)
    await asyncio.to_thread(eventually, lambda: kept() <= before, 10)


@pytest.mark.anyio
async def test_a_wait_ends_when_its_client_has_gone_and_the_job_goes_on(port):
    def is_waiting():
        return any(frame.cr_code is Tasks._result.__code__ and frame.cr_frame for frame in coroutines())

    def coroutines():
        return [each for each in gc.get_objects() if asyncio.iscoroutine(each) and hasattr(each, "cr_code")]

    def wait_and_go():
        client = WebClient(port).handshake()
        call = {"name": "execute_code", "arguments": {"code": "await sleep(50000)"}, "task": {}}
        task = {"taskId": client.request("tools/call", call)["result"]["task"]["taskId"]}
        number = client.ask("tasks/result", task)
        eventually(is_waiting)
        client.hang_up(number)
        eventually(lambda: not is_waiting(), 10)
        return client.request("tasks/get", task)["result"]["status"]

    assert await asyncio.to_thread(wait_and_go) == "working"


@needs_posix
def test_one_callers_streams_leave_descriptors_for_another_callers_stream_and_run(stage):
    port, config = unused_port(), stage.config({}, http={"tokens": TOKENS})
    limited = ["sh", "-c", 'ulimit -S -n 64; ulimit -H -n 256; exec "$@"', "sh"]
    stage.listening([*limited, *CALLSHEET, "serve", "--config", config, "--http", port], port)
    with contextlib.ExitStack() as streams:

        def open_stream(name):
            line = WebClient(port, TOKENS[name]).handshake()._begin("/mcp", None, {})
            return streams.enter_context(streams.enter_context(contextlib.closing(line)).getresponse()).status

        assert [open_stream("ann") for _ in range(40)] == [200] * 32 + [503] * 8
        assert open_stream("bob") == 200
        assert [WebClient(port, token).handshake().execute("return 1")["value"] for token in TOKENS.values()] == [1, 1]


@needs_posix
@pytest.mark.anyio
@pytest.mark.parametrize(("era", "is_replica"), [("legacy", False), ("2026-07-28", False), ("2026-07-28", True)])
async def test_an_endpoint_that_is_stopping_takes_the_answer_that_a_run_waits_for(stage, redis, era, is_replica):
    with Curious() as server:
        settings = {"store": redis.url} if is_replica else {}
        process = stage.serve_http(stage.config({"s": server.entry("handshake")}, **settings))

        async def answer(context, params):
            process.terminate()
            await asyncio.to_thread(eventually, lambda: WebClient(process.port).fetch("/healthz")[0] == 503)
            return types.ElicitResult(action="accept", content={"colour": "red"})

        async with Client(f"http://127.0.0.1:{process.port}/mcp", mode=era, elicitation_callback=answer) as client:
            await client.list_tools()
            result = await client.call_tool("execute_code", {"code": "return tools.s.write({n: 1})"})
        assert json.loads(result.content[0].text)["value"]["content"]["colour"] == "red"
        assert await asyncio.to_thread(process.wait, 30) == 0


@needs_posix
def test_a_replica_that_waits_for_no_answer_stops_listening_at_once(stage, redis):
    server = stage.server(http=True)
    process = stage.serve_http(stage.config({"s": server}, store=redis.url))
    client = WebClient(process.port).handshake()
    number = client.start("await tools.s.read({hold: 1}); return 'finished'")
    eventually(lambda: server.events("called"))
    process.terminate()
    eventually(lambda: not accepts(process.port))
    WebClient(server.port).handshake().call("release")
    assert client.envelope_of(number)["value"] == "finished"
