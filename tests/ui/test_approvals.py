"""Reviewing and deciding plans, in a real browser."""

import json

import pytest

from tests.kit.clients import WebClient
from tests.ui.browsing import sign_in

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)

ASK = {"policy": {"writes": "ask"}}
TOKENS = {"ann": "a" * 32, "bob": "b" * 32}
OPERATOR = "o" * 32


def test_a_plan_reads_as_a_change_list_and_a_struck_write_is_not_sent(stage, page, open_agent, server):
    agent = open_agent({"s": server}, **ASK)
    code = """const first = await tools.s.write({queue: 'billing', id: 1, note: 'one\\ntwo'});
        await tools.s.write({queue: 'billing', id: '1', note: 'long '.repeat(100) + 'end'}).catch(() => {});
        await tools.s.write({queue: 'billing', id: first.id})"""
    plan = agent.execute(code, read_only=True, plan=True)["run"]
    base = sign_in(page, stage, agent.config)
    page.goto(f"{base}/runs/{plan}")
    assert page.locator("#plan tbody tr").count() == 3
    page.get_by_role("link", name="Approvals").click()
    assert page.inner_text(".shared").split() == ["Each", "with", "queue", "billing"]
    assert page.locator("td[data-label=id]").all_inner_texts() == ["1", '"1"', "<write 1>.id"]
    notes = page.locator("td[data-label=note]")
    assert notes.first.inner_text() == "one\ntwo" and notes.last.inner_text() == "left out"
    assert "end" not in notes.nth(1).inner_text()
    page.locator(".fold summary").click()
    assert "long end" in notes.nth(1).inner_text()
    page.get_by_label("Strike call 2").press("Enter")  # This must not approve.
    page.get_by_label("Strike call 2").check()
    page.get_by_role("button", name="Approve 2 of 3").dblclick()
    page.get_by_text("2 × s.write. Struck: call 2.").wait_for()
    assert "long" in page.inner_text("tr.struck") and "<write 1>.id" in page.inner_text("main")
    page.reload()
    assert page.inner_text("h1") == "Approved"
    applied = agent.run(resume=plan)
    assert applied["ok"] and [each["id"] for each in server.written] == [1, 1]
    page.goto(f"{base}/runs/{applied['run']}")
    assert page.get_by_text("denied by a person").count() == 1 and page.get_by_text("Struck: call 2.").count() == 1


def test_nothing_moves_and_nothing_is_hidden_while_requests_come_and_go(stage, page, open_agent, server):
    agent = open_agent({"s": server}, **ASK)
    runs = [agent.run(f"await tools.s.write({{n: {number}}})")["run"] for number in range(52)]
    page.goto(f"{sign_in(page, stage, agent.config)}/approvals")
    cards = page.locator(".request")

    def places():
        return page.locator(".approve").evaluate_all("(all) => all.map((each) => each.getBoundingClientRect().y)")

    def listed():
        return cards.evaluate_all("(all) => all.map((each) => each.dataset.run)")

    assert listed() == runs
    cards.nth(1).get_by_label("Strike call 1").check()
    before, first_button = places(), cards.first.locator(".approve").bounding_box()
    stage.command("deny", runs[0], "--config", agent.config)
    runs.append(agent.run("await tools.s.write({n: 'late'})")["run"])
    expect(cards.first.locator(".gone")).to_contain_text("No longer waiting")
    expect(cards).to_have_count(53)
    assert listed() == runs and places()[:52] == before
    page.mouse.click(first_button["x"] + 20, first_button["y"] + 10)
    assert cards.nth(1).get_by_label("Strike call 1").is_checked()
    cards.last.get_by_role("button", name="Deny").click()
    page.get_by_role("heading", name="Denied").wait_for()
    assert "late" in page.inner_text(".changes")
    listing = json.loads(stage.command("runs", "--json", "--limit", 60, "--config", agent.config).out)
    assert [each["standing"] for each in listing] == ["denied", *["waiting"] * 51, "denied"]


