"""What needs attention, and following it up, in a real browser."""

import json

import pytest

from callsheet_connectors import clock
from tests.kit.board import Board
from tests.kit.clients import WebClient
from tests.kit.faults import numbers, release
from tests.kit.jobs import HELD_READ, SOON, end_of
from tests.kit.snapshots import Snapshots, after_the_outage
from tests.kit.team import Team
from tests.ui.browsing import sign_in

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)

OPERATOR = "o" * 32
CATCHES = """const orders = [{id: 1}, {id: 2, status: 502}, {id: 3, error: 'Account is locked'}, {id: 4}];
await Promise.allSettled(orders.map((order) => tools.s.write(order)))"""


def click(page, name, role="link"):
    page.get_by_role(role, name=name).click()


def test_on_redis_caught_errors_are_found_explained_settled_and_resumed(stage, page, server, redis):
    settings = {"store": redis.url, "storeKey": "k" * 32, "http": {"operatorToken": OPERATOR}}
    with Team(stage, {"s": server}, **settings) as team:
        ann, bob, base = team.member("ann"), team.member("bob"), f"http://localhost:{team.port}"
        ann.value("await tools.s.write({id: 'fine'})")
        caught = ann.execute(CATCHES)["run"]
        code = "await tools.s.write({n: 1, drop: true}); await tools.s.write({n: 2, drop: true}); await tools.s.write()"
        first = bob.execute(code)["run"]
        page.goto(f"{base}/attention")
        page.get_by_label("Operator token").fill(OPERATOR)
        click(page, "Sign in", "button")
        count = page.locator("nav a", has_text="Attention")
        expect(count).to_contain_text("2")
        assert "1 write failed, and the program went on" in page.inner_text(f".items li:has-text('{caught}')")
        listed = json.loads(stage.command("runs", "--attention", "--json", "--config", team.config).out)
        assert {each["run"]: each["attention"] for each in listed} == {
            caught: ["doubt", "caught"],
            first: ["doubt", "unfinished"],
        }
        page.goto(f"{base}/?state=partial")
        assert page.locator(".runs tbody a").all_inner_texts() == [caught] and "partial" in page.inner_text(".runs")
        click(page, caught)
        printed = stage.command("runs", caught, "--config", team.config).out
        reasons = page.locator(".reason").all_inner_texts()
        assert "502" in reasons[0] and "Account is locked" in reasons[1] and all(each in printed for each in reasons)
        assert "may or may not" in page.inner_text("#story")
        click(page, "Settle write 2")
        assert "502" in page.inner_text(".card").partition("What came back")[2]
        click(page, "It happened", "button")
        assert "unknown" not in page.inner_text("main") and "3 applied" in page.inner_text(".figures")
        click(page, "Settle write 2")
        assert "was settled as applied" in page.inner_text("main .note")
        click(page, "Runs")
        assert "unknown" not in page.inner_text(f".runs tr:has-text('{caught}')")
        click(page, "Attention")
        page.locator(".items li", has_text=caught).get_by_role("button", name="Dismiss").click()
        expect(count).to_contain_text("1")
        assert "not on the list" in stage.command("runs", caught, "--dismiss", "--config", team.config).err

        second = bob.execute(None, resume=first, settle={"1": "applied"})["run"]
        page.goto(f"{base}/runs/{second}/writes/2")
        click(page, "It happened", "button")
        click(page, "Resume it here")
        assert "in the name of token:bob" in page.inner_text("main")
        click(page, "Resume", "button")
        page.locator("h1").get_by_text("ok", exact=True).wait_for()
        told = ["1 (s.write) was settled as applied by token:bob", "2 (s.write) was settled", "Resumed by the operator"]
        expect(page.locator(".decisions li")).to_contain_text(told)
        assert [each for each in server.written if "id" not in each][2:] == [{}] and "may not" not in page.inner_text(
            "main"
        )
        click(page, "Attention")
        page.get_by_text("Nothing needs attention").wait_for()


