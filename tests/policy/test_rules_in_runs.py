"""A rule is decided alike in a run, a plan, a job, a saved program and an undo."""

import pytest

from tests.kit.board import Board
from tests.kit.outside import program
from tests.kit.person import approve, shown

TO_US = {"tool": "s.write", "args": {"to": "*@example.com"}, "then": "allow"}
NOT_RIVALS = {"tool": "s.*", "args": {"to": "*@rival.example"}, "then": "deny"}
POLICY = {"writes": "ask", "rules": [TO_US, NOT_RIVALS]}
SEND = "for (const to of inputs.to) await tools.s.write({to})"


@pytest.mark.parametrize("way", [{}, {"background": True}])
def test_a_rule_is_a_standing_approval_and_an_error_names_it(open_agent, server, way):
    agent = open_agent({"s": server}, policy=POLICY)
    denied = agent.end_of(agent.execute(SEND, inputs={"to": ["ana@example.com", "x@rival.example"]}, **way))
    assert denied["error"]["details"] == {"rule": "policy.rules[1]"} and server.written == [{"to": "ana@example.com"}]


def test_a_plan_names_its_rules_and_asks_only_about_the_rest(open_agent, server):
    agent = open_agent({"s": server}, policy=POLICY)
    planned = agent.run(SEND, inputs={"to": ["ana@example.com", "bo@else.example"]}, read_only=True, plan=True)
    assert [call.get("rule") for call in planned["plan"]["calls"]] == ["policy.rules[0]", None]
    assert [call.id for call in shown(agent, planned["run"]).gated] == [2]
    approve(agent, planned["run"])
    assert agent.run(resume=planned["run"])["writes"] == {"applied": 2}


def test_a_saved_program_and_its_calls_are_ruled_by_their_arguments(open_agent, server):
    own = {"tool": "saved.send", "args": {"to": "bo@*"}, "then": "deny"}
    agent = open_agent({"s": server}, policy=POLICY | {"rules": [own, TO_US, NOT_RIVALS]})
    agent.value(SEND, inputs={"to": ["ana@example.com"]}, save="send")
    for to, rule in (("bo@example.com", 0), ("x@rival.example", 2)):
        assert agent.error(f"await tools.saved.send({{to: ['{to}']}})")["details"] == {"rule": f"policy.rules[{rule}]"}


def test_an_undo_leaves_what_a_rule_denies_and_a_denied_read_is_no_reader(stage, open_agent):
    rules = [
        {"tool": "b.update_card", "args": {"id": 1, "body.owner": "ana"}, "then": "deny"},
        {"tool": "b.get_card", "args": {"id": 3}, "then": "deny"},
    ]
    with Board(stage, "rest", 3) as board:
        agent = open_agent({"b": board.entry}, policy={"rules": rules})
        run = agent.run(board.code("for (const id of [1, 2, 3]) await update(id, {owner: 'bo'})"))["run"]
        assert agent.value(resume=agent.run(undo=run, read_only=True)["run"]) == {"undone": 1, "left": 2}
        assert board.column("owner") == ["bo", "ana", "bo"] and ("get_card", 3) not in board.calls


def test_with_the_rule_that_doctor_offers_select_then_update_each_is_planned_whole(open_agent, tmp_path):
    db = {"command": program("mcp-server-sqlite"), "args": ["--db-path", str(tmp_path / "shop.db")]}
    rule = {"tool": "db.read_query", "args": {"query": {"selectsIn": "sqlite"}}, "then": "read"}
    plain = open_agent({"db": db})
    plain.value("""await tools.db.create_table({query: "CREATE TABLE items (id, price)"});
        await tools.db.write_query({query: "INSERT INTO items VALUES (1, 10), (2, 20), (3, 30)"})""")
    assert str(rule).replace("'", '"') in " ".join(plain.portal.call(plain.gateway.check_up).warnings)
    agent = open_agent({"db": db}, policy={"writes": "ask", "rules": [rule]})
    code = """const rows = await tools.db.read_query({query: "SELECT id FROM items WHERE price > 10"});
    for (const {id} of JSON.extract(rows))
        await tools.db.write_query({query: `UPDATE items SET price = price + 1 WHERE id = ${id}`})"""
    planned = agent.run(code, read_only=True, plan=True)
    assert planned["plan"]["writes"] == {"db.write_query": 2} and "partial" not in planned["plan"]
    approve(agent, planned["run"])
    assert agent.run(resume=planned["run"])["writes"] == {"applied": 2}
    total = "return JSON.extract(await tools.db.read_query({query: 'SELECT sum(price) AS n FROM items'}))[0].n"
    assert agent.value(total, read_only=True) == 62
    refusal = agent.error(total.replace("items", "items; DROP TABLE items"), read_only=True)
    assert refusal["code"] == "write_refused" and "`query` does not fit policy.rules[0]" in refusal["message"]


def test_doctor_names_what_matches_nothing(stage, open_agent, server):
    rules = [
        {"tool": "s.typed", "args": {"title": "a", "titel": "a"}, "then": "deny"},
        {"tool": "s.typo", "then": "ask"},
        {"tool": "s.write", "then": "ask"},
        TO_US,
    ]
    with Board(stage, "rest", 1) as board:
        filters = {"excludeTools": ["count", "delete_card"]}
        agent = open_agent({"s": server.entry | filters, "b": board.entry | filters}, policy={"rules": rules})
        warnings = agent.portal.call(agent.gateway.check_up).warnings
    said = ['"titel"', '"s.typo"', "rules[3] is never reached", 'of s names "delete_card"', 'of b names "count"']
    assert [sum(each in warning for warning in warnings) for each in said] == [1] * 5 and len(warnings) == 5
