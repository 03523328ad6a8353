"""Finding the right tool."""

import asyncio
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from callsheet.catalog.catalog import Catalog
from tests.kit.agent import warning_codes
from tests.kit.outside import search_model
from tests.kit.stage import eventually, unused_port

TOOLS = {
    "listPullRequests": "List the pull requests of a repository.",
    "merge_pull_request": "Merge a pull request.",
    "create_invoice": "Bill a customer.",
    "keyvault_secret_get": "Read one secret.",
    "forecast": "Whether it will rain tomorrow, and how warm it will be.",
    "tianqi": "查询城市的天气预报",
    "soushin": "メールを送信します",
    "zakazy": "Список заказов клиента",
    "cafe_menu": "Les crèmes du café.",
}


@pytest.fixture
def servers(stage):
    return {"s": stage.server_of([{"name": name, "description": text} for name, text in TOOLS.items()])}


def first_for(agent, queries):
    code = (
        "const found = []; for (const q of inputs.queries) found.push((await search(q)).tools[0]?.name); return found"
    )
    return dict(zip(queries, agent.value(code, inputs={"queries": list(queries)}), strict=True))


def test_keywords_survive_spelling_inflection_and_script(open_agent, servers):
    expected = {
        "listing pull request": "listPullRequests",
        "merged PRs": "merge_pull_request",
        "invocie": "create_invoice",
        "custmer billing": "create_invoice",
        "forec": "forecast",
        "key vault": "keyvault_secret_get",
        "明天天气怎么样": "tianqi",
        "メール送信": "soushin",
        "заказы": "zakazy",
        "CREME": "cafe_menu",
        "s.forecast": "forecast",
    }
    assert first_for(open_agent(servers), expected) == expected


def test_each_step_gets_its_tool_an_id_brings_its_finder_and_a_shared_type_is_said_once(stage, open_agent):
    ticket = {"type": "object", "properties": {f"field_{letter}": {"type": "string"} for letter in "abcdefgh"}}
    needs_an_id = {"type": "object", "properties": {"ticket_id": {"type": "string"}}, "required": ["ticket_id"]}
    of_one = ["get_ticket", "update_ticket", "delete_ticket", "add_ticket_label", "list_ticket_labels", "escalate"]
    tools = [{"name": name, "inputSchema": needs_an_id, "outputSchema": ticket} for name in of_one]
    tools += [{"name": name} for name in ("list_tickets", "list_labels", "delete_label", "list_users")]
    agent = open_agent({"s": stage.server_of(tools)})

    def found(query):
        return re.findall(r"^tools\.s\.(\w+)", agent.search(query=query), re.MULTILINE)

    assert found("list, label and close tickets")[:3] == ["list_tickets", "add_ticket_label", "update_ticket"]
    assert found("remove a ticket")[0] == "delete_ticket"
    assert found("escalate") == ["escalate", "list_tickets"]
    text = agent.search(connector="s")
    assert text.count("field_a") == 1 and text.count("Promise<Result1>") == len(of_one)


def test_only_the_opening_of_an_endless_query_counts(open_agent, servers):
    padding = "zzz " * 2_500
    found = first_for(open_agent(servers), [f"forecast {padding}", f"{padding} forecast"])
    assert list(found.values()) == ["forecast", None]


def test_an_operation_brings_the_list_at_its_path():
    schema = json.dumps({"properties": {"index": {"type": "integer"}}, "required": ["index"]})
    routes = {"lock": ("PUT", "/bugs/{index}/lock"), "everything": ("GET", "/bugs"), "tally": ("GET", "/bugs/tally")}
    catalog = Catalog(["api"])
    catalog.replace(
        "api",
        [
            {
                "name": name,
                "description": path,
                "operation": [method, path],
                "inputSchema": schema if "{" in path else "{}",
            }
            for name, (method, path) in routes.items()
        ],
    )
    assert [tool.name for tool in asyncio.run(catalog.search("lock")).tools] == ["lock", "everything"]


def test_hybrid_search_finds_by_meaning_and_keeps_its_vectors(stage, open_agent, servers):
    search_model()
    agent = open_agent(servers, search="hybrid")
    assert agent.portal.call(agent.gateway.for_operator().directory.meanings.status, 100) is None
    expected = {"do I need an umbrella": "forecast", "ask a client for payment": "create_invoice"}
    assert first_for(agent, expected) == expected and list((stage.folder / "home" / "vectors").glob("*.npy"))


