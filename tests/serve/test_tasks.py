"""Jobs as MCP tasks, in the extension's form and in that of 2025-11-25."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.kit.clients import INITIALIZE, PipeClient, WebClient
from tests.kit.outside import node, npm_package
from tests.kit.stage import CALLSHEET, Stage, eventually

EXTENSION = "io.modelcontextprotocol/tasks"
TOKENS = {"ann": "a" * 32, "bob": "b" * 32}


class Extended:
    """A client of 2026-07-28, over a raw one that has made no handshake."""

    failed_status = "completed"

    def __init__(self, raw, *, declares=True):
        self.raw, self.capabilities = raw, {"extensions": {EXTENSION: {}}} if declares else {}

    def request(self, method, **params):
        meta = {"protocolVersion": "2026-07-28", "clientCapabilities": self.capabilities}
        if isinstance(self.raw, WebClient):
            name = params.get("name", params.get("taskId", ""))
            self.raw.headers |= {"mcp-protocol-version": "2026-07-28", "mcp-method": method, "mcp-name": name}
        return self.raw.request(
            method, params | {"_meta": {f"io.modelcontextprotocol/{key}": value for key, value in meta.items()}}
        )

    def call(self, tool, **arguments):
        return self.request("tools/call", name=tool, arguments=arguments)["result"]

    def start(self, code):
        created = self.call("execute_code", code=code, background=True)
        assert created["resultType"] == "task" and created["ttlMs"] >= 86_400_000 and created["pollIntervalMs"] > 0
        return created["taskId"]

    def result(self, task):
        return ended(self, task)["result"]


class Asking:
    """A client of 2025-11-25."""

    failed_status = "failed"

    def __init__(self, raw):
        self.raw = raw.handshake()
        self.call = raw.call

    def request(self, method, **params):
        return self.raw.request(method, params)

    def start(self, code):
        created = self.request("tools/call", name="execute_code", arguments={"code": code}, task={})["result"]
        assert created.keys() == {"task"} and created["task"]["ttl"] >= 86_400_000
        return created["task"]["taskId"]

    def result(self, task):
        result = self.request("tasks/result", taskId=task)["result"]
        assert result["_meta"]["io.modelcontextprotocol/related-task"] == {"taskId": task}
        return result


def state(client, task):
    return client.request("tasks/get", taskId=task)["result"]


def ended(client, task):
    return eventually(lambda: (now := state(client, task))["status"] != "working" and now)


def envelope(result):
    return json.loads(result["content"][0]["text"])


def launch(stage, config):
    argv = [*CALLSHEET, "serve", "--config", config]
    return PipeClient(stage.start(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE))


@pytest.fixture(scope="module", params=[Extended, Asking])
def client(request, tmp_path_factory):
    with Stage(tmp_path_factory.mktemp("tasks")) as stage:
        server, guarded = stage.server(), stage.server()
        config = stage.config({"s": server, "guarded": guarded}, policy={"ask": ["guarded.write"]})
        client = request.param(launch(stage, config))
        client.server, client.guarded, client.stage, client.config = server, guarded, stage, config
        yield client


def test_a_job_is_a_task_that_ends_with_its_whole_envelope(client):
    task = client.start("console.log('first'); await tools.s.write({hold: 1}); return 7")
    assert eventually(lambda: state(client, task).get("statusMessage"))
    assert envelope(client.call("wait_for_run", run=task, wait_ms=1))["state"] == "running"
    eventually(lambda: {"hold": 1} in client.server.written)
    client.call("execute_read_code", code="await tools.s.release()")
    result = client.result(task)
    assert not result["isError"] and ended(client, task)["status"] == "completed"
    assert (envelope(result)["value"], envelope(result)["logs"]) == (7, ["first"])


def test_a_failed_envelope_is_a_result_with_is_error(client):
    task = client.start("throw new Error('no luck')")
    result = client.result(task)
    assert result["isError"] and envelope(result)["error"]["code"] == "runtime_error"
    assert state(client, task)["status"] == client.failed_status


def test_a_cancel_stops_the_job_and_its_receipts_remain(client):
    task = client.start("await tools.s.write({n: 1}); console.log('wrote'); await sleep(600000)")
    eventually(lambda: envelope(client.call("wait_for_run", run=task, wait_ms=1)).get("logs"))
    answer = client.request("tasks/cancel", taskId=task)["result"]
    assert answer.get("status") == ("cancelled" if isinstance(client, Asking) else None)
    assert ended(client, task)["status"] == "cancelled"
    assert envelope(client.call("wait_for_run", run=task))["writes"] == {"applied": 1}
    assert ("error" in client.request("tasks/cancel", taskId=task)) == isinstance(client, Asking)


def test_a_job_that_waits_for_a_person_says_so_and_goes_on(client):
    task = client.start("await tools.guarded.write({n: 1}); return 1")
    eventually(lambda: f"callsheet approve {task}" in state(client, task).get("statusMessage", ""))
    assert state(client, task)["status"] == "working" and client.guarded.written == []
    assert client.stage.command("approve", task, "--yes", "--config", client.config).returncode == 0
    assert envelope(client.result(task))["value"] == 1 and client.guarded.written == [{"n": 1}]


def test_each_form_has_only_its_own_methods(client):
    task = client.start("return 1")
    own, other = ["tasks/update"], ["tasks/list", "tasks/result"]
    own, other = (other, own) if isinstance(client, Asking) else (own, other)
    assert all("result" in client.request(method, taskId=task) for method in own)
    assert {client.request(method, taskId=task)["error"]["code"] for method in other} == {-32601}
    assert client.request("tasks/get", taskId="nothing")["error"]["code"] == -32602


def test_the_extension_is_only_for_jobs_of_clients_that_declare_it(stage):
    raw = launch(stage, stage.config({}))
    declaring, plain = Extended(raw), Extended(raw, declares=False)
    assert plain.request("server/discover")["result"]["capabilities"]["extensions"] == {EXTENSION: {}}
    assert envelope(declaring.call("execute_code", code="return 1"))["value"] == 1
    assert envelope(declaring.call("execute_code", background=True))["error"]["code"] == "invalid_args"
    assert envelope(plain.call("execute_code", code="return 2", background=True))["value"] == 2
    assert plain.request("tasks/get", taskId=declaring.start("return 3"))["error"]["code"] == -32021


def test_a_request_for_a_task_that_cannot_be_one_is_a_protocol_error(stage):
    client = Asking(launch(stage, stage.config({}, limits={"maxJobs": 1})))

    def refusal(tool, **arguments):
        return client.request("tools/call", name=tool, arguments=arguments, task={})["error"]

    assert refusal("search_tools")["code"] == -32601
    assert refusal("execute_code")["code"] == -32602
    client.start("await sleep(600000)")
    assert refusal("execute_code", code="return 1")["data"]["error"]["code"] == "overloaded"


@pytest.mark.parametrize(
    ("version", "max_jobs", "offered"), [("2025-11-25", 8, True), ("2025-11-25", 0, False), ("2025-06-18", 8, False)]
)
def test_tasks_are_offered_only_where_they_can_be_had(stage, version, max_jobs, offered):
    raw = launch(stage, stage.config({}, limits={"maxJobs": max_jobs}))
    capabilities = raw.request("initialize", INITIALIZE | {"protocolVersion": version})["result"]["capabilities"]
    raw.notify("notifications/initialized")
    flagged = [tool["name"] for tool in raw.request("tools/list")["result"]["tools"] if "execution" in tool]
    assert ("tasks" in capabilities, flagged) == (offered, ["execute_read_code", "execute_code"] * offered)


@pytest.mark.parametrize("form", [Extended, Asking])
def test_any_replica_answers_for_a_task_but_only_to_its_caller(stage, redis, form):
    config = stage.config({}, store=redis.url, http={"tokens": TOKENS})
    first, second = (stage.serve_http(config).port for _ in range(2))
    here, there = (form(WebClient(port, TOKENS["ann"])) for port in (first, second))
    stranger = form(WebClient(second, TOKENS["bob"]))
    assert envelope(there.result(here.start("await sleep(100); return 7")))["value"] == 7
    task = here.start("await sleep(600000)")
    for method in ("tasks/get", "tasks/cancel"):
        try:
            assert stranger.request(method, taskId=task)["error"]["code"] == -32602
        except ConnectionError as refusal:  # In 2026-07-28 this error comes with status 400.
            assert "-32602" in str(refusal)
    if form is Asking:
        assert stranger.request("tasks/list")["result"]["tasks"] == []
        assert there.request("tasks/list")["result"]["tasks"][0]["taskId"] == task
    assert state(there, task)["status"] == "working"
    there.request("tasks/cancel", taskId=task)
    assert ended(here, task)["status"] == "cancelled"


def test_the_typescript_sdk_follows_a_task(stage):
    npm_package("@modelcontextprotocol/sdk")
    script, serve = Path(__file__).with_name("sdk_task_client.mjs"), [*CALLSHEET, "serve", "--config", stage.config({})]
    done = stage.finish([node(), script, "await sleep(200); return 7", *serve])
    assert done.returncode == 0, done.err
    (created, *_, last), (listed,) = json.loads(done.out).values()
    assert created["type"] == "taskCreated" and envelope(last["result"])["value"] == 7
    assert (listed["taskId"], listed["status"]) == (created["task"]["taskId"], "completed")


def test_one_callsheet_follows_the_job_of_another(stage, server, open_agent):
    """A request to the inner one waits a millisecond, so only a task can bring its value back."""
    inner = stage.serve_http(stage.config({"s": server}, limits={"waitMs": 1}))
    outer = open_agent({"inner": {"url": f"http://127.0.0.1:{inner.port}/mcp"}})
    code = "await tools.s.write({n: 1}); await sleep(300); return 7"
    value = outer.value("return tools.inner.execute_code({code: inputs.code, background: true})", inputs={"code": code})
    assert (value["value"], value["writes"], server.written) == (7, {"applied": 1}, [{"n": 1}])
