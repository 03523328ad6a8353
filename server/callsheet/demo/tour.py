"""Plays an agent: a real MCP client of a real Callsheet, over the two demo servers. Every figure is measured here."""

import asyncio
import contextlib
import json
import os
import sys
import tempfile
import textwrap
from collections import Counter
from collections.abc import AsyncIterator
from importlib.resources import files
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters
from mcp_types import TextContent

from callsheet.demo import billing, crm
from callsheet.history.run_text import size_text
from callsheet.records.run_log import recent_runs
from callsheet.serve.listener import bind, serving, url_of
from callsheet.store.sqlite import SqliteStore

_WIDTH = 110
_CALLS_SHOWN = 2
_LINES_SHOWN = 6


class DemoFailed(Exception):
    """A step did not go as it should. The message has what came back."""


@contextlib.asynccontextmanager
async def demo_servers() -> AsyncIterator[dict[str, Any]]:
    """The two servers' config entries, while the one on HTTP runs."""
    app, listening = crm.http_app(), bind("127.0.0.1", 0)
    async with app.router.lifespan_context(app), serving(app, listening):
        tracker = {"command": sys.executable, "args": ["-m", "callsheet.demo.tracker"]}
        yield {"tracker": tracker, "crm": {"url": f"{url_of(listening)}/mcp"}}


@contextlib.asynccontextmanager
async def billing_server() -> AsyncIterator[dict[str, Any]]:
    """The REST server's config entry, while it runs. It loses the answer to the second reminder."""
    listening = bind("127.0.0.1", 0)
    async with serving(billing.http_app(lost_answer=2), listening):
        yield {"openapi": f"{url_of(listening)}/openapi.yaml", "idempotencyHeader": "Idempotency-Key"}


def program(name: str) -> str:
    return files(__package__).joinpath("programs", f"{name}.js").read_text("utf-8")


async def give_tour() -> str | None:
    """What went wrong, if anything did."""
    print(
        "Starting an issue tracker (stdio), a customer list (HTTP) and a REST API, and Callsheet over them.", flush=True
    )
    with tempfile.TemporaryDirectory(prefix="callsheet-demo-", ignore_cleanup_errors=True) as folder:
        async with demo_servers() as servers, billing_server() as rest_api:
            fresh = {"tracker": servers["tracker"], "billing": rest_api}
            careful = {"mcpServers": fresh, "callsheet": {"policy": {"ask": ["*.add_*"]}}}
            acts = (({"mcpServers": servers}, [_Tour.give]), (careful, [_Tour.plan_and_apply, _Tour.use_rest_api]))
            for config, parts in acts:
                path = Path(folder, "config.json")
                path.write_text(json.dumps(config), "utf-8")
                env = {"CALLSHEET_HOME": folder, "CALLSHEET_CONFIG": str(path)}
                launch = StdioServerParameters(command=sys.executable, args=["-m", "callsheet", "serve"], env=env)
                async with Client(launch) as client:
                    try:
                        for part in parts:
                            await part(_Tour(client, env))
                    except DemoFailed as failure:
                        return f"The demo failed: {failure}"
    print("\nNext: `callsheet init` sets this up for your own MCP servers.")
    return None


