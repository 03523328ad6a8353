"""The official Python and TypeScript clients over HTTP, with their default settings, in both eras."""

import json
import secrets
from pathlib import Path
from typing import Any

import mcp_types as types
import pytest
from mcp import Client
from mcp.client import advertise
from mcp.shared.exceptions import MCPError

from tests.kit.outside import node, npm_package
from tests.kit.stage import Stage

ERAS = ["legacy", "2026-07-28"]
SIZE = 1_500_000
IMAGE = f"emit({{type: 'image', mimeType: 'image/png', data: 'A'.repeat({SIZE})}})"
SLOW = "await sleep(700);"  # Progress comes twice in that time.
TASKS = "io.modelcontextprotocol/tasks"


def asked():
    return f"await tools.s.typed({{title: '{secrets.token_hex(4)}'}});"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with Stage(tmp_path_factory.mktemp("official")) as stage:
        process = stage.serve_http(stage.config({"s": stage.server()}, policy={"ask": ["s.typed"]}))
        yield f"http://127.0.0.1:{process.port}/mcp"
        assert "Traceback" not in stage.log.read_text()


async def approve(context, params):
    return types.ElicitResult(action="accept", content={"approve": True})


async def size_and_ticks(client, code):
    ticks = []

    async def note(*progress):
        ticks.append(progress)

    result = await client.call_tool("execute_code", {"code": code}, progress_callback=note)
    return len(result.content[1].data), len(ticks)


@pytest.mark.anyio
@pytest.mark.parametrize("era", ERAS)
async def test_python_gets_a_large_answer_alone_after_a_prompt_and_after_progress(url, era):
    async with Client(url, mode=era, elicitation_callback=approve) as client:
        for code in (IMAGE, asked() + IMAGE):
            assert len((await client.call_tool("execute_code", {"code": code})).content[1].data) == SIZE
        code = f"await tools.s.write({{era: '{era}'}});" + SLOW + IMAGE
        size, ticks = await size_and_ticks(client, code)
        assert size == SIZE and ticks
        assert not (await client.call_tool("execute_code", {"code": code})).is_error, "The answer counted as lost."


@pytest.mark.anyio
async def test_python_gets_a_large_answer_from_a_replica(stage, redis):
    replica = stage.serve_http(stage.config({}, store=redis.url))
    for era in ERAS:
        async with Client(f"http://127.0.0.1:{replica.port}/mcp", mode=era, elicitation_callback=approve) as client:
            assert (await size_and_ticks(client, SLOW + IMAGE))[0] == SIZE


class AnyResult(types.Result):
    model_config = types.Result.model_config | {"extra": "allow"}


@pytest.mark.anyio
@pytest.mark.parametrize(("era", "method"), [("legacy", "tasks/result"), ("2026-07-28", "tasks/get")])
async def test_python_gets_the_large_result_of_a_task(url, era, method):
    async with Client(url, mode=era) as starter:
        begun = await starter.call_tool("execute_code", {"code": IMAGE, "background": True})
    task = {"taskId": json.loads(begun.content[0].text)["run"]}
    async with Client(url, mode=era, extensions=[advertise(TASKS)]) as client:
        request = types.Request[dict[str, Any], str](method=method, params=task)
        got = (await client.session.send_request(request, AnyResult)).model_dump()
    assert len(got.get("result", got)["content"][1]["data"]) == SIZE


@pytest.mark.anyio
@pytest.mark.parametrize("era", ERAS)
async def test_python_shows_why_a_request_was_too_large(url, era):
    async with Client(url, mode=era) as client:
        with pytest.raises(MCPError, match="maxBodyBytes"):
            await client.call_tool("execute_code", {"code": "1", "inputs": {"a": "x" * 5_000_000}})


@pytest.mark.parametrize("era", ["v1", "legacy", "modern"])
def test_typescript_gets_large_answers_and_the_reasons_for_failures(stage, url, era):
    """The package of version 1 speaks only the handshake era, and is the one that has that era's tasks."""
    npm_package("@modelcontextprotocol/sdk" if era == "v1" else "@modelcontextprotocol/client")
    calls = [{"code": "1", "padding": 5_000_000}, {"code": SLOW + IMAGE, "progress": True}]
    calls += [{"code": IMAGE}, {"code": asked() + IMAGE}]
    calls += [{"code": IMAGE, "task": True}, {"code": "oops()", "task": True}] if era == "v1" else []
    done = stage.finish([node(), Path(__file__).with_name("sdk_http_client.mjs"), url, era, json.dumps(calls)])
    assert done.returncode == 0, done.err
    refused, *answered = json.loads(done.out)
    if era == "v1":
        assert "oops is not defined" in answered.pop()["failed"]
    assert "maxBodyBytes" in refused["error"]
    assert [each.get("size", each) for each in answered] == [SIZE] * len(answered) and answered[0]["ticks"]
