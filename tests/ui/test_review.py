"""The review of a plan's changes, in a real browser."""

import pytest

from tests.kit.board import Board
from tests.kit.clients import WebClient
from tests.kit.jobs import end_of
from tests.ui.browsing import sign_in

expect = pytest.importorskip("playwright.sync_api").expect

ASK = {"policy": {"writes": "ask"}}
REASSIGN = "for (const {id, title} of await list()) await update(id, {owner: 'bo', notes: `for ${title}`})"


def test_it_opens_with_a_summary_and_the_odd_one_and_finds_whole_values(stage, page, open_agent):
    with Board(stage, "rest", 160) as board:
        agent = open_agent({"b": board.entry}, **ASK)
        board.edit(7, owner="bo", title="Card 15.5")
        code = """for (const {id} of (await list()).slice(1)) await update(id, {owner: id === 150 ? '' : 'bo'});
            await comment(1, {notes: 'Moved 15.5 cards'})"""
        plan = agent.end_of(agent.execute(board.code(code), read_only=True, plan=True, background=True))["run"]
        page.goto(f"{sign_in(page, stage, agent.config)}/approvals/{plan}")
        summary = "158 things change. Fields: owner (158). 1 call changes nothing. 1 call is unchecked."
        odd = 'Call 149 stands out. Its new owner is "", and in the others it is "bo".'
        assert " ".join(page.inner_text(".overview").split()).startswith(summary)
        assert odd in page.inner_text(".odd-ones") and page.locator("tr.odd").count() == 2
        printed = stage.command("approve", plan, "--config", agent.config).out
        assert summary in printed and odd in printed

        for query, ids in {"15": [14], "15.5": [6, 160], "#15": [15], "is:odd": [149, 160], "mov*": [160]}.items():
            page.fill("#finder input", query)
            assert page.locator("tr:not([hidden]) td.id").all_inner_texts() == list(map(str, ids)), query
        page.fill("#finder input", "")
        for key in ("Tab", "Tab", "Tab", "ArrowDown", "Space", "Tab"):
            page.keyboard.press(key)
        expect(page.locator(".approve")).to_be_focused()
        assert page.locator("tr.struck td.id").all_inner_texts() == ["2"]


def test_text_is_a_diff_with_its_words_marked_and_stays_text(stage, page, open_agent):
    with Board(stage, "rest", 1) as board:
        board.edit(1, title="Pay the <b>old</b> bill", notes="".join(f"Step {n} takes a day.\n" for n in range(40)))
        agent = open_agent({"b": board.entry}, **ASK)
        code = """const card = await get(1), notes = card.notes.replace('20 takes a day', '20 takes <i>');
            await update(1, {title: card.title.replace('old', 'new'), notes})"""
        plan = agent.execute(board.code(code), read_only=True, plan=True)["run"]
        page.goto(f"{sign_in(page, stage, agent.config)}/approvals/{plan}")
        assert page.locator("mark").all_inner_texts() == ["old", "new", "a day", "<i>"]
        shown = page.inner_text(".diff")
        assert "… from line 19" in shown and "Step 18" in shown and "Step 17" not in shown
        assert "Pay the <b>new</b> bill" in page.inner_text("ins")
        page.set_viewport_size({"width": 320, "height": 640})
        assert page.locator(".strike label").bounding_box()["height"] >= 44
        assert page.evaluate("document.documentElement.scrollWidth") <= 320


def test_strikes_outlast_a_reload_going_back_and_the_agents_resume(stage, page, open_agent):
    with Board(stage, "rest", 12) as board:
        agent = open_agent({"b": board.entry}, **ASK)
        first = agent.execute(board.code(REASSIGN))["run"]
        page.goto(f"{(base := sign_in(page, stage, agent.config))}/approvals/{first}")
        for number in (2, 3, 4):
            page.get_by_label(f"Strike call {number}", exact=True).check()
        page.reload()
        page.get_by_role("link", name="Runs").click()
        page.go_back()
        expect(page.locator(".approve")).to_have_text("Approve 9 of 12")
        board.edit(4, title="Renamed")
        second = agent.execute(resume=first)["run"]
        page.get_by_role("link", name="Review the new request").click()
        expect(page.locator(".approve")).to_have_text("Approve 10 of 12")
        assert "1 call that you had struck is no longer listed" in page.inner_text(".remembered")
        assert "The plan has changed: 1 call is new or different." in page.inner_text("main")
        page.locator("tr.new", has_text="for Renamed").get_by_role("checkbox").check()
        page.goto(f"{base}/approvals/{first}")
        page.get_by_role("button", name="Approve 9 of 12").click()
        page.get_by_text("Nothing is sent until the run is resumed").wait_for()
        assert agent.execute(resume=second)["ok"] and board.column("owner") == ["bo", *["ana"] * 3, *["bo"] * 8]
        assert page.evaluate("Object.keys(localStorage).filter((each) => each.startsWith('strikes'))") == []


def test_a_job_whose_plan_changed_is_not_said_to_go_on_by_itself(stage, page, redis):
    with Board(stage, "mcp", 3) as board:
        http = {"tokens": {"ann": "a" * 32, "bob": "b" * 32}, "operatorToken": "o" * 32}
        config = stage.config({"b": board.entry}, store=redis.url, http=http, **ASK)
        ann = WebClient(port := stage.serve_http(config).port, "a" * 32).handshake()
        plan = ann.envelope_of(ann.ask("tools/call", planning(board.code(REASSIGN))))["run"]
        page.goto(f"http://localhost:{port}/approvals/{plan}")
        page.get_by_label("Operator token").fill("o" * 32)
        page.get_by_role("button", name="Sign in").click()
        page.click(".approve")
        page.get_by_role("heading", name="Approved").wait_for()
        board.edit(2, owner="cy")
        changed = end_of(ann, ann.execute(None, resume=plan, background=True))
        assert changed["error"]["code"] == "plan_changed"
        page.get_by_role("link", name="See what else waits").click()
        assert "cy" in page.inner_text("tr.new") and page.locator("tr.new").count() == 1
        page.click(".approve")
        expect(page.locator("main .note").first).to_contain_text(f'go on, with resume: "{changed["run"]}"')
        page.get_by_role("link", name="Follow the run").click()
        assert (
            "Nothing is sent until the run is resumed" in (told := page.inner_text("#story"))
            and "by itself" not in told
        )
        assert end_of(ann, ann.execute(None, resume=changed["run"]))["writes"] == {"applied": 3}


def planning(code):
    return {"name": "execute_read_code", "arguments": {"code": code, "plan": True}}
