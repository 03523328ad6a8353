"""The protocol's own servers."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from callsheet_connectors.outcomes import Attempt, ToolCall
from tests.kit.outside import on_loopback, program, reference_server
from tests.kit.stage import unused_port

TOUR = """
const [first] = await resources.list('all');
const [read] = await resources.read('all', first.uri);
await emit((await tools.all.get_tiny_image()).find((block) => block.type === 'image'));
return {
  echo: await tools.all.echo({message: 'hi'}),
  weather: Object.keys(await tools.all.get_structured_content({location: 'Chicago'})).sort(),
  wrong: await tools.all.get_sum({a: 'one', b: 2}).catch((e) => e.code),
  resource: read.uri === first.uri,
};"""


@pytest.mark.parametrize(
    ("mode", "path", "transport"), [("stdio", "", "stdio"), ("streamableHttp", "/mcp", "http"), ("sse", "/sse", "sse")]
)
def test_server_everything_works_on_each_transport_without_being_told_which(stage, open_agent, mode, path, transport):
    entry, port = reference_server("everything", mode), unused_port()

    def listen():
        return stage.listening([entry["command"], *entry["args"]], port, env=on_loopback() | {"PORT": str(port)})

    process = listen() if path else None
    typed = {"type": "http"} if transport == "sse" else {}  # VS Code falls back on SSE under that name too.
    agent = open_agent({"all": {"url": f"http://127.0.0.1:{port}{path}", **typed} if path else entry})
    expected = {
        "echo": "Echo: hi",
        "weather": ["conditions", "humidity", "temperature"],
        "wrong": "invalid_args",
        "resource": True,
    }
    assert agent.value(TOUR) == expected and agent.result.blocks[0]["mimeType"] == "image/png"
    assert agent.gateway.for_operator().directory.connectors["all"].status.transport == transport
    if process:
        process.kill()
        process.wait()
        listen()
        assert agent.value("return tools.all.echo({message: 'again'})") == "Echo: again"


def test_a_server_of_the_stateless_era_works(open_agent):
    agent = open_agent({"time": {"command": program("mcp-server-time")}})
    assert agent.value("return (await tools.time.get_current_time({timezone: 'UTC'})).timezone") == "UTC"
    assert agent.gateway.for_operator().directory.connectors["time"].status.protocol_version == "2026-07-28"


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ["stdio", "streamableHttp"])
async def test_server_everythings_task_and_progress_outlast_the_timeout(stage, connect, mode):
    entry, port = reference_server("everything", mode), unused_port()
    if mode != "stdio":
        stage.listening([entry["command"], *entry["args"]], port, env=on_loopback() | {"PORT": str(port)})
        entry = {"url": f"http://127.0.0.1:{port}/mcp"}
    connector = await connect(entry)
    assert await connector.ready() is None

    async def call(tool, **args):
        reports = []
        asked = ToolCall(tool, args, timeout_s=3, on_progress=lambda *each: reports.append(each))
        reply = await connector.call(asked, Attempt())
        return reply.result["content"][0]["text"], reports

    (report, statuses), (other, _), (done, steps) = await asyncio.gather(
        call("simulate-research-query", topic="otters"),
        call("simulate-research-query", topic="python"),
        call("trigger-long-running-operation", duration=4, steps=4),
    )
    assert "Research Report: otters" in report and "Research Report: python" in other
    assert len({message for _, _, message in statuses}) > 1
    assert "completed" in done and steps[:2] == [(1, 4, None), (2, 4, None)]


def test_a_real_tasks_question_fails_its_call_when_nobody_can_be_asked(open_agent):
    agent = open_agent({"everything": reference_server("everything", "stdio")})
    error = agent.error("await tools.everything.simulate_research_query({topic: 'python', ambiguous: true})")
    assert error["code"] == "outcome_unknown" and "multiple interpretations" in error["message"]


def test_the_memory_server_keeps_eight_writes_that_are_made_at_once(open_agent, tmp_path):
    entry = reference_server("memory") | {"env": {"MEMORY_FILE_PATH": str(tmp_path / "memory.jsonl")}}
    code = """const add = (name) => tools.m.create_entities({entities: [{name, entityType: 'tree', observations: []}]});
        await Promise.all([...'abcdefgh'].map(add));
        return (await tools.m.read_graph()).entities.map((each) => each.name).join('')"""
    envelope = open_agent({"m": entry}).run(code)
    assert (envelope["value"], envelope["writes"]) == ("abcdefgh", {"applied": 8})


def test_a_failed_insert_on_the_sqlite_server_stops_the_delete_and_can_be_corrected(open_agent, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db:
        db.executescript("CREATE TABLE live (n); CREATE TABLE archive (n); INSERT INTO live VALUES (1), (2)")

        def counts():
            return [db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in ("live", "archive")]

        entry = {"command": program("mcp-server-sqlite"), "args": ["--db-path", str(tmp_path / "shop.db")]}
        agent = open_agent({"db": entry})
        code = """await tools.db.write_query({query: 'INSERT INTO archiv SELECT * FROM live'});
            await tools.db.write_query({query: 'DELETE FROM live'})"""
        failed = agent.run(code)
        assert "no such table" in failed["error"]["message"] and counts() == [2, 0]
        assert 'settle: {"1": "failed"}' in failed["error"]["hint"]
        mended = agent.run(code.replace("archiv ", "archive "), resume=failed["run"], settle={"1": "failed"})
        assert mended["writes"] == {"applied": 2} and counts() == [0, 2]
