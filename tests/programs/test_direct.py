"""Tools that are listed beside Callsheet's own, and what each caller of an endpoint has."""

import json

import pytest

from callsheet.catalog.tool import Tool
from callsheet.gateway.direct_tools import names_of
from tests.kit.stage import eventually
from tests.kit.team import Team

OWN = ["search_tools", "execute_read_code", "execute_code", "wait_for_run"]


def direct_tools(client):
    return {tool["name"]: tool for tool in client.request("tools/list")["result"]["tools"] if tool["name"] not in OWN}


def call(client, tool, **arguments):
    return json.loads(client.call(tool, **arguments)["content"][0]["text"])


@pytest.fixture
def team(stage, server):
    policies = {"bob": {"deny": ["s.typed"], "writes": "ask"}}
    with Team(stage, {"s": server}, expose=["s.typed", "s.wri*", "saved.*"], http={"policies": policies}) as team:
        yield team


def test_a_direct_tool_has_its_own_schema_and_runs_under_its_callers_policy(team, server):
    ann, bob = team.member("ann"), team.member("bob")
    listed = direct_tools(ann)
    assert listed["s_typed"]["inputSchema"]["required"] == ["title"] and list(direct_tools(bob)) == ["s_write"]
    assert [listed[name]["annotations"]["readOnlyHint"] for name in ("s_typed", "s_write")] == [True, False]
    assert call(ann, "s_typed", title="a") == ann.execute("return tools.s.typed({title: 'a'})")
    assert call(ann, "s_typed", size=1)["error"]["code"] == "invalid_args"
    assert call(ann, "s_write", code="text", resume="r")["writes"] == {"applied": 1}
    assert [call(bob, name, title="a")["error"]["code"] for name in ("s_typed", "s_write")] == [
        "denied",
        "approval_required",
    ]
    assert server.written == [{"code": "text", "resume": "r"}]
    team.save({"s": server}, expose=["s.read"])
    assert list(direct_tools(ann)) == ["s_read"]
    assert "no tool s_write" in ann.request("tools/call", {"name": "s_write"})["error"]["message"]


def test_one_caller_never_sees_the_programs_of_another(team, server):
    ann, cy = team.member("ann"), team.member("cy")
    code = "// Payroll.\nif (inputs.pay) await tools.s.write({}); return 'ann'"
    assert "saved" in call(ann, "execute_read_code", code=code, save="pay")
    assert cy.error("tools.saved.pay()")["code"] == "unknown_tool" and cy.value("Object.keys(tools)") == ["s"]
    assert "saved.pay" not in cy.search(query="payroll") and "saved_pay" not in direct_tools(cy)
    cy.value("return 'cy'", save="pay")
    assert [call(each, "saved_pay")["value"] for each in (ann, cy)] == ["ann", "cy"]
    assert direct_tools(ann)["saved_pay"]["annotations"]["readOnlyHint"]
    assert call(ann, "saved_pay", pay=True)["error"]["code"] == "write_refused" and not server.written


def test_a_client_is_told_when_a_program_is_saved_or_a_file_is_added(stage):
    (folder := stage.folder / "programs").mkdir()
    client = stage.serve(stage.config({}, programs="programs", expose=["saved.*"], reload=False))
    assert client.greeting["capabilities"]["tools"]["listChanged"]

    def notices():
        client.request("ping")
        return sum(each["method"] == "notifications/tools/list_changed" for each in client.heard)

    client.execute("return 1", save="one")
    eventually(lambda: notices() == 1)
    (folder / "two.js").write_text("/** @readonly */ return 2")
    eventually(lambda: notices() == 2)
    assert {name: tool["annotations"]["readOnlyHint"] for name, tool in direct_tools(client).items()} == {
        "saved_one": False,
        "saved_two": True,
    }


def test_names_that_clash_or_do_not_fit_are_told_apart_in_any_order():
    pairs = [("a", "b_c"), ("a_b", "c"), ("search", "tools"), ("x", "y" * 80), ("x", "y" * 81), ("é", "a.b/c")]
    tools = [Tool.from_listing(connector, {"name": name}) for connector, name in pairs]
    names = names_of(tools, OWN)
    assert len({*names, *OWN}) == 10 and max(map(len, names)) == 64 and names[-1] == "__a_b_c"
    assert "a_b_c" not in names and names == names_of(tools[::-1], OWN)[::-1]
