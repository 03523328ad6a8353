"""Config files as people have them."""

import json

import pytest

from callsheet.config.load import load_config
from callsheet.config.model import ConfigError
from callsheet_connectors.spec import Misconfigured

URL = "https://mcp.example.com/mcp"
LOCAL = {"command": "run", "args": ["-x", 1], "env": {"KEY": "${SECRET}"}}


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SECRET", "s3cret")
    monkeypatch.setenv("API_KEY", "s3cret")

    def load(content, name="config.json"):
        file = tmp_path / name
        file.parent.mkdir(exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(str(file))

    return load


def only(config):
    (spec,) = config.connectors
    return spec


@pytest.mark.parametrize(
    "document",
    [
        {"mcpServers": {"s": LOCAL, "off": {**LOCAL, "disabled": True}}, "theme": 1},
        {"projects": {"/anywhere": {"mcpServers": {"s": LOCAL}}, "/else": {}}},
        {"mcp": {"servers": {"s": {**LOCAL, "type": "stdio", "env": {"KEY": "${input:api-key}"}}}, "inputs": []}},
        {"mcp.servers": {"s": {**LOCAL, "env": {"KEY": "$SECRET"}}}},
        {"mcp": {"s": {"type": "local", "command": ["run", "-x", "1"], "environment": {"KEY": "{env:SECRET}"}}}},
        {
            "context_servers": {
                "s": {"command": {"path": "run", "args": ["-x", "1"], "env": {"KEY": "${UNSET:-${SECRET}}"}}}
            }
        },
        (
            '# Codex\n[mcp_servers.s]\ncommand = "run"\nargs = ["-x", "1"]\nenv = {KEY = "s3cret"}\n'
            "[mcp_servers.t]\nenabled = false"
        ),
    ],
)
def test_every_dialect_of_a_local_server_reads_the_same(load, document):
    target = only(load(document)).target
    assert (target.command, target.args, target.env["KEY"]) == ("run", ("-x", "1"), "s3cret")


@pytest.mark.parametrize(
    ("entry", "transport"),
    [
        ({"url": URL, "headers": {"Authorization": "Bearer ${env:SECRET}"}}, "auto"),
        (
            {"serverUrl": URL, "type": "streamable_http", "headers": {"Authorization": "Bearer ${file:token.txt}"}},
            "http",
        ),
        ({"httpUrl": URL, "bearer_token_env_var": "SECRET"}, "http"),
        ({"url": URL, "type": "sse", "http_headers": {"Authorization": "Bearer $SECRET"}}, "sse"),
        ({"url": URL, "type": "remote", "envFile": "vars.env", "env_http_headers": {"Authorization": "WHOLE"}}, "auto"),
    ],
)
def test_every_dialect_of_a_remote_server_reads_the_same(load, tmp_path, entry, transport):
    (tmp_path / "token.txt").write_text("s3cret\n")
    (tmp_path / "vars.env").write_text('# note\r\nexport WHOLE="Bearer s3cret" # note\r\n')
    target = only(load({"mcpServers": {"s": entry}})).target
    assert (target.url, target.transport, target.headers) == (URL, transport, {"Authorization": "Bearer s3cret"})


def test_the_nearest_project_is_used_and_no_other(load, tmp_path):
    projects = {
        str(folder): {"mcpServers": {folder.name: LOCAL}} for folder in (tmp_path.parent, tmp_path, tmp_path / "sub")
    }
    assert only(load({"projects": projects})).name == tmp_path.name


def test_placeholders_for_places_are_filled_and_a_shell_s_own_are_left(load, tmp_path):
    entry = {"command": "sh", "args": ["${workspaceFolder}", "$SECRET ${1} $${HOME}"], "env": {"PRICE": "$UNSET_5"}}
    target = only(load({"servers": {"s": entry}}, ".vscode/mcp.json")).target
    assert (target.args, target.env["PRICE"]) == ((str(tmp_path), "$SECRET ${1} ${HOME}"), "$UNSET_5")


def test_tool_filters_are_read(load):
    spec = only(
        load({"mcpServers": {"s": {**LOCAL, "enabled_tools": ["a", "b"], "disabledTools": ["b"], "lazy": True}}})
    )
    assert (spec.include_tools, spec.exclude_tools, spec.lazy) == ({"a", "b"}, {"b"}, True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "text",
    [
        '// note\n{"mcpServers":\xa0{ /* "x" */\n\t"s": {"command": "é//,}",},\n}, // end\n}\n',
        '[mcp_servers.s]\n  command="é//,}"\n',
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(load, encoding, line_end, text):
    assert only(load(text.replace("\n", line_end).encode(encoding))).target.command == "é//,}"


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"url": URL, "headers": {"k": "${NOT_SET}"}}, "NOT_SET is not set"),
        ({"command": "run", "args": ["${command:pick}"]}, "${command:pick}"),
        ({"comand": "run"}, "Did you mean `command`"),
        ({"command": "run", "args": "-x"}, "`args`"),
        ({"url": URL, "type": "websocket"}, "`type`"),
        ({"command": "run", "envFile": "gone.env"}, "gone.env"),
        ("run", "not an object"),
    ],
)
def test_a_bad_entry_costs_only_itself(load, entry, words):
    bad, good = (spec.target for spec in load({"mcpServers": {"bad": entry, "good": LOCAL}}).connectors)
    assert isinstance(bad, Misconfigured) and words in f"{bad.problem} {bad.fix}" and good.command == "run"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{ /* a\nb */ "mcpServers": {\n  "s" {}}}', "config.json:3:7"),
        ('{"mcpServers": {"s": {"command": "C:\\Users\\x"}}}', "backslash twice"),
        ("{“mcpServers”: {}}", "curly quotes"),
        ("[mcp_servers.s]\ncommand = run", "config.json:2:11"),
        ('{"a": "é"}'.encode("cp1252"), "not UTF-8"),
        ("```json\n{}\n```", "Markdown fence"),
        ('[mcp_servers.s]\ncommand =\xa0"run"', "U+00A0"),
        ("", "is empty"),
        ({"mcpServers": []}, "must be an object"),
        ({"callsheet": {"polcy": {}}}, "Did you mean policy?"),
        ({"callsheet": {"max_host_calls": 1}}, "Did you mean callsheet.limits.maxHostCalls?"),
        ({"callsheet": {"policy": {"deny": "a.*"}}}, "policy.deny must be a list"),
        ({"callsheet": {"limits": {"memoryMb": "big"}}}, "memoryMb must be a whole number"),
        ({"callsheet": {"store": "${NOT_SET}"}}, "NOT_SET is not set"),
    ],
)
def test_a_bad_file_gets_its_cause_and_place(load, content, words):
    with pytest.raises(ConfigError) as caught:
        load(content)
    assert words in str(caught.value)


