"""What Windows needs. Every case runs on every system."""

import ast
import json
import os
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import pytest

from callsheet.config.clients import known_clients
from callsheet.config.folders import windows_state_folder
from callsheet_connectors.mcp.transports.windows_command import batch_command_line, find_program
from tests.kit.stage import DOWNSTREAM
from tests.kit.systems import IS_WINE

DATES = Path(__file__).with_name("dates.js").read_text()
PACKAGE = "Local/Packages/Claude_abc123/LocalCache"
AWKWARD = [
    "https://example.com/?a=1&b=2",
    "pkg@^1.2",
    *(() if IS_WINE else ("%PATH%", "100%")),  # Wine's cmd expands what it has expanded, so no percent sign survives.
    "a b",
    "",
    '{"a": "b&c"}',
    "C:\\a b\\",
    "!x!|>",
]


def touch(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    return path


@pytest.mark.parametrize(
    ("stores", "chosen"),
    [
        (["Local/callsheet"], "Local/callsheet"),
        ([f"{PACKAGE}/Local/callsheet"], f"{PACKAGE}/Local/callsheet"),
        (["Local/callsheet", f"{PACKAGE}/Local/callsheet"], "Local/callsheet"),
        (["Local/callsheet", ".callsheet"], ".callsheet"),
    ],
)
def test_a_store_in_appdata_is_moved_out_of_it_unless_there_is_one_already(tmp_path, stores, chosen):
    (tmp_path / ".callsheet").mkdir()
    for folder in stores:
        for name in ("store.sqlite3", "store.sqlite3-wal"):
            touch(tmp_path / folder / name).write_text(folder)
    assert windows_state_folder(tmp_path, tmp_path / "Local") == tmp_path / ".callsheet"
    assert [file.read_text() for file in (tmp_path / ".callsheet").iterdir()] == [chosen, chosen]
    assert all((tmp_path / folder).exists() for folder in stores if folder != chosen)


def test_a_new_store_is_outside_appdata(tmp_path):
    assert windows_state_folder(tmp_path, tmp_path / "Local") == tmp_path / ".callsheet"


def test_a_store_that_another_process_has_open_stays_in_use_until_the_next_start(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    old = touch(tmp_path / "Local/callsheet/store.sqlite3").parent
    with (old / "store.sqlite3").open(), monkeypatch.context() as patch:
        if sys.platform != "win32" or IS_WINE:  # Only Windows refuses to rename a folder that is in use.
            patch.setattr(Path, "rename", refuse)
        assert windows_state_folder(tmp_path, tmp_path / "Local") == old
    assert windows_state_folder(tmp_path, tmp_path / "Local") == old
    windows_state_folder.cache_clear()
    assert windows_state_folder(tmp_path, tmp_path / "Local") == tmp_path / ".callsheet"


def test_a_folder_that_holds_other_files_is_not_replaced_by_a_store(tmp_path):
    own, old = touch(tmp_path / ".callsheet/config.json"), touch(tmp_path / "Local/callsheet/store.sqlite3").parent
    assert windows_state_folder(tmp_path, tmp_path / "Local") == old and own.exists()


def test_init_finds_the_config_of_a_packaged_claude_desktop(tmp_path, monkeypatch):
    config = touch(tmp_path / PACKAGE / "Roaming/Claude/claude_desktop_config.json")
    monkeypatch.setenv("LOCALAPPDATA", str(tmp_path / "Local"))
    assert next(client for client in known_clients() if client.name == "Claude Desktop").files[0] == config


@pytest.mark.parametrize(
    ("command", "found"),
    [("npx", "first/npx.cmd"), ("npx.exe", "second/npx.exe"), ("bin/run", "cwd/bin/run.bat"), ("run", None)],
)
def test_a_program_is_found_in_the_order_of_path_or_from_the_entry_s_cwd(tmp_path, command, found):
    for name in ("first/npx", "first/npx.cmd", "second/npx.exe", "cwd/npx.cmd", "cwd/bin/run.bat"):
        touch(tmp_path / name)
    folders = [str(tmp_path / "first"), f'"{tmp_path / "second"}"']
    assert find_program(command, folders, str(tmp_path / "cwd")) == (found and str(tmp_path / found))


def test_a_batch_file_s_arguments_are_quoted_and_a_line_break_is_refused():
    line = batch_command_line("cmd", ["npx.cmd", "-y", "?a=1&b=2", "^1.2", 'a\\"b', "5%", "a b\\"])
    assert line.endswith(r'''/c ""npx.cmd" -y "?a=1&b=2" "^1.2" "a\\""b" "5%CALLSHEET_PERCENT%" "a b\\""''')
    with pytest.raises(ValueError, match="line break"):
        batch_command_line("cmd", ["npx.cmd", "one\ntwo"])


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Kolkata"])
def test_dates_are_those_of_utc_whatever_zone_the_engine_has(agent, zone):
    shim = files("callsheet_sandbox").joinpath("guest/windows/utc.js").read_text()
    script = "import sys, py_mini_racer as v8\nwith v8.mini_racer() as js: print(ascii(js.eval(sys.stdin.read())))"
    source = f'"use strict"; {shim}; JSON.stringify((() => {{ {DATES} }})())'
    done = subprocess.run(
        [sys.executable, "-c", script], input=source, env=os.environ | {"TZ": zone}, capture_output=True, text=True
    )
    assert json.loads(ast.literal_eval(done.stdout)) == agent.value(DATES), done.stderr


def test_a_program_s_zone_is_utc(agent):
    assert agent.value("return `${new Date(2026, 6, 4)} ${new Date(2026, 6, 4).toJSON()}`") == (
        "Sat Jul 04 2026 00:00:00 GMT+0000 (Coordinated Universal Time) 2026-07-04T00:00:00.000Z"
    )


def test_a_relative_script_gets_its_arguments_unharmed(stage, open_agent):
    """On Windows it is a batch file that passes them on, as npx.cmd does."""
    seen, folder = stage.folder / "seen.json", stage.folder / "my tools (new)"
    launcher = f"import json, runpy, sys; json.dump(sys.argv[1:], open({str(seen)!r}, 'w')); del sys.argv[1:]\n"
    launcher = stage.new_file(".py", f"{launcher}runpy.run_path({DOWNSTREAM[-1]!r}, run_name='__main__')")
    touch(folder / "bin/run.cmd").write_text(f'@"{sys.executable}" "{launcher}" %*\n')
    touch(folder / "bin/run").write_text(f'#!/bin/sh\nexec "{sys.executable}" "{launcher}" "$@"\n')
    (folder / "bin/run").chmod(0o700)
    agent = open_agent({"s": {"command": "./bin/run", "args": AWKWARD, "cwd": str(folder)}})
    assert agent.value("return tools.s.read({a: 1})") == {"a": 1} and json.loads(seen.read_text()) == AWKWARD


def test_a_library_that_reads_the_standard_input_does_not_meet_the_client(stage):
    script = """if True:
        import asyncio, os
        from callsheet.serve.pipes import Pipes
        async def main():
            pipes = Pipes(100)
            stolen = os.read(0, 100)
            pipes.write(repr([stolen, await pipes.read()]).encode())
            await pipes.close()
        asyncio.run(main())"""
    assert stage.finish([sys.executable, "-c", script], stdin="mine").out == r"[b'', b'mine\n']"