def test_hybrid_search_without_its_model_says_so_and_uses_keywords(stage, open_agent, servers):
    agent = open_agent(servers, search="hybrid", searchModel=str(stage.folder))
    envelope = agent.run("return (await search('merge')).tools[0].name")
    assert (envelope["value"], warning_codes(envelope)) == ("merge_pull_request", ["search_fallback"])
    assert "keywords alone" in agent.search(query="merge")


def test_a_hub_that_cannot_be_reached_leaves_search_to_keywords(stage, servers):
    pytest.importorskip("onnxruntime")
    env = {"HF_HOME": str(stage.folder / "hub"), "HF_ENDPOINT": f"http://127.0.0.1:{unused_port()}"}
    done = stage.command("search", "merge", "--config", stage.config(servers, search="hybrid"), env=env)
    assert "keywords alone" in done.out and "the network" in done.out and "merge_pull_request" in done.out


def test_a_command_that_ends_while_the_model_loads_exits_cleanly(stage, open_agent):
    search_model()
    server, is_loading = stage.server(http=True), stage.folder / "loading"
    callsheet = [sys.executable, Path(__file__).with_name("endless_load.py"), is_loading]
    words = ["run", "-e", "await tools.s.read({hold: true})", "--config", stage.config({"s": server}, search="hybrid")]
    command = stage.start([*callsheet, *words], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    eventually(lambda: is_loading.exists() or command.poll() is not None)
    assert command.poll() is None, command.stderr.read()

    open_agent({"s": server}).value("await tools.s.release()")
    out, err = command.communicate(timeout=30)
    assert (command.returncode, err) == (0, b"") and json.loads(out)["ok"]


def test_no_query_and_no_hit_both_say_what_there_is(stage, open_agent):
    agent = open_agent({"s": stage.server(), "gone": {"command": "no-such-server"}})
    for text in (agent.search(), agent.search(query="zzzzqq")):
        assert "s: 9 tools, ready. A server for tests." in text and "gone: 0 tools, down" in text
    assert "Not searched" in agent.search(query="typed")


def test_pages_cover_a_connector_once_within_the_bound(stage, open_agent):
    tools = [{"name": f"tool{number}", "description": "Wordy. " * 200} for number in range(120)]
    agent, seen = open_agent({"s": stage.server_of(tools)}), []
    while len(seen) < 120:
        text = agent.search(connector="s", offset=len(seen))
        seen += [line.partition("(")[0] for line in text.splitlines() if line.startswith("tools.")]
        assert len(text.encode()) <= 6_000 and (f"offset {len(seen)}" in text or len(seen) == 120)
    assert seen == [f"tools.s.tool{number}" for number in range(120)]
    page = agent.value(
        "const {tools, ...rest} = await search({connector: 's', limit: 7, offset: 7}); return [tools[0].name, rest]"
    )
    assert page == ["tool7", {"total": 120, "nextOffset": 14}]


@pytest.mark.parametrize(
    ("call", "suggestion"),
    [
        ("tools.local.tpyed()", "local.typed"),
        ("tools.lcoal.typed()", "local.typed"),
        ("describe('web.Odd_Name')", "web.odd-name"),
    ],
)
def test_a_slip_gets_a_suggestion(agent, call, suggestion):
    error = agent.error(f"await {call}")
    assert (error["code"], error["suggestions"][0]) == ("unknown_tool", suggestion)


@pytest.mark.parametrize(
    "call", ["search(7)", "search({limit: -1})", "search({qeury: 'x'})", "describe()", "resources.read('web')"]
)
def test_a_misused_helper_says_how_to_call_it(agent, call):
    assert agent.error(f"await {call}")["code"] == "invalid_args"


def test_describe_gives_the_declaration_of_a_global(open_agent):
    code = "return Promise.all(['CSV.edit', 'ZIP'].map(async (name) => (await describe(name)).signature))"
    csv, archive = open_agent({}).value(code)
    assert "edit<R>(" in csv and "YAML" not in csv and "Uint8Array" in archive and "GZIP" not in archive
