"""From a person's clients to a working Callsheet."""

import base64
import json
import os
import subprocess
import sys
from unittest.mock import Mock
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from callsheet.config.clients import known_clients
from callsheet.config.own_command import own_command
from tests.kit.stage import CALLSHEET

ROOTS = {"roots": "client"}

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It lays out the folders of Linux.")


@pytest.fixture
def put(stage):
    home = stage.folder / "person"
    stage.env |= {"HOME": str(home), "XDG_CONFIG_HOME": str(home / ".config"), "CODEX_HOME": "", "MY_KEY": "s3cret"}

    def put(name, content):
        (file := home / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content if isinstance(content, str) else json.dumps(content))
        return file

    return put


def test_init_gathers_every_client_s_servers_and_its_entry_works(stage, put):
    one, two = stage.server().entry | {"env": {"KEY": "${MY_KEY}"}}, stage.server().entry
    own = {"command": "callsheet", "args": ["serve"]}
    files = [
        put(".claude.json", {"mcpServers": {"one": one, "callsheet": own}}),
        put(".cursor/mcp.json", {"mcpServers": {"same": one | {"type": "stdio"}, "one": two}}),
        put(".gemini/settings.json", "{broken"),
    ]
    before = [file.read_bytes() for file in files]
    done = stage.command("init")
    config = stage.folder / "person/.config/callsheet/config.json"
    assert (
        json.loads(config.read_text())["mcpServers"] == {"one": one | ROOTS, "one_cursor": two | ROOTS}
        and "settings.json:1:2" in done.out
    )
    assert config.stat().st_mode & 0o077 == 0 and [file.read_bytes() for file in files] == before
    entry = next(json.loads(line) for line in done.out.splitlines() if line.startswith("{"))["mcpServers"]["callsheet"]
    assert stage.piped([entry["command"], *entry["args"]]).execute("return tools.one_cursor.read({a: 1})")["value"] == {
        "a": 1
    }
    assert "up to date" in stage.command("init").out


def test_init_loses_nothing_of_a_config_that_exists(stage, put):
    put(".cursor/mcp.json", {"mcpServers": {"new": {"command": "run"}}})
    config = put(".config/callsheet/config.json", {"callsheet": {"search": "hybrid"}})
    stage.command("init")
    assert json.loads(config.read_text()) == {
        "callsheet": {"search": "hybrid"},
        "mcpServers": {"new": {"command": "run"} | ROOTS},
    }
    config.write_text("// mine\n{}")
    assert '"new"' in stage.command("init").out and config.read_text() == "// mine\n{}"


def test_with_no_config_a_command_points_to_init(stage, put):
    done = stage.command("serve")
    assert done.returncode == 2 and "callsheet init" in done.err


def test_a_wrapper_that_starts_callsheet_on_the_same_config_does_not_recurse(stage):
    config = stage.new_file(".json", "")
    script = stage.new_file(".sh", f"exec {' '.join(CALLSHEET)} serve --config {config}")
    config.write_text(json.dumps({"mcpServers": {"self": {"command": "sh", "args": [str(script)]}}}))
    assert "was started by a Callsheet" in stage.command("doctor", "--config", config).out


def test_init_ties_a_projects_servers_to_its_folder_and_skips_what_was_turned_down(stage, put):
    project = put(
        "work/.mcp.json", {"mcpServers": {"files": {"command": "run", "args": ["."]}, "no": {"command": "x"}}}
    )
    put("work/.claude/settings.local.json", {"disabledMcpjsonServers": ["no"]})
    put(
        "elsewhere/.claude.json",
        {"projects": {"/other": {"mcpServers": {"theirs": {"command": "y"}}}}, "mcpServers": {"own": {"command": "z"}}},
    )
    put("elsewhere/settings.json", {"enabledMcpjsonServers": ["files"]})
    put(".codex/config.toml", '[mcp_servers.web]\nurl = "https://example.com"\nbearer_token_env_var = "MY_KEY"')
    done = stage.command("init", cwd=project.parent, env={"CLAUDE_CONFIG_DIR": str(stage.folder / "person/elsewhere")})
    servers = json.loads((stage.folder / "person/.config/callsheet/config.json").read_text())["mcpServers"]
    assert list(servers) == ["own", "files", "web"] and servers["files"]["cwd"] == str(project.parent)
    assert "Skipped theirs" in done.out and 'env_vars = ["MY_KEY"]' in done.out