def test_two_thousand_writes_can_be_searched_and_struck(stage, page, open_agent, server):
    agent = open_agent({"s": server}, **ASK)
    code = "for (let n = 0; n < 2000; n++) await tools.s.write({n, to: n % 500 ? 'keep' : 'archive'}).catch(() => {})"
    plan = agent.end_of(agent.execute(code, read_only=True, plan=True))["run"]
    page.goto(f"{sign_in(page, stage, agent.config)}/approvals")
    page.click("text=Review 2,000 calls")
    page.wait_for_load_state()
    page.click("#finder [value=strike]")
    page.fill("#finder input", "archive")
    expect(page.locator("#finder p")).to_contain_text("4 calls shown")
    page.click("#finder [value=keep]")
    expect(page.locator(".approve")).to_have_text("Approve 4 of 2,000")
    page.click(".approve")
    expect(page.locator("main .note").first).to_contain_text("4 × s.write")
    shown = stage.logged(plan, agent.config)
    assert len(shown["plan"]["calls"]) == 2000
    assert set(range(1, 2001)) - set(shown["decisions"][0]["struck"]) == {1, 501, 1001, 1501}


def test_on_redis_an_operator_decides_and_follows_the_work_of_several_callers(stage, page, server, redis):
    http = {"tokens": TOKENS, "operatorToken": OPERATOR}
    config = stage.config({"s": server}, store=redis.url, storeKey="k" * 32, http=http, history={"days": 1}, **ASK)
    port = stage.serve_http(config).port
    ann, bob = (WebClient(port, token).handshake() for token in TOKENS.values())
    code = "for (const id of (await tools.s.write({ids: [1, 2]})).ids) await tools.s.write({id, key: inputs.key})"
    job = ann.execute(code, background=True, inputs={"key": TOKENS["ann"]})["run"]
    refused = bob.execute("await tools.s.write({id: 'of bob'})")["run"]
    page.goto(base := f"http://localhost:{port}")
    page.get_by_label("Operator token").fill(OPERATOR)
    page.get_by_role("button", name="Sign in").click()
    page.get_by_role("link", name="Approvals").click()
    card = page.locator(".request", has_text="of token:ann")
    assert "The list ends early" in card.inner_text()
    card.get_by_label("for the rest").check()
    card.get_by_role("button", name="Approve").click()
    page.get_by_text("goes on by itself").wait_for()
    page.get_by_role("link", name="Follow the run").click()
    page.locator(".figures").get_by_text("3 applied").wait_for()
    assert page.locator(".sent", has_text="[redacted]").count() == 2 and TOKENS["ann"] not in page.content()
    page.goto(f"{base}/approvals/{refused}")
    page.get_by_role("button", name="Deny").click()
    page.get_by_role("heading", name="Denied").wait_for()
    for query, run in (("caller=ann", job), ("caller=token:bob", refused), ("state=denied", refused)):
        page.goto(f"{base}/?{query}")
        assert page.locator(".runs tbody a").all_inner_texts() == [run]
    assert [each.get("id") for each in server.written] == [None, 1, 2]


@pytest.mark.parametrize("has_script", [True, False])
def test_what_follows_from_a_strike_is_shown_where_it_is_made(stage, page, open_agent, server, has_script):
    agent = open_agent({"s": server}, policy={"write": ["s.read"]})
    code = """for (const name of ['a.txt', 'b.txt']) { const made = await tools.s.write({name});
        await tools.s.read({path: `inbox/${name}`}); await tools.s.write({parent: made.name}) }"""
    plan = agent.execute(code, read_only=True, plan=True)["run"]
    page.goto(f"{sign_in(page, stage, agent.config)}/runs/{plan}")
    if not has_script:
        page.route("**/approvals.js", lambda route: route.abort())
    page.get_by_role("link", name="Review it").click()
    page.get_by_label("Strike call 1").check()
    if has_script:
        expect(page.locator(".struck + .remarks").first).to_have_text("This also strikes calls 2, 3.")
    else:
        page.click(".approve")
    page.get_by_text('shares "a.txt" with call 1').wait_for()
    assert page.get_by_label("Strike call 3").is_disabled() and page.get_by_label("Strike call 3").is_checked()
    page.get_by_label("Strike call 2").uncheck()
    if has_script:
        with page.expect_response("**/standing?*"):  # Policy asks nothing of this plan, and it stays open.
            page.reload()
        expect(page.locator(".approve")).to_have_text("Approve 4 of 6")
    page.click(".approve")
    page.get_by_role("heading", name="Approved").wait_for()
    assert agent.run(resume=plan)["writes"] == {"applied": 4, "skipped": 2}
