"""What real clients put in their files, and what each setting must do here."""

import json

import pytest

from callsheet.config.load import load_config
from callsheet_connectors.mcp.listing import usable_tools

LOCAL = {"command": "run"}


@pytest.fixture
def connectors(stage):
    def load(document):
        return {spec.name: spec for spec in load_config(str(stage.new_file(".json", json.dumps(document)))).connectors}

    return load


@pytest.mark.parametrize(
    ("entry", "beside", "left"),
    [
        ({"tools": ["get"]}, {}, ["get"]),
        ({"tools": []}, {}, []),
        ({"tools": ["*"]}, {}, ["get", "delete_all"]),
        ({"tools": [{"name": "get"}]}, {}, ["get", "delete_all"]),
        ({"tools": {"delete_all": {"enabled": False}, "get": True}}, {}, ["get"]),
        ({"excludeTools": ["delete_*"]}, {}, ["get"]),
        ({}, {"tools": {"s_delete*": False, "bash": False}}, ["get"]),
        ({}, {"tools": {"s*": False}}, []),
        ({}, {"permission": {"s_delete_all": "deny"}}, ["get"]),
        ({}, {"permissions": {"deny": ["mcp__s__delete_all", "mcp__other"]}}, ["get"]),
        ({}, {"permissions": {"deny": ["mcp__*__delete_*"]}}, ["get"]),
        ({}, {"permissions": {"deny": ["mcp__*"]}}, []),
        ({}, {"tools": {"exclude": ["s__delete_all"]}}, ["get"]),
        ({}, {"excludeTools": ["delete_all"]}, ["get"]),
        ({"allowedTools": ["get"]}, {}, ["get"]),
        ({"blockedTools": ["delete_all"]}, {}, ["get"]),
    ],
)
def test_a_tool_filter_holds_in_every_dialect(connectors, entry, beside, left):
    spec = connectors({"mcpServers": {"s": LOCAL | entry}, **beside})["s"]
    assert [tool["name"] for tool in usable_tools([{"name": "get"}, {"name": "delete_all"}], spec)] == left


@pytest.mark.parametrize("entry", [{"tools": "get"}, {"tools": ["get", {}]}, {"excludeTools": "delete_all"}])
def test_a_filter_that_cannot_be_read_disables_its_server(connectors, entry):
    spec = connectors({"mcpServers": {"s": LOCAL | entry}, "permissions": {"deny": ["mcp__s__other"]}})["s"]
    assert f"`{next(iter(entry))}`" in spec.target.problem


@pytest.mark.parametrize(
    ("entry", "beside", "words"),
    [
        ({"excludTools": ["delete"]}, {}, "`excludeTools`"),
        ({"sandboxEnabled": True}, {}, "does not confine"),
        ({"authProviderType": "google_credentials"}, {}, "`oauth`"),
        ({"default_tools_approval_mode": "prompt"}, {}, "policy.ask"),
        ({"tools": {"delete": {"approval_mode": "prompt"}}}, {}, "policy.ask"),
        ({"roots": "/work"}, {}, '"client"'),
        ({}, {"permissions": {"ask": ["mcp__s__delete"]}}, "policy.ask"),
        ({}, {"permission": {"s_*": "ask"}}, "policy.ask"),
        ({}, {"tools": {"*": False}}, "includeTools"),
        ({"alwaysAllow": ["get"], "description": "Mine", "tool_timeout_sec": 9, "roots": "client"}, {}, None),
    ],
)
def test_a_setting_that_is_not_followed_is_reported(stage, entry, beside, words):
    notices = load_config(
        str(stage.new_file(".json", json.dumps({"mcpServers": {"s": LOCAL | entry}, **beside})))
    ).notices
    assert [words in notice for notice in notices] == ([True] if words else [])


@pytest.mark.parametrize(
    "beside",
    [
        {"excludeMCPServers": ["off"]},
        {"mcp": {"excluded": ["off"]}},
        {"mcp": {"allowed": ["on"]}},
        {"disabledMcpServers": ["off"]},
    ],
)
def test_a_server_that_is_listed_as_off_is_left_out(connectors, beside):
    assert list(connectors({"mcpServers": {"on": LOCAL, "off": LOCAL}, **beside})) == ["on"]


def test_servers_with_nothing_around_them_are_found_but_a_status_line_is_none(connectors):
    assert list(connectors({"s": LOCAL, "statusLine": {"type": "command", "command": "x"}})) == ["s"]


def test_args_can_name_a_variable_of_the_entry_itself(connectors):
    entry = LOCAL | {"args": ["Authorization:${OWN_HEADER}"], "env": {"OWN_HEADER": "Bearer made-up"}}
    assert connectors({"s": entry})["s"].target.args == ("Authorization:Bearer made-up",)


def test_a_transport_can_be_an_object(connectors):
    target = connectors({"servers": {"s": {"transport": {"type": "sse", "url": "http://127.0.0.1:1/"}}}})["s"].target
    assert (target.transport, target.url) == ("sse", "http://127.0.0.1:1/")


@pytest.mark.parametrize(
    ("entry", "least_ms"),
    [
        ({"timeout": 60}, 60_000),
        ({"timeout": 5000}, 5000),
        ({"tool_timeout_sec": 1200}, 1_200_000),
        ({"timeout": "1m"}, 0),
    ],
)
def test_the_timeouts_of_other_clients_are_read_in_their_units(connectors, entry, least_ms):
    assert connectors({"s": LOCAL | entry})["s"].least_call_timeout_ms == least_ms


def test_the_browser_is_sent_back_only_to_this_machine(connectors):
    def target(uri):
        return connectors({"s": {"url": "https://example.com/mcp", "oauth": {"redirectUri": uri}}})["s"].target

    assert target("http://localhost:8765/done").oauth.callback_port == 8765
    assert "redirectUri" in target("https://example.com/done").problem
