"""Servers that Callsheet starts, and answers for."""

import sys

import psutil
import pytest

from tests.kit.agent import warning_codes
from tests.kit.stage import eventually, is_running
from tests.kit.systems import needs_posix


def test_an_exit_settles_calls_although_a_descendant_holds_the_pipes(stage, open_agent):
    server = stage.server("--unruly")
    agent = open_agent({"s": server})
    agent.value("await tools.s.read()")
    child = psutil.Process(server.events("child")[0]["pid"])
    assert agent.error("await tools.s.read({exit: 9})")["details"] == {"exitCode": 9}
    assert eventually(lambda: not is_running(child)) and agent.value("return tools.s.read({a: 1})") == {"a": 1}


@pytest.mark.parametrize("ending", ["end of input", pytest.param("SIGTERM", marks=needs_posix), "SIGKILL"])
def test_nothing_outlives_callsheet_however_it_ends(stage, ending):
    server = stage.server("--unruly")
    client = stage.serve(stage.config({"s": server}))
    client.start("await tools.s.read(); for (;;);")
    eventually(lambda: server.events("called"))
    family = psutil.Process(client.process.pid).children(recursive=True)
    assert len(family) >= 3
    if ending == "end of input":
        client.process.stdin.close()
    elif ending == "SIGTERM":
        client.process.terminate()
    else:
        client.process.kill()
    assert (client.process.wait(30) == 0) == (ending != "SIGKILL")
    assert eventually(lambda: not any(map(is_running, family)))


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"command": sys.executable, "args": ["-c", "raise SystemExit('No licence key')"]}, "No licence key"),
        ({"command": "no-such-server", "env": {"PATH": "/searched/here"}}, "/searched/here"),
        ({"command": "sh", "cwd": "/no/such/folder"}, "cwd"),
    ],
)
def test_a_failed_start_explains_itself_and_costs_no_other_connector(stage, open_agent, entry, words):
    agent = open_agent({"bad": entry, "good": stage.server()})
    error = agent.error("await tools.bad.anything()")
    assert error["code"] == "unavailable" and words in error["message"] + error["hint"]
    assert agent.value("return tools.good.read({a: 1})") == {"a": 1}


def test_a_server_gets_its_own_variables_and_no_secrets_of_ours(stage, open_agent, monkeypatch):
    monkeypatch.setenv("OTHER_TOKEN", "private")
    monkeypatch.setenv("DISPLAY", ":77")
    agent = open_agent({"s": stage.server().entry | {"env": {"OWN": "given"}}})
    variables = agent.value("return (await tools.s.environment()).variables")
    assert variables["OWN"] == "given" and "PATH" in variables and "OTHER_TOKEN" not in variables
    assert variables["DISPLAY"] == ":77"


def test_a_lazy_server_starts_on_first_use_and_its_last_catalog_serves_until_then(stage, open_agent):
    server = stage.server()
    first = open_agent({"s": server})
    first.value("await tools.s.read()")
    first.close()
    agent = open_agent({"s": server.entry | {"lazy": True}})
    assert "tools.s.typed" in agent.search(query="typed") and len(server.events("started")) == 1
    assert agent.value("return tools.s.read({a: 1})") == {"a": 1} and len(server.events("started")) == 2


def test_a_change_notice_updates_the_catalog(agent):
    agent.value("await tools.local.grow({name: 'sprouted'})")
    assert eventually(lambda: "sprouted" in agent.value("return Object.keys(tools.local)"))


def test_a_tool_that_came_with_no_notice_is_found_by_one_refresh(agent):
    assert agent.value("await tools.web.grow({name: 'quiet'}); return (await tools.web.quiet()).called") == "quiet"


def test_listing_a_connector_that_is_still_starting_warns(stage, open_agent):
    envelope = open_agent({"s": stage.server("--mute")}).run("return [Object.keys(tools), Object.keys(tools.s)]")
    assert (envelope["value"], warning_codes(envelope)) == ([["s"], []], ["connector_starting"])


def test_any_name_is_reachable_and_an_ambiguous_alias_is_not_guessed(stage, open_agent):
    names = ["a-b", "a.b", "c-d", "c_d", "9 lives", "then", "raw", "__proto__", "工具"]
    server = stage.server_of([{"name": name, "annotations": {"readOnlyHint": True}} for name in names])
    agent = open_agent({"my.server": server})
    code = "await search(''); return Promise.all(inputs.names.map(async (n) => (await tools.my_server[n]()).called))"
    assert agent.value(code, inputs={"names": [*names, "_9_lives"]}) == [*names, "9 lives"]
    assert agent.value("return (await describe('my.server.a.b')).name") == "a.b"
    assert set(agent.error("await tools.my_server.a_b()")["suggestions"]) == {"my.server.a-b", "my.server.a.b"}
