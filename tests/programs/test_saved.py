"""Saving a program, finding it, and calling it as a part of another run."""

import pytest

from tests.kit.agent import warning_codes

INVOICE = """// Files a weekly invoice for each customer.
for (const n of inputs.ids) await tools.s.write({n});
return inputs.ids.length"""
FILES = {
    "double.ts": "/** Doubles.\n * @param {number} n\n * @param {number} [by=2] */\nreturn inputs.n! * inputs.by",
    "two.js": "await tools.s.write({n: 1}); await tools.s.write({n: 2}); return 'v1'",
    "main.js": "async function main({n}) { await sleep(1); return [n, globalThis.inputs.n, new Set([inputs.n])] }",
    "rows.js": "return YAML.stringify(CSV.parse(inputs.text))",
    "deeper.js": "return inputs.n ? 1 + await tools.saved.deeper({n: inputs.n - 1}) : 0",
    "wider.js": "await Promise.all([tools.saved.wider(), tools.saved.wider()])",
    "throws.js": "const a = 1;\nnull.x",
    "broken.js": "const a = 1;\nconst = ;",
    "escapes.js": "}; globalThis.out = 1; () => {",
    "make.js": "return {made: await tools.s.write({n: 1})}",
    "link.js": "await tools.s.write({n: 2, to: inputs.made.n})",
    "flaky.js": "await tools.s.write({n: 1}); await null; if (!globalThis.tried++) await tools.s.read({status: 429})",
    "careful.js": "return retry(() => tools.saved.flaky())",
}


def numbers(server):
    return [write["n"] for write in server.written]


@pytest.fixture
def folder(stage):
    (folder := stage.folder / "programs").mkdir()
    for name, code in FILES.items():
        (folder / name).write_text(code)
    return folder


@pytest.fixture
def user(open_agent, server, folder):
    return open_agent({"s": server}, programs="programs")


def test_a_program_is_saved_found_and_called_by_another_gateway(writer, open_agent, server):
    saved = writer.run(INVOICE, inputs={"ids": [1], "unused": "secret-value"}, save="invoice")
    assert saved["saved"] == "tools.saved.invoice"
    later = open_agent(config=writer.config)
    found = later.search(query="weekly invoices")
    assert "[write] Files a weekly" in found and "tools.saved.invoice(args: {ids: number[]; unused?: string})" in found
    assert "saved: 1 programs. invoice" in later.search() and "invoice" in later.search(connector="saved")
    envelope = later.run(
        "const [t] = (await search('invoices')).tools; return tools[t.connector][t.name]({ids: [2, 3]})"
    )
    assert (envelope["value"], envelope["writes"], numbers(server)) == (2, {"applied": 2}, [1, 2, 3])
    code = "return [Object.keys(tools), Object.keys(tools.saved), (await describe('saved.invoice')).code]"
    assert later.value(code) == [["s", "saved"], ["invoice"], INVOICE]
    assert later.error("await tools.saved.invoice({id: 4})")["code"] == "invalid_args"
    assert later.error("await tools.saved.invoice({ids: [4]})", read_only=True)["code"] == "write_refused"
    assert later.error("await tools.saved.invoic()")["suggestions"] == ["saved.invoice"]


def test_what_may_be_saved_and_what_may_be_replaced(user, server):
    assert user.error("null.x", save="a")["code"] == "runtime_error"
    assert warning_codes(user.run("return 0", read_only=True, plan=True, save="a")) == ["not_saved"]
    assert user.error("tools.saved.a()")["code"] == "unknown_tool"
    for _ in range(2):
        assert "saved" in user.run("return 1", read_only=True, save="a")
    assert "only execute_code" in user.error("return 2", read_only=True, save="a")["message"]
    assert user.value("tools.saved.a()") == 1
    user.value("return 3", save="a")
    assert user.value("tools.saved.a()") == 3
    assert "folder" in user.error("await tools.s.write({n: 9})", save="two")["message"] and not server.written


def test_a_run_that_is_resumed_to_its_end_is_saved_as_corrected(writer):
    failed = writer.run("await tools.s.write({n: 1}); null.x", save="late")
    assert writer.run("await tools.s.write({n: 1}); return 7", resume=failed["run"])["saved"] == "tools.saved.late"
    assert writer.value("tools.saved.late()") == 7


def test_each_call_has_its_own_inputs_and_the_whole_library(user, folder):
    code = """const all = await Promise.all([1, 2].map((n) => tools.saved.main({n})));
        return [all, inputs.n, await tools.saved.double({n: 21}), await tools.saved.rows({text: 'a,b\\nx,z'})]"""
    assert user.value(code, inputs={"n": 0}) == [[[1, 1, [1]], [2, 2, [2]]], 0, 42, "- a: x\n  b: z\n"]
    (folder / "double.ts").write_text("return 'edited'")
    assert user.value("tools.saved.double()") == "edited"