class _Tour:
    def __init__(self, client: Client, env: dict[str, str]) -> None:
        self._client, self._env = client, env

    async def give(self) -> None:
        await self._run("await Promise.all([describe('tracker.get_issue'), describe('crm.get_customer')]); return 0")
        _step('1. The agent searches for "list open issues".')
        _show(await self._call("search_tools", query="list open issues", limit=2))

        _step("2. Which big customers have urgent issues? One program pages through both servers and joins them.")
        _show(program("join"))
        joined = await self._run(program("join"), shown=True)

        _step("3. The customer list answers HTTP 429. The program sees a typed error, and `retry` waits as told.")
        _show(program("retry"))
        await self._run(program("retry"), shown=True)

        await self._resume([number for row in joined["value"] for number in row["issues"]])
        await self._compare_bytes(sum(joined["calls"].values()))

    async def plan_and_apply(self) -> None:
        _step("7. Bulk work, on a fresh tracker, where policy.ask has a person approve comments. The agent plans it.")
        _show(program("bulk"))
        planned = await self._run(program("bulk"), plan=True)
        plan = planned["plan"]
        count = plan["writes"]["tracker.add_comment"]
        print("\n  With plan: true the reads are real, and the writes are only listed. In brief:")
        _show("\n".join([f"writes: {json.dumps(plan['writes'])}", *map(json.dumps, plan["calls"][:_CALLS_SHOWN])]))

        _step(f'8. It applies the plan as a job, with resume: "{planned["run"]}". The job waits for a person.')
        answer = json.loads(await self._call("execute_code", resume=planned["run"], background=True))
        if answer.get("state") != "waiting" or await self._comments_by_issue():
            raise DemoFailed(f"the job did not wait for approval: {json.dumps(answer)}")
        await self._approve(answer["run"])

        print(f"\n9. That one decision covers all {count} calls. The job goes on, and the agent calls wait_for_run.")
        while "ok" not in answer:
            answer = json.loads(await self._call("wait_for_run", run=answer["run"], wait_ms=50_000))
        _show_envelope(answer)
        counts = await self._comments_by_issue()
        print(f"\nThe tracker's own count: {counts.total()} comments on {len(counts)} issues.")
        if not answer["ok"] or counts.total() != count or len(counts) != count:
            raise DemoFailed("a write was lost or repeated.")

    async def use_rest_api(self) -> None:
        _step("10. Billing has no MCP server, only an OpenAPI description. Its operations are tools like any other.")
        _show(await self._call("search_tools", query="send a reminder", limit=1))

        _step("11. A program pages through it and writes. One write happens, but a proxy answers 502 in its place.")
        _show(program("remind"))
        failed = await self._run(program("remind"), "execute_code", shown=True, ok=False)

        print(
            f'\n12. The agent sends resume: "{failed["run"]}". The unknown write goes again with its idempotency key.'
        )
        ids = (await self._run("", "execute_code", shown=True, resume=failed["run"]))["value"]
        code = (
            "return Promise.all(inputs.ids.map(async (id) => (await tools.billing.getInvoice({id})).reminders.length))"
        )
        counts = (await self._run(code, inputs={"ids": ids}))["value"]
        listed = ", ".join(f"{count} for invoice {number}" for number, count in zip(ids, counts, strict=True))
        print(f"\nBilling's own count of reminders: {listed}.")
        if set(counts) != {1}:
            raise DemoFailed("a write was lost or repeated.")

    async def _approve(self, run: str) -> None:
        """With the command that a person would use."""
        words = ("callsheet", "approve", run, "--yes")
        command = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", *words),
            env=os.environ | self._env | {"PYTHONIOENCODING": "utf-8"},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        output = (await command.communicate())[0].decode(errors="replace")
        if command.returncode:
            raise DemoFailed(output)
        *lines, verdict = filter(None, output.splitlines())
        rest = [f"({len(lines) - _LINES_SHOWN} more lines)"] if len(lines) > _LINES_SHOWN else []
        _show("\n".join([f"$ {' '.join(words)}", *lines[:_LINES_SHOWN], *rest, verdict]))

    async def _comments_by_issue(self) -> Counter[int]:
        numbers = await self._run("return (await tools.tracker.list_comments()).comments.map((each) => each.number)")
        return Counter(numbers["value"])

    async def _resume(self, numbers: list[int]) -> None:
        _step("4. It comments on those issues. A typo stops it halfway, and the result says which writes happened.")
        faulty, inputs = program("comment"), {"numbers": numbers}
        _show(faulty)
        failed = await self._run(faulty, "execute_code", shown=True, ok=False, inputs=inputs)
        print(
            f'\n5. It sends the mended code with resume: "{failed["run"]}". The record has the inputs and the writes.'
        )
        await self._run(faulty.replace("console.lg", "console.log"), "execute_code", shown=True, resume=failed["run"])
        counts = await self._comments_by_issue()
        listed = ", ".join(f"{count} on issue {number}" for number, count in counts.items())
        print(f"\nThe tracker's own count of comments: {listed}.")
        if counts != Counter(numbers):
            raise DemoFailed("a write was lost or repeated.")

    async def _compare_bytes(self, calls: int) -> None:
        store = SqliteStore(Path(self._env["CALLSHEET_HOME"]), quota_mb=512)
        try:
            run = next(run for run in await recent_runs(store, 20) if run.calls == calls)
        finally:
            await store.close()
        _step("6. What the join of step 2 cost the agent, from Callsheet's run log.")
        returned, reached = size_text(run.tool_bytes), size_text(run.agent_bytes)
        print(f"The tools returned {returned} in {calls} calls. {reached} reached the agent.")

    async def _run(
        self, code: str, tool: str = "execute_read_code", *, shown: bool = False, ok: bool = True, **more: Any
    ) -> Any:
        envelope = json.loads(text := await self._call(tool, code=code, **more))
        if envelope["ok"] != ok:
            raise DemoFailed(text)
        if shown:
            _show_envelope(envelope)
        return envelope

    async def _call(self, tool: str, **arguments: Any) -> str:
        block = (await self._client.call_tool(tool, arguments)).content[0]
        return block.text if isinstance(block, TextContent) else ""


def _step(text: str) -> None:
    print(f"\n{text}\n", flush=True)


def _show_envelope(envelope: dict[str, Any]) -> None:
    print("\n  The agent receives:")
    _show("\n".join(f"{name}: {json.dumps(part)}" for name, part in envelope.items()))


def _show(text: str) -> None:
    for line in text.rstrip().splitlines():
        print(textwrap.fill(line, _WIDTH + 4, initial_indent="    ", subsequent_indent="        "), flush=True)