def test_each_stop_shows_its_values_and_is_overridden_by_a_person(stage, page, open_agent, monkeypatch):
    with Board(stage, "rest", 3) as board:
        agent = open_agent({"b": board.entry})
        base = sign_in(page, stage, agent.config)

        def override(run, *shown):
            page.goto(f"{base}/attention")
            click(page, run)
            assert all(text in page.inner_text("main") for text in shown), page.inner_text("main")
            click(page, "Override…")
            assert all(text in page.inner_text("main") for text in shown)
            click(page, "Override and go on", "button")
            page.locator("h1").get_by_text("ok", exact=True).wait_for()
            page.goto(f"{base}/runs/{run}/go-on")
            assert page.inner_text("h1") == "It cannot go on"

        for id, catch in ((2, ""), (3, ".catch(() => {})")):
            board.once(board.after, "update_card", 1, lambda id=id: board.edit(id, owner="<i>cy</i>"))
            code = f"await list(); await update(1, {{points: {id}}}); await update({id}, {{owner: 'bo'}}){catch}"
            override(agent.run(board.code(code))["run"], "as the program saw it", "ana", "<i>cy</i>", '"bo"')
        assert board.column("owner") == ["ana", "bo", "bo"]

        code = board.code("await comment(inputs.id, {}); await get(4)")
        agent.run(code, inputs={"id": 1})
        assert agent.error(code, inputs={"id": 1})["details"]["reason"] == "repeat"
        board.cards[4] = board.cards[1] | {"id": 4}
        page.goto(f"{base}/attention")
        override(page.locator(".items li", has_text="would repeat").locator("a").inner_text(), "same code and inputs")
        assert board.count("add_comment") == 2

        code, earlier = board.code("await get(2); await comment(2, {}); await comment(3, {})"), clock.now() - 7_200
        board.refuse_once("add_comment", 3)
        with monkeypatch.context() as past:
            past.setattr(clock, "now", lambda: earlier)
            past.setattr(clock, "now_ms", lambda: int(earlier * 1000))
            failed = agent.run(code)["run"]
        override(agent.run(resume=failed)["run"], "old answers", "2 hours old")
        assert board.count("add_comment") == 4

        board.erases = ("notes",)
        code = "for (const {id} of await list()) await update(id, {points: 9})"
        override(agent.run(board.code(code))["run"], "erased what it was not given", "notes 1")
        assert board.column("points") == [9] * 4
        click(page, "Attention")
        page.get_by_text("Nothing needs attention").wait_for()


def test_another_key_stops_an_undo_and_a_resume_until_a_person_overrides_it(stage, page, open_agent):
    with Board(stage, "mcp", 2) as board:
        old, new = (open_agent({"b": board.entry | {"headers": {"x-key": key}}}) for key in ("staging", "production"))
        done = old.run(board.code("await get(1); await update(1, {owner: 'bo'})"))["run"]
        board.refuse_once("add_comment", 2)
        failed = old.run(board.code("await comment(1, {}); await comment(2, {})"))["run"]
        assert new.error(resume=failed)["details"]["reason"] == "server_changed"
        page.goto(f"{(base := sign_in(page, stage, new.config))}/runs/{done}")
        click(page, "Undo", "button")
        assert "may be another account" in page.inner_text("#stop") and "headers" in page.inner_text("#stop")
        click(page, "Override…")
        click(page, "Override and go on", "button")
        click(page, "Approve", "button")
        page.locator("h1").get_by_text("ok", exact=True).wait_for()
        assert board.column("owner") == ["ana", "ana"]
        page.goto(f"{base}/attention")
        page.locator(".items li", has_text="another account").get_by_role("link").click()
        click(page, "Override…")
        click(page, "Override and go on", "button")
        page.locator("h1").get_by_text("ok", exact=True).wait_for()
        assert board.count("add_comment") == 2
        click(page, "Attention")
        page.get_by_text("Nothing needs attention").wait_for()


def test_after_a_resume_struck_and_denied_calls_keep_their_arguments_and_are_found(stage, page, open_agent, server):
    agent, last = open_agent({"s": server}, policy={"writes": "ask"}), []
    for verb, *more in (("approve", "--except", 2), ("deny",)):
        code = f"for (const to of ['ann', 'bob']) await tools.s.write({{to: `${{to}}-{verb}`}}).catch(() => {{}})"
        run = agent.execute(code, read_only=True, plan=True)["run"]
        stage.command(verb, run, "--yes", *more, "--config", agent.config)
        last.append(agent.run(resume=run)["run"])
    agent.value("return 1")
    page.goto(f"{sign_in(page, stage, agent.config)}/?state=denied")
    assert page.locator(".runs tbody a").all_inner_texts() == last[::-1]
    for run, argument in zip(last, ("bob-approve", "ann-deny"), strict=True):
        click(page, run)
        assert argument in page.inner_text(".refused") and argument in page.inner_text("#calls")
        assert argument in stage.command("runs", run, "--config", agent.config).out
        page.go_back()
    assert "Nothing needs" in stage.command("runs", "--attention", "--config", agent.config).out


def test_a_record_that_may_lack_writes_is_resumed_once_a_person_overrides_that(stage, page, server):
    redis = Snapshots(stage)
    endpoint = stage.serve_http(config := stage.config({"s": server}, store=redis.url, limits=SOON))
    client = WebClient(endpoint.port).handshake()
    redis.save_once_it_has_a_write(run := client.execute(HELD_READ, background=True)["run"])
    endpoint.kill()
    redis.restart()
    release(server)
    client = WebClient(stage.serve_http(config).port).handshake()
    after_the_outage(client, run)
    assert end_of(client, client.execute(None, resume=run))["error"]["details"]["reason"] == "record_incomplete"
    page.goto(f"{sign_in(page, stage, config)}/attention")
    page.locator(".items li", has_text="the record may lack writes").get_by_role("link").click()
    click(page, "Override…")
    assert "any write that it lacks is made a second time" in page.inner_text("main") and numbers(server) == [1]
    click(page, "Override and go on", "button")
    page.locator("h1").get_by_text("ok", exact=True).wait_for()
    assert numbers(server) == [1, 2]