def test_an_error_names_the_saved_program_and_both_lines(user):
    for name, line in (("throws", "line 2: null.x"), ("broken", "line 2: const = ;")):
        error = user.error(f"await sleep(1);\n\nawait tools.saved.{name}()")
        assert error["line"] == 3 and f"inside saved.{name}, at {line}" in error["hint"]
    assert "SyntaxError" in user.error("await tools.saved.escapes()")["message"]


def test_recursion_is_bounded_in_depth_and_in_breadth(user):
    assert user.value("tools.saved.deeper({n: 15})") == 15
    assert "16 levels" in user.error("tools.saved.deeper({n: -1})")["message"]
    assert user.error("tools.saved.wider()")["code"] == "budget_exceeded"


@pytest.mark.parametrize("call", ["retry(() => tools.saved.flaky())", "tools.saved.careful()"])
def test_retry_repeats_no_write_of_a_saved_program(user, server, call):
    user.value(f"globalThis.tried = 0; await {call}; await tools.s.write({{n: 1}})")
    assert numbers(server) == [1, 1]


def test_its_writes_are_planned_and_stand_ins_pass_through_it(user, server):
    plan = user.run("await tools.saved.link(await tools.saved.make())", read_only=True, plan=True)
    assert [call["args"] for call in plan["plan"]["calls"]] == [{"n": 1}, {"n": 2, "to": "<write 1>.n"}]
    assert user.run(resume=plan["run"])["ok"] and server.written == [{"n": 1}, {"n": 2, "to": 1}]


@pytest.mark.parametrize(("gives_code", "value", "written"), [(False, "v1", [1, 2]), (True, "v2", [1, 3])])
def test_a_resume_says_which_version_it_ran(open_agent, server, folder, gives_code, value, written):
    agent, code = open_agent({"s": server}, programs="programs", limits={"maxWrites": 1}), "tools.saved.two()"
    stopped = agent.run(code)
    assert stopped["error"]["code"] == "budget_exceeded"
    (folder / "two.js").write_text(FILES["two.js"].replace("2", "3").replace("v1", "v2"))
    envelope = agent.run(code if gives_code else None, resume=stopped["run"])
    assert (envelope["value"], warning_codes(envelope), numbers(server)) == (value, ["program_changed"], written)


def test_a_plan_is_applied_with_the_version_that_was_planned(user, server, folder):
    plan = user.run("tools.saved.two()", read_only=True, plan=True)
    (folder / "two.js").unlink()
    envelope = user.run(resume=plan["run"])
    assert (envelope["value"], warning_codes(envelope), numbers(server)) == ("v1", ["program_changed"], [1, 2])


def test_policy_binds_the_program_and_each_of_its_calls(open_agent, server, folder):
    policy = {"deny": ["saved.double", "s.write"], "ask": ["saved.main"]}
    agent, asked = open_agent({"s": server}, programs="programs", policy=policy), []
    assert [agent.error(f"tools.saved.{name}({{n: 1}})")["tool"] for name in ("double", "two")] == policy["deny"]
    assert agent.error("tools.saved.main({n: 1})")["code"] == "approval_required"

    async def approve(question):
        asked.append((question.tool, question.args_json))
        return "call"

    assert agent.value("tools.saved.main({n: 1})", ask=approve) == [1, 1, [1]] and asked == [("saved.main", '{"n":1}')]


def test_one_decision_covers_a_gated_program_and_its_writes_as_they_were_shown(open_agent, stage, server, folder):
    agent = open_agent({"s": server}, programs="programs", policy={"ask": ["*"]})
    waiting = agent.execute("return tools.saved.two()", background=True, save="outer")
    assert [call["tool"] for call in waiting["plan"]["calls"]] == ["saved.two", "s.write", "s.write"]
    (folder / "two.js").write_text("await tools.s.write({n: 9})")
    assert stage.command("approve", waiting["run"], "--yes", "--config", agent.config).returncode == 0
    ended = agent.end_of(waiting)
    assert (ended["value"], ended["saved"], numbers(server)) == ("v1", "tools.saved.outer", [1, 2])


def test_a_connector_named_saved_wins(open_agent, server, folder):
    agent = open_agent({"saved": server}, programs="programs")
    envelope = agent.run("tools.saved.read({n: 1})", save="mine")
    assert (envelope["value"], warning_codes(envelope)) == ({"n": 1}, ["not_saved"])
    assert "double" not in agent.search(connector="saved")
