"""Telling one server from another, and one session from the next."""

import pytest
from msgspec import to_builtins

from callsheet.config.nesting import ANCESTORS
from callsheet_connectors.identity import identity_of
from callsheet_connectors.outcomes import Attempt, ToolCall
from callsheet_connectors.spec import Command, ConnectorSpec, Endpoint

URL = "http://127.0.0.1:1/mcp"


def parts_of(target):
    return to_builtins(identity_of(ConnectorSpec("s", target)))


@pytest.mark.parametrize(
    ("one", "other", "differing"),
    [
        (Command("db", ("a",)), Command("db", ("b",)), {"place"}),
        (Command("db", ("a b",)), Command("db", ("a", "b")), {"place"}),
        (Command("db"), Command("db", cwd="."), {"place"}),
        (Command("db", cwd="a"), Command("db", cwd="b"), {"place", "folder"}),
        (Command("db", env={"KEY": "1"}), Command("db", env={"KEY": "2"}), {"env"}),
        (Command("db", env={"A": "1", "B": "2"}), Command("db", env={"B": "2", "A": "1", ANCESTORS: "x"}), set()),
        (Endpoint(URL), Endpoint(URL + "2"), {"place"}),
        (Endpoint(URL, headers={"key": "1"}), Endpoint(URL, headers={"key": "2"}), {"headers"}),
        (Endpoint(URL, headers={"key": "1"}), Endpoint(URL, "sse", headers={"Key": "1"}), set()),
    ],
)
def test_each_setting_changes_only_its_own_digest(one, other, differing):
    assert {name for name, digest in parts_of(one).items() if digest != parts_of(other)[name]} == differing


def test_the_same_command_run_from_another_folder_differs_in_its_folder(tmp_path, monkeypatch):
    here = parts_of(Command("db"))
    monkeypatch.chdir(tmp_path)
    there = parts_of(Command("db"))
    assert here["place"] == there["place"] and here["folder"] != there["folder"]
    assert parts_of(Endpoint(URL))["folder"] == ""


@pytest.mark.anyio
@pytest.mark.parametrize("http", [False, True])
async def test_the_session_token_lasts_as_long_as_the_servers_state(stage, connect, http):
    server = stage.server(http=http)
    connector = await connect(server.entry)

    async def token_after_read(**args):
        await connector.call(ToolCall("read", args, read_only=True), Attempt())
        return connector.session_token

    assert connector.session_token == ""
    first = await token_after_read()
    assert first and await token_after_read() == first
    await token_after_read(exit=1)
    if http:
        server.process.wait()
        server.listen()
        await token_after_read()  # This one can go out on a connection to the old process.
    assert await token_after_read() not in ("", first)
