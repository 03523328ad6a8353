"""How long the review of a large plan takes to open in Chromium. It can also take the README's picture."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from tests.kit.agent import Agent
from tests.kit.board import Board
from tests.kit.stage import Stage
from tests.ui.browsing import launch, sign_in

_PAINTED = "new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)))"
_MOVE_ALL = "for (const {id, title} of await list()) await update(id, {owner: 'bo', title: `${title} (moved)`})"
_HAND_OVER = """for (const card of await list()) {
  const owner = card.id === 4 ? "" : "billing";
  await update(card.id, {owner, title: card.title.replace("Acme", "Northwind")});
}"""
_TITLES = (
    "Renew the Acme contract",
    "Send Acme the March invoice",
    "Refund Acme for the outage",
    "Move Acme to the annual plan",
    "Update the Acme tax number",
    "Close the Acme trial account",
)


def seconds_to_open(browser: Browser, stage: Stage, changes: int, rounds: int) -> float:
    with Board(stage, "rest", changes) as board, Agent(stage, {"b": board.entry}) as agent:
        plan = agent.end_of(agent.execute(board.code(_MOVE_ALL), read_only=True, plan=True, background=True))["run"]
        page = browser.new_page()
        address, times = f"{sign_in(page, stage, agent.config)}/approvals/{plan}", []
        for _ in range(rounds):
            began = time.perf_counter()
            page.goto(address)
            page.evaluate(_PAINTED)
            times.append(time.perf_counter() - began)
            assert page.locator("[name=strike]").count() == changes and "things change" in page.inner_text(".overview")
        return statistics.median(times)


def take_picture(browser: Browser, stage: Stage, path: Path) -> None:
    with Board(stage, "mcp", 6) as board, Agent(stage, {"crm": board.entry}, policy={"writes": "ask"}) as agent:
        for number, title in enumerate(_TITLES, 1):
            board.edit(number, title=title, owner="sales")
        code = board.code(_HAND_OVER).replace("{b}", "{crm: b}")
        plan = agent.execute(code, read_only=True, plan=True)["run"]
        page = browser.new_page(viewport={"width": 1000, "height": 400})
        page.goto(f"{sign_in(page, stage, agent.config)}/approvals/{plan}")
        page.get_by_label("Strike call 4").check()
        page.evaluate("document.activeElement.blur(); scrollTo(0, 0)")
        page.set_viewport_size({"width": 1000, "height": page.evaluate("document.body.scrollHeight") - 30})
        page.screenshot(path=path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--changes", type=int, default=2_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--picture", type=Path, help="Save a picture of a small review here, and time nothing.")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Stage(Path(folder)) as stage, sync_playwright() as playwright:
        browser = launch(playwright)
        if args.picture:
            take_picture(browser, stage, args.picture)
        else:
            took_s = seconds_to_open(browser, stage, args.changes, args.rounds)
            print(f"A review of {args.changes:,} changes opens in {took_s:.2f} s.")


if __name__ == "__main__":
    main()
