"""Plays an agent, a person and a colleague, around a real Callsheet and the demo's tracker."""

import asyncio
import json
import os
import sys
import tempfile
import textwrap
from importlib.resources import files
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters
from mcp_types import TextContent

from callsheet.demo import tracker
from callsheet.serve.listener import bind, serving, url_of

_WIDTH = 110
_MORE = " in Safari"


class DemoFailed(Exception):
    """A step did not go as it should. The message has what came back."""


async def give_tour() -> str | None:
    """What went wrong, if anything did."""
    print("Starting an issue tracker, and Callsheet over it. Every write needs a person's approval.", flush=True)
    app, listening = tracker.build().streamable_http_app(), bind("127.0.0.1", 0)
    url = f"{url_of(listening)}/mcp"
    with tempfile.TemporaryDirectory(prefix="callsheet-demo-", ignore_cleanup_errors=True) as folder:
        config = {"mcpServers": {"tracker": {"url": url}}, "callsheet": {"policy": {"writes": "ask"}}}
        (path := Path(folder, "config.json")).write_text(json.dumps(config), "utf-8")
        env = {"CALLSHEET_HOME": folder, "CALLSHEET_CONFIG": str(path)}
        launch = StdioServerParameters(command=sys.executable, args=["-m", "callsheet", "serve"], env=env)
        lifespan = app.router.lifespan_context(app)
        async with lifespan, serving(app, listening), Client(launch) as agent, Client(url) as colleague:
            try:
                await _Tour(agent, colleague, env).give()
            except DemoFailed as failure:
                return f"The demo failed: {failure}"
    print("\nNext: `callsheet init` sets this up for your own MCP servers.")
    return None


class _Tour:
    def __init__(self, agent: Client, colleague: Client, env: dict[str, str]) -> None:
        self._agent, self._colleague, self._env = agent, colleague, env

    async def give(self) -> None:
        code = files(__package__).joinpath("retitle.js").read_text("utf-8")
        _step("1. The agent writes one program, and asks for a plan of it. Its reads are real, and nothing is written.")
        _show(code)
        planned = await _call(self._agent, "execute_read_code", code=code, plan=True)
        numbers = [call["args"]["number"] for call in planned["plan"]["calls"]]
        before = await self._issues(numbers)

        _step("2. You see what will change, and approve it once.")
        await self._command("approve", planned["run"], "--yes")

        edited = before[1] | {"title": before[1]["title"] + _MORE}
        _step(f'3. Meanwhile a colleague adds "{_MORE.strip()}" to issue {numbers[1]}. The agent applies the plan.')
        await _call(self._colleague, "update_issue", number=numbers[1], title=edited["title"])
        changed = await _call(self._agent, "execute_code", resume=planned["run"])
        if changed.get("error", {}).get("code") != "plan_changed":
            raise DemoFailed(json.dumps(changed))
        _show(f"plan_changed: {changed['error']['message']}")

        _step("4. The new plan builds on that edit. You are asked about that one call, and the agent applies it.")
        await self._command("approve", changed["run"], "--yes")
        done = await _call(self._agent, "execute_code", resume=changed["run"])
        if not done["ok"] or _MORE not in (await self._show_tracker(numbers))[1]["title"]:
            raise DemoFailed(json.dumps(done))

        _step("5. It was a mistake, so you take it back. The colleague's edit stays.")
        await self._command("undo", done["run"], "--yes")
        if await self._show_tracker(numbers) != [before[0], edited, *before[2:]]:
            raise DemoFailed("the undo did not put back the old values.")

    async def _issues(self, numbers: list[int]) -> list[Any]:
        return [await _call(self._colleague, "get_issue", number=number) for number in numbers]

    async def _show_tracker(self, numbers: list[int]) -> list[Any]:
        issues = await self._issues(numbers)
        print("\n  The tracker now has:")
        _show("\n".join(f"{issue['number']:>3}  {issue['priority']:<7} {issue['title']}" for issue in issues))
        return issues

    async def _command(self, *words: str) -> None:
        """The one that a person would use."""
        command = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "callsheet", *words),
            env=os.environ | self._env | {"PYTHONIOENCODING": "utf-8"},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        output = (await command.communicate())[0].decode(errors="replace")
        if command.returncode:
            raise DemoFailed(output)
        _, *lines = filter(None, output.splitlines())
        _show("\n".join([f"$ callsheet {' '.join(words)}", *lines[:-1], lines[-1].partition(" Nothing is sent")[0]]))


async def _call(client: Client, tool: str, **arguments: Any) -> Any:
    block = (await client.call_tool(tool, arguments)).content[0]
    return json.loads(block.text if isinstance(block, TextContent) else "null")


def _step(text: str) -> None:
    print(f"\n{text}\n", flush=True)


def _show(text: str) -> None:
    for line in text.rstrip().splitlines():
        print(textwrap.fill(line, _WIDTH + 4, initial_indent="    ", subsequent_indent="        "), flush=True)
