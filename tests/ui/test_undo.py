"""Undoing a run, in a real browser."""

from tests.kit.board import Board
from tests.ui.browsing import sign_in


def test_a_run_shows_what_it_changed_and_is_undone_from_its_page(stage, page, open_agent):
    with Board(stage, "rest", 3) as board:
        agent = open_agent({"b": board.entry})
        code = "for (const {id} of await list()) await update(id, {owner: '<b>bo</b>'}); await comment(1, {})"
        run = agent.run(board.code(code))["run"]
        board.edit(2, owner="cy")
        page.goto(f"{(base := sign_in(page, stage, agent.config))}/runs/{run}")
        assert "ana" in page.inner_text("main") and "<b>bo</b>" in page.inner_text("main")
        page.get_by_role("button", name="Undo").click()
        page.get_by_text("Somebody has changed").wait_for()
        assert board.column("owner") == ["<b>bo</b>", "cy", "<b>bo</b>"]
        page.get_by_role("button", name="Approve").click()
        page.locator("h1").get_by_text("ok").wait_for()
        assert board.column("owner") == ["ana", "cy", "ana"]
        assert f"It is an undo of {run}." in page.inner_text("main")
        page.goto(f"{base}/runs/{run}")
        assert page.get_by_text("It was undone by").count() == 1
        page.get_by_role("button", name="Undo").click()
        assert "nothing that can be taken back" in page.inner_text("#story")