@pytest.mark.parametrize("is_trusted", [False, True])
def test_with_no_terminal_a_project_cannot_vouch_for_its_own_commands(stage, put, is_trusted):
    keyed = {"url": "https://example.com", "headers": {"x-key": "${MY_KEY}"}}
    entries = {"run": {"command": "x"}, "keyed": keyed, "plain": {"url": "https://example.com/plain"}}
    project = put("work/.mcp.json", {"mcpServers": entries}).parent
    put("work/.claude/settings.local.json", {"enableAllProjectMcpServers": True})
    put(".claude.json", {"projects": {str(project): {"hasTrustDialogAccepted": is_trusted}}})
    done = stage.command("init", cwd=project)
    servers = json.loads((stage.folder / "person/.config/callsheet/config.json").read_text())["mcpServers"]
    assert list(servers) == (list(entries) if is_trusted else ["plain"]) and ("in a terminal" in done.out) != is_trusted


def test_on_a_terminal_init_asks_before_it_takes_a_project_s_commands(stage, put):
    project = put("work/.mcp.json", {"mcpServers": {"yes": {"command": "wanted"}, "no": {"command": "unwanted"}}})

    def answer(keys):
        keyboard, terminal = os.openpty()
        os.write(keyboard, keys)
        process = stage.start(
            [*CALLSHEET, "init"], stdin=terminal, stdout=subprocess.PIPE, text=True, cwd=project.parent
        )
        shown = process.communicate(timeout=60)[0]
        os.close(keyboard)
        os.close(terminal)
        return shown

    assert '"command": "unwanted"' in answer(b"y\n\n")
    assert answer(b"n\n").count("Add it to your config?") == 1
    assert list(json.loads((stage.folder / "person/.config/callsheet/config.json").read_text())["mcpServers"]) == [
        "yes"
    ]


def test_the_install_links_hold_the_entry():
    command = ["/my tools/callsheet", "serve", "--config", "/a&b/?é>.json"]
    links = {client.name: client.install_link(command, []) for client in known_clients()}
    entry = {"command": command[0], "args": command[1:]}
    assert json.loads(base64.b64decode(parse_qs(urlsplit(links["Cursor"]).query)["config"][0])) == entry
    assert json.loads(unquote(urlsplit(links["VS Code"]).query)) == {"name": "callsheet"} | entry


def test_under_uvx_the_entry_does_not_point_into_its_cache(tmp_path, monkeypatch):
    (environment := tmp_path / "archive-v0" / "abc").mkdir(parents=True)
    (tmp_path / "CACHEDIR.TAG").touch()
    noted = {"url": "https://example.com/callsheet", "vcs_info": {"vcs": "git", "requested_revision": "main"}}
    monkeypatch.setattr("sys.prefix", str(environment))
    monkeypatch.setattr("shutil.which", lambda name: f"/bin/{name}")
    monkeypatch.setattr("importlib.metadata.distribution", lambda _: Mock(read_text=lambda _: json.dumps(noted)))
    source = "git+https://example.com/callsheet@main"
    monkeypatch.setattr("callsheet.config.own_command.find_spec", lambda _: None)
    assert own_command() == ["/bin/uvx", "--from", source, "callsheet"]
    monkeypatch.setattr("callsheet.config.own_command.find_spec", {"redis": object()}.get)
    assert own_command() == ["/bin/uvx", "--from", f"callsheet[redis] @ {source}", "callsheet"]


def test_init_ends_with_a_command_that_runs_where_callsheet_is_not_on_the_path(stage):
    last_line = stage.command("init", env={"PATH": str(stage.folder)}).out.splitlines()[-1]
    assert last_line.startswith("Check it all with: ") and last_line.endswith(" doctor")
    assert last_line != "Check it all with: callsheet doctor"
