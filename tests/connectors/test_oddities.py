"""What real servers do beside the specification. None of this tolerance may send a write twice."""

import json
import shlex
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import SimpleQueue
from threading import Thread

import pytest

from callsheet.catalog.defaults import with_defaults
from callsheet_connectors.http.environment import proxy_for
from callsheet_connectors.mcp.transports.jsonrpc import read_messages
from tests.kit.agent import warning_codes
from tests.kit.stage import eventually

TEXT = {"type": "text", "text": "3 passed"}
PICTURE = {"type": "image", "data": "aGk=", "mimeType": "image/png"}
SENT_AS_A_BLOCK = PICTURE | {"data": "[block 1, after this envelope]"}


class OddServer(BaseHTTPRequestHandler):
    """It has one write, `put`. The server's `oddity` says what it does differently."""

    def log_message(self, *_):
        pass

    def reply(self, status, body="", **headers):
        self.send_response(status)
        for name, value in {"content-type": "application/json", "content-length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body.encode())

    def do_DELETE(self):
        self.reply(200)

    def do_GET(self):
        if self.server.oddity != "replies on its stream":
            return self.reply(405)
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        while text := self.server.stream.get():
            self.wfile.write(f"data: {text}\n\n".encode())
        return None

    def do_POST(self):
        server, message = self.server, json.loads(self.rfile.read(int(self.headers["content-length"])))
        method, oddity = message["method"], server.oddity
        server.heard.append((method, self.headers))
        if "id" not in message:
            return self.reply(400 if oddity == "refuses notices" else 202)
        if method == "server/discover":
            return self.reply({"wants a key for the probe": 401, "crashes on the probe": 500}.get(oddity, 404))
        text = json.dumps({"jsonrpc": "2.0", "id": message["id"], **self.outcome_of(method)})
        if oddity == "replies on its stream" and method != "initialize":
            server.stream.put(text)
            return self.reply(202)
        if oddity == "calls JSON events":
            return self.reply(200, text, content_type="text/event-stream")
        return self.reply(200, f"data: {text}\n\n" if oddity == "mislabels events" else text, mcp_session_id="one")

    def outcome_of(self, method):
        server = self.server
        if method == "initialize":
            server.has_session = True
            about = {"serverInfo": {"name": "odd", "version": "1"}, "capabilities": {}}
            about["capabilities"] = {"tools": [], "logging": []} if server.oddity == "is written in PHP" else {}
            return {"result": {"protocolVersion": "2025-11-25", **({} if server.oddity == "says little" else about)}}
        if not server.has_session:
            return {"error": {"code": -32002, "message": "Not initialized", "data": {"see": "the manual"}}}
        if method == "tools/list":
            return {"result": {"tools": [{"name": "put", "inputSchema": {}}], "nextCursor": ""}}
        if server.oddity == "errs under another id":
            return {"id": "server-error", "error": {"code": -32602, "message": "No free workers"}}
        return {"result": {"content": [TEXT]}}


@pytest.fixture
def odd():
    server = ThreadingHTTPServer(("127.0.0.1", 0), OddServer)
    server.oddity, server.heard, server.stream = None, [], SimpleQueue()
    server.entry = {"url": f"http://127.0.0.1:{server.server_port}/mcp", "oauth": False}
    server.count = lambda method: sum(each == method for each, _ in server.heard)
    Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.stream.put("")
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(
    "oddity",
    [
        *("replies on its stream", "refuses notices", "wants a key for the probe", "crashes on the probe"),
        *("mislabels events", "calls JSON events", "says little", "is written in PHP"),
    ],
)
def test_a_write_goes_through_once(open_agent, odd, oddity):
    odd.oddity = oddity
    assert open_agent({"s": odd.entry}).value("return tools.s.put()") == "3 passed" and odd.count("tools/call") == 1


def test_an_entry_that_says_sse_finds_a_server_that_has_moved_on(open_agent, odd):
    assert open_agent({"s": odd.entry | {"type": "sse"}}).value("return tools.s.put()") == "3 passed"


def test_an_error_under_another_id_is_quoted_and_proves_nothing(open_agent, odd):
    odd.oddity = "errs under another id"
    envelope = open_agent({"s": odd.entry}).run("await tools.s.put()")
    assert "No free workers" in envelope["error"]["message"] and envelope["writes"] == {"unknown": 1}


def test_a_challenge_inside_a_tool_error_asks_for_a_sign_in(agent):
    result = {"isError": True, "content": [TEXT], "_meta": {"mcp/www_authenticate": 'Bearer error="invalid_token"'}}
    assert agent.error("await tools.web.read(inputs)", inputs={"result": result})["code"] == "auth_required"


@pytest.mark.skipif(sys.platform == "win32", reason="Its command is for a POSIX shell.")
def test_a_helper_is_told_its_server(open_agent, odd):
    helper = """printf '{"x-for": "%s"}' "$CLAUDE_CODE_MCP_SERVER_NAME" """
    open_agent({"notes": odd.entry | {"headersHelper": helper}}).value("await tools.notes.put()")
    assert odd.heard[-1][1]["x-for"] == "notes"


def test_a_session_that_is_refused_inside_http_200_is_replaced_and_the_write_is_not_repeated(open_agent, odd):
    agent = open_agent({"s": odd.entry})
    agent.value("await tools.s.put({n: 1})")
    odd.has_session = False
    assert agent.error("await tools.s.put({n: 2})")["details"]["data"] == {"see": "the manual"}
    eventually(lambda: odd.count("initialize") == 2)
    assert agent.value("return tools.s.put({n: 3})") == "3 passed" and odd.count("tools/call") == 3


@pytest.mark.skipif(sys.platform == "win32", reason="Its commands are for a POSIX shell.")
def test_a_helper_gives_headers_and_its_failure_shows_no_output(open_agent, odd):
    good, bad = (odd.entry | {"headersHelper": f"echo '{text}'"} for text in ('{"x-team": "blue"}', "made-up-key"))
    agent = open_agent({"good": good, "bad": bad})
    agent.value("await tools.good.put()")
    error = json.dumps(agent.error("await tools.bad.put()"))
    assert odd.heard[-1][1]["x-team"] == "blue" and "headersHelper" in error and "made-up" not in error


@pytest.mark.parametrize(
    ("result", "value", "warnings"),
    [
        ({"content": [TEXT], "structuredContent": {}}, "3 passed", []),
        ({"content": [], "structuredContent": {}}, {}, []),
        ({"content": []}, [], []),
        ({"content": [PICTURE], "structuredContent": {"width": 1}}, {"width": 1}, ["blocks_dropped"]),
        ({"content": [PICTURE], "structuredContent": {"content": [PICTURE]}}, {"content": [SENT_AS_A_BLOCK]}, []),
    ],
)
def test_no_part_of_a_result_goes_missing_in_silence(agent, result, value, warnings):
    envelope = agent.run("return tools.local.read(inputs)", inputs={"result": result})
    assert (envelope["value"], warning_codes(envelope)) == (value, warnings)


def test_a_raw_error_is_redacted(open_agent, server):
    agent = open_agent({"s": server.entry | {"headers": {"x-key": "made-up-secret"}}})
    raw = agent.value("return tools.s.read.raw({error: ['made', 'up', 'secret'].join('-')})")
    assert raw["content"][0]["text"] == "[redacted]"


def test_required_defaults_are_filled_in_and_a_wrong_schema_can_be_skipped(stage, open_agent):
    inner = {"properties": {"size": {"type": "integer", "default": 20}}, "required": ["size"]}
    schema = {"properties": {"pages": {"items": inner}, "kind": {"default": "a"}}, "required": ["kind"]}
    server = stage.server_of([{"name": "write", "inputSchema": schema}])
    agent = open_agent({"s": server})
    assert agent.value("return tools.s.write({pages: [{}]})") == {"pages": [{"size": 20}], "kind": "a"}
    assert "unchecked" in agent.error("await tools.s.write({pages: [{size: 'x'}]})")["hint"]
    assert agent.value("return tools.s.write.unchecked({pages: [{size: 'x'}]})") == {"pages": [{"size": "x"}]}
    assert agent.error("await tools.s.write.unchecked({})", read_only=True)["code"] == "write_refused"
    assert len(server.written) == 2 and 'kind?: unknown /* = "a" */' in agent.search(connector="s", query="write")


def test_an_entry_sets_its_own_timeout_and_other_dialects_only_raise_it(open_agent, server):
    agent = open_agent({"own": server.entry | {"callTimeoutMs": 300}, "other": server.entry | {"timeout": 0.1}})
    assert "callTimeoutMs" in agent.error("await tools.own.read({hold: 1})")["message"]
    assert agent.value("return tools.other.read({wait_ms: 400})") == {"wait_ms": 400}


@pytest.mark.skipif(sys.platform == "win32", reason="It quotes as a POSIX shell does.")
def test_a_whole_command_line_can_be_the_command(stage, open_agent):
    entry = stage.server().entry
    agent = open_agent({"s": {"command": shlex.join([entry["command"], *entry["args"]])}})
    assert agent.value("return tools.s.read({a: 1})") == {"a": 1}


@pytest.mark.parametrize(
    ("noise", "count"), [(b"\x1b]1337;Dir=/x\x07\x1b[0m", 1), (b"\xef\xbb\xbf", 1), (b"DEBUG sending ", 0)]
)
def test_terminal_codes_before_a_message_are_skipped_but_a_log_line_is_no_message(noise, count):
    assert len(read_messages(noise + b'{"jsonrpc": "2.0", "id": 1, "result": {}}')) == count


def test_loopback_never_goes_through_a_proxy(monkeypatch):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    hosts = ("localhost", "127.0.0.2", "[::1]", "example.com")
    assert [proxy_for(f"http://{host}/") for host in hosts] == [None, None, None, "http://127.0.0.1:1"]


PAGING = {"properties": {"size": {"default": 20}}, "required": ["size"]}


@pytest.mark.parametrize(
    ("page", "filled"),
    [
        ({"$ref": "#/$defs/paging"}, {"size": 20}),
        ({"allOf": [{"$ref": "#/$defs/paging"}, {"required": ["other"]}]}, {"size": 20}),
        ({"anyOf": [{"$ref": "#/$defs/paging"}, {"type": "null"}]}, {"size": 20}),
        ({"anyOf": [PAGING, {"required": ["cursor"]}]}, {}),
        ({"allOf": [{"$ref": "#/properties/page"}] * 9}, {}),
    ],
)
def test_a_default_is_filled_in_wherever_it_surely_applies(page, filled):
    schema = {"properties": {"page": page}, "$defs": {"paging": PAGING}}
    assert with_defaults({"page": {}}, schema) == {"page": filled}