def test_a_policy_in_the_wrong_place_is_pointed_out(load):
    assert "inside `callsheet`" in load({"policy": {"writes": "deny"}}).notices[0]


def test_an_entry_that_serves_this_same_config_is_skipped(load, tmp_path):
    servers = {
        "a": {"command": "/bin/callsheet", "args": ["serve", "--config", "config.json"]},
        "b": {"command": "uvx", "args": ["--from", "x", "callsheet", "serve", f"--config={tmp_path / 'config.json'}"]},
        "c": {
            "command": "sh",
            "args": ["-c", "python -m callsheet serve"],
            "env": {"CALLSHEET_CONFIG": "./config.json"},
        },
        "other": {"command": "callsheet", "args": ["serve", "--config", "other.json"]},
    }
    assert only(load({"mcpServers": servers})).name == "other"


def test_an_env_file_keeps_the_backslashes_of_windows_paths(load, tmp_path):
    paths = {"TOOLS": r"C:\tools\bin", "SHARE": r"\\server\share", "FOLDER": "C:\\files\\"}
    (tmp_path / ".env").write_text(
        "TOOLS=\"{TOOLS}\"\nexport SHARE='{SHARE}'\nFOLDER='{FOLDER}' # a note".format(**paths)
    )
    env = only(load({"mcpServers": {"s": {"command": "run", "envFile": ".env"}}})).target.env
    assert {name: env[name] for name in paths} == paths
