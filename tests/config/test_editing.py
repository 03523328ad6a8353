"""`callsheet add` and `remove`, and the edits behind them."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

from callsheet.cli.main import callsheet
from callsheet.config.dialects import entries_in
from callsheet.config.editing import add_entry, remove_entry
from callsheet.config.files import read_document
from callsheet.config.model import ConfigError
from tests.kit.systems import IS_WINDOWS, needs_posix

ENTRY = {"command": 'a "b" \\ é // no comment', "args": ["}", "# neither"], "env": {"A.B": "1"}}
FILES = {
    "plain.json": '{\n    "mcpServers": {\n        "old": {"url": "u"}\n    }\n}\n',
    "one_line.json": '{"mcpServers":{"old":{"url":"http://u/*"}}}',
    "commented.jsonc": '// one {\n{ /* two */ "mcpServers": { // three\n\t// four\n\t"old": {"url": "u"} // five\n}, }',
    "trailing.jsonc": '{\n  "servers": {\n    "old": {"url": "u"} /* one */,\n    "z": {"url": "z"}, // two\n  },\n}',
    "twice.json": '{"mcpServers": {"old": {"url": "u"}, "old": {"url": "v"}}, "servers": {"old": {"url": "w"}}}',
    "plugin.json": '{"old": {"command": "c"}, "z": {"command": "z"}}',
    "opencode.json": '{"mcp": {"old": {"type": "remote", "url": "u"}}}',
    "settings.json": '{"mcp": {"servers": {"old": {"url": "u"}}}, "editor.fontSize": 12}',
    "project.json": '{"projects": {"/nowhere": {"mcpServers": {"old": {"url": "u"}}}}}',
    "tables.toml": '# one\n[mcp_servers.old]\nurl = "u"\n[mcp_servers.old.env]\nA = "1"\n\n# two\n[other] # three\n',
    "last.toml": '[mcp_servers.z]\nurl = "z" # one\n\n[x]\n\n# two\n[mcp_servers.old]\nurl = "u"\n\n# three\n',
    "inline.toml": '# one\nmcpServers = { old = { url = "u" } } # two\n',
    "dotted.toml": '[mcpServers]\n# one\nold = { url = "u" }\n# two\nz.url = "z"\n',
    "only.toml": '[mcpServers.old]\nurl = "u"\n',
}


def entries(path):
    return entries_in(read_document(path), path)


@pytest.mark.parametrize("name", FILES)
def test_an_edit_changes_one_entry_and_keeps_every_comment(tmp_path, name):
    (path := tmp_path / name).write_text(FILES[name])
    others = {key: entry for key, entry in entries(path).items() if key != "old"}
    add_entry(path, "new one.x", ENTRY, may_replace=False)
    remove_entry(path, "old")
    assert entries(path) == others | {"new one.x": ENTRY}
    remove_entry(path, "new one.x")
    assert entries(path) == others
    for word in ("one", "two", "three", "four", "five", "fontSize"):
        assert (word in path.read_text()) == (word in FILES[name])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@needs_posix
def test_adding_and_removing_leaves_the_bytes_the_mode_and_a_link_as_they_were(tmp_path, encoding):
    before = FILES["plain.json"].replace("\n", "\r\n").encode(encoding)
    (real := tmp_path / "real.json").write_bytes(before)
    real.chmod(0o640)
    (link := tmp_path / "link.json").symlink_to(real)
    add_entry(link, "new", ENTRY, may_replace=False)
    remove_entry(link, "new")
    assert real.read_bytes() == before and link.is_symlink() and real.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("name", ["new.json", "new.toml"])
def test_edits_at_the_same_time_all_count(tmp_path, name):
    path = tmp_path / "folder" / name
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda n: add_entry(path, f"s{n}", ENTRY, may_replace=False), range(8)))
    assert len(entries(path)) == 8 and read_document(path)["callsheet"] == {"history": {"days": 7}}
    assert list(path.parent.iterdir()) == [path] and (IS_WINDOWS or path.stat().st_mode & 0o077 == 0)


def test_what_a_killed_command_left_behind_stops_no_edit(tmp_path):
    for name in (".new.json.lock", ".new.json.draft"):
        (tmp_path / name).write_text("{")
        os.utime(tmp_path / name, (1, 1))
    add_entry(path := tmp_path / "new.json", "s", ENTRY, may_replace=False)
    assert list(entries(path)) == ["s"] and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(("text", "said"), [('{"mcpServers": {', ":1:17"), (FILES["plain.json"], "--replace")])
def test_a_refused_edit_leaves_the_file_alone(tmp_path, text, said):
    (path := tmp_path / "config.json").write_text(text)
    with pytest.raises(ConfigError, match=said):
        add_entry(path, "old", ENTRY, may_replace=False)
    assert path.read_text() == text and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("add x", "Give one of"),
        ("add http://h/mcp", "a name first"),
        ("add x npx server", "Put -- before a command"),
        ("add x http://h --openapi api.json", "Give one of"),
        ("add x http://h --env A=1", "--env does not go"),
        ("add x http://h --header nothing", "NAME:VALUE"),
        ("remove olds", "Did you mean old?"),
    ],
)
def test_a_mistaken_command_names_its_fix(tmp_path, words, said):
    (path := tmp_path / "config.json").write_text(FILES["plain.json"])
    done = CliRunner().invoke(callsheet, [*words.split(), "--config", str(path)])
    assert done.exit_code == 2 and said in done.output and path.read_text() == FILES["plain.json"]


def test_add_tries_the_server_and_keeps_one_that_does_not_work_yet(stage):
    path, entry = stage.folder / "config.json", stage.server().entry
    assert "has 9 tools" in stage.command("add", "s", "--config", path, "--", entry["command"], *entry["args"]).out
    done = stage.command("add", "s", "http://127.0.0.1:1", "--header", "A: ${NOT_SET}", "--replace", "--config", path)
    assert done.returncode == 0 and "NOT_SET is not set" in done.out
    assert entries(path) == {"s": {"url": "http://127.0.0.1:1", "headers": {"A": "${NOT_SET}"}}}


def test_init_brings_back_nothing_that_was_removed_by_the_command_or_by_hand(tmp_path, monkeypatch):
    def run(*words):
        assert CliRunner().invoke(callsheet, [*words, "--config", str(path)]).exit_code == 0
        return list(entries(path))

    for variable in ("HOME", "USERPROFILE", "XDG_CONFIG_HOME", "CODEX_HOME"):
        monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.chdir(tmp_path)
    path, theirs = tmp_path / "config.json", tmp_path / ".claude.json"
    theirs.write_text(json.dumps({"mcpServers": {name: {"command": name} for name in "abc"}}))
    assert run("init") == ["a", "b", "c"] and run("remove", "a") == ["b", "c"]
    path.write_text(json.dumps({"mcpServers": {"c": {"command": "c"}}}))
    theirs.write_text(json.dumps({"mcpServers": {name: {"command": name[0]} for name in ("a2", "b", "c", "d")}}))
    assert run("init") == ["c", "d"]
    path.unlink()
    assert run("init") == ["a2", "b", "c", "d"]
