"""Which folders a server is offered, seen through the protocol's own filesystem server."""

import json
import os

import pytest
from mcp import Client, StdioServerParameters
from mcp_types import ListRootsResult

from tests.kit.outside import reference_server
from tests.kit.stage import CALLSHEET, eventually

ALLOWED = "return (await tools.%s.list_allowed_directories()).content"


@pytest.fixture
def folders(stage):
    for folder in (made := [stage.folder.resolve() / name for name in ("argument", "first", "second")]):
        folder.mkdir()
    return made


def test_only_listed_roots_are_offered_and_doctor_suggests_the_setting(open_agent, folders):
    entry = reference_server("filesystem", folders[0])
    agent = open_agent({"plain": entry, "listed": entry | {"roots": ["first"]}, "own": entry | {"roots": "client"}})
    eventually(lambda: str(folders[1]) in agent.value(ALLOWED % "listed"))
    assert all(str(folders[0]) in agent.value(ALLOWED % name) for name in ("plain", "own"))
    (advice,) = (each for each in agent.portal.call(agent.gateway.check_up).warnings if '"roots": "client"' in each)
    assert advice.startswith("plain may")


@pytest.mark.anyio
@pytest.mark.filterwarnings("ignore:The roots capability is deprecated")
@pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])
async def test_the_client_s_own_roots_are_offered_and_so_is_a_change(stage, folders, mode):
    config = stage.config({"s": reference_server("filesystem", folders[0]) | {"roots": "client"}})
    offered = folders[1]

    async def list_roots(context):
        return ListRootsResult(roots=[{"uri": offered.as_uri(), "name": "Project"}])

    async def becomes_allowed(folder):
        """The server checks each root on the disk before it takes it up."""
        code = f"for (let i = 0; i < 50; i++) {{ const text = await (async () => {{ {ALLOWED % 's'} }})();"
        code += "if (text.includes(inputs.folder)) return text; await sleep(100) }"
        result = await client.call_tool("execute_read_code", {"code": code, "inputs": {"folder": str(folder)}})
        return json.loads(result.content[0].text)["value"].splitlines()[1:] == [str(folder)]

    argv = [*CALLSHEET[1:], "serve", "--config", str(config)]
    gateway = StdioServerParameters(command=CALLSHEET[0], args=argv, env=os.environ | stage.env)
    async with Client(gateway, mode=mode, list_roots_callback=list_roots) as client:
        assert await becomes_allowed(folders[1])
        offered = folders[2]
        if mode == "legacy":
            await client.session.send_roots_list_changed()
        assert await becomes_allowed(folders[2])
