"""`callsheet serve`, from outside."""

import json
import subprocess
from pathlib import Path

import pytest

from callsheet.config.model import Limits, PolicySettings
from callsheet.core.policy import Policy
from callsheet.serve import surface
from tests.kit.outside import node, npm_package, program, reference_server
from tests.kit.stage import CALLSHEET, Stage, eventually


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with Stage(tmp_path_factory.mktemp("stdio")) as stage:
        server = stage.server()
        client = stage.serve(stage.config({"s": server, "silent": stage.server("--mute")}))
        client.server = server
        yield client


@pytest.mark.parametrize(("count", "length", "most"), [(5, 12, 5_500), (50, 30, 6_000), (5000, 500, 6_000)])
def test_the_surface_stays_small_at_any_size(count, length, most):
    names = [f"{number}".rjust(length, "c") for number in range(count)]
    policy = Policy(PolicySettings())
    tools, instructions = (
        surface.tools(names, policy),
        surface.instructions(names, Limits(), policy, "America/Argentina/Buenos_Aires"),
    )
    assert len(json.dumps(tools, separators=(",", ":"))) + len(instructions) <= most
    assert all(
        names[0][:20] in text[:200] and len(text) <= 2_048
        for text in (instructions, *(t["description"] for t in tools[:3]))
    )


def test_the_instructions_name_the_persons_time_zone_and_dates_stay_in_utc(stage):
    stage.env["TZ"] = "Asia/Kolkata"
    client = stage.serve(stage.config({}))
    assert "Date is in UTC. The person's time zone is Asia/Kolkata." in client.greeting["instructions"]
    assert client.execute("return new Date(0).getHours()")["value"] == 0


def test_the_tools_are_listed_while_a_connector_hangs(client):
    tools = client.request("tools/list")["result"]["tools"]
    hints = {tool["name"]: tool["annotations"]["readOnlyHint"] for tool in tools}
    assert hints == {"search_tools": True, "execute_read_code": True, "execute_code": False, "wait_for_run": True}
    assert "s, silent" in client.greeting["instructions"]


@pytest.mark.parametrize(
    ("tool", "arguments", "words"),
    [
        ("execute_code", {}, "`code`"),
        ("execute_code", {"cod": "1"}, "Did you mean `code`"),
        ("execute_code", {"code": "1", "inputs": [1]}, "`inputs`"),
        ("execute_code", {"code": "1", "inputs": json.loads('{"a":' * 250 + "1" + "}" * 250)}, "200 levels"),
        ("execute_code", {"code": "1", "timeout_ms": -1}, "`timeout_ms`"),
        ("execute_code", {"code": "1", "dry_run": True}, "`dry_run`"),
        ("execute_read_code", {"code": "1", "resume": "r_1"}, "execute_code"),
        ("search_tools", {"limit": "many"}, "`limit`"),
    ],
)
def test_bad_arguments_get_an_envelope_that_names_the_fix(client, tool, arguments, words):
    result = client.call(tool, **arguments)
    error = json.loads(result["content"][0]["text"])["error"]
    assert result["isError"] and error["code"] == "invalid_args" and words in error["message"]


def test_lone_surrogates_and_lines_that_are_not_json_do_no_harm(client):
    client.process.stdin.write(b'\n\xff not json\n{"id": 990, "method": [\n')
    assert client.execute("return [inputs, '\ud800']", inputs={"\udc00": 2**70})["value"] == [
        {"\udc00": 2**70},
        "\ud800",
    ]
    assert [each["id"] for each in client.heard if "error" in each] == [None, 990]


def test_an_id_that_is_no_json_number_does_not_end_the_gateway(client):
    client.process.stdin.write(b'{"id":007}\n{"id": 991}\n')
    assert client.execute("return 1")["value"] == 1
    assert [each["error"]["code"] for each in client.heard if "error" in each][-2:] == [-32700, -32600]


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("execute_code", {"timeout_ms": "30000", "background": "false", "toolCallId": "call_1"}),
        ("execute_code", {"timeout_ms": 0, "resume": "", "inputs": "", "settle": {}}),
        ("execute_code", {"timeout_ms": "", "resume": 0, "inputs": 0, "settle": 0, "background": 0}),
        ("execute_read_code", {"anything": 1}),
    ],
)
def test_arguments_are_taken_as_clients_really_send_them(client, tool, arguments):
    assert json.loads(client.call(tool, code="return 1", **arguments)["content"][0]["text"])["value"] == 1


def test_a_large_reply_and_its_blocks_arrive_whole(client):
    result = client.call("execute_code", code="await emit({type: 'text', text: 'é'.repeat(1e6)})")
    assert result["content"][1] == {"type": "text", "text": "é" * 10**6} and "structuredContent" not in result


def test_a_request_with_a_token_gets_progress(client):
    params = {"name": "execute_code", "arguments": {"code": "await sleep(700)"}, "_meta": {"progressToken": "p"}}
    client.request("tools/call", params)
    steps = [each["params"]["progress"] for each in client.heard if each.get("method") == "notifications/progress"]
    assert len(steps) >= 2 and steps == sorted(set(steps))


def test_a_cancel_stops_the_run_and_guards_its_writes(client):
    number = client.start("await tools.s.write({n: 1}); await tools.s.read({hold: 1})")
    eventually(lambda: len(client.server.events("called")) == 2)
    client.notify("notifications/cancelled", requestId=number)
    assert client.execute("await tools.s.write({n: 1})")["error"]["code"] == "resume_failed"
    assert eventually(lambda: client.server.events("cancelled")) and client.server.written == [{"n": 1}]


def test_a_cancel_that_crosses_its_reply_guards_the_writes_too(client):
    client.reply_to(number := client.start("await tools.s.write({n: 2})"))
    client.notify("notifications/cancelled", requestId=number)
    assert client.execute("await tools.s.write({n: 2})")["error"]["code"] == "resume_failed"


def test_it_ends_cleanly_when_its_input_is_an_empty_file(stage):
    assert (
        stage.start([*CALLSHEET, "serve", "--config", stage.config({})]).wait(60) == 0 and stage.log.read_text() == ""
    )


def test_the_typescript_sdk_runs_one_program_over_three_real_servers(stage):
    npm_package("@modelcontextprotocol/sdk")
    (repo := stage.folder / "repo").mkdir()
    (repo / "notes.txt").write_text("ship it")
    git = ["git", "-C", repo, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "First notes"]):
        subprocess.run([*git, *words], check=True)
    servers = {
        "files": reference_server("filesystem", repo),
        "memory": reference_server("memory") | {"env": {"MEMORY_FILE_PATH": str(stage.folder / "memory.jsonl")}},
        "git": {"command": program("mcp-server-git")},
    }
    code = f"""const repo_path = {json.dumps(str(repo))};
        const file = await tools.files.read_text_file({{path: repo_path + '/notes.txt'}});
        const observations = [file.content, (await tools.git.git_log({{repo_path}})).match(/First \\w+/)[0]];
        await tools.memory.create_entities({{entities: [{{name: 'notes', entityType: 'file', observations}}]}});
        return (await tools.memory.read_graph()).entities[0].observations"""
    done = stage.finish(
        [
            node(),
            Path(__file__).with_name("sdk_client.mjs"),
            code,
            *CALLSHEET,
            "serve",
            "--config",
            stage.config(servers),
        ]
    )
    envelope = json.loads(done.out or done.err)
    assert (envelope["value"], envelope["writes"]) == (["ship it", "First notes"], {"applied": 1})
