"""The list of runs and one run's page, in a real browser."""

import asyncio
import re

import pytest

from tests.kit.stage import eventually, unused_port
from tests.ui.browsing import sign_in

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)


def test_the_list_has_pages_filters_and_one_row_for_a_chain(stage, page, server):
    config = stage.config({"s": server, "other": server})
    client = stage.serve(config)
    first = client.execute("await tools.other.write({n: 1}); throw new Error('no')")["run"]
    for _ in range(52):
        client.execute("return tools.s.read()")
    last = client.execute("await tools.other.write({n: 1}); await tools.other.write({n: 2})", resume=first)["run"]
    sign_in(page, stage, config)
    rows = page.locator(".runs tbody tr")
    expect(rows).to_have_count(50)
    assert all(part in rows.first.inner_text() for part in (last, "last of 2 runs", "other.write", "raw", "2 applied"))
    assert re.search(r"\d\d:\d\d:\d\d", rows.first.locator("time").inner_text())
    rows.first.hover()
    client.execute("return tools.s.read()")
    page.get_by_text("The list stays still").wait_for()
    assert last in rows.first.inner_text()
    page.locator(".brand").hover()
    expect(rows.nth(1)).to_contain_text(last)
    page.get_by_role("link", name="Older").click()
    page.get_by_text("There are no older ones").wait_for()
    assert rows.count() == 4 and first not in page.content()
    page.get_by_label("Connector").select_option("other")
    page.get_by_role("button", name="Filter").click()
    expect(rows).to_have_count(1)
    page.set_viewport_size({"width": 360, "height": 700})
    labels = rows.locator("[data-label]").evaluate_all(
        "(all) => all.map((td) => getComputedStyle(td, '::before').content)"
    )
    assert labels == [f'"{name}"' for name in ("Began", "Caller", "Tools", "Took", "Calls", "Writes")]
    page.get_by_label("State").select_option("failed")
    page.get_by_role("button", name="Filter").click()
    page.get_by_text("No run matches").wait_for()
    page.get_by_label("Id of a run").fill(f" {first} ")
    page.get_by_role("button", name="Open").click()
    page.locator(".chain").get_by_role("link", name=last).click()
    page.locator(".chain").get_by_role("link", name=first).wait_for()


def test_a_failed_run_says_why_and_a_person_settles_its_unknown_write(stage, page, open_agent, server):
    agent = open_agent({"s": server}, policy={"deny": ["s.typed"]})
    code = """await tools.s.typed({title: 'x'}).catch(() => {});
        await tools.s.write({order: 104});
        await tools.s.write({order: 105, drop: true});"""
    run = agent.run(code)["run"]
    base = sign_in(page, stage, agent.config)
    page.goto(f"{base}/runs/{run}")
    assert "order: 105" in page.inner_text(".failing") and "outcome_unknown at line 3" in page.inner_text("#story")
    assert [text.split()[:2] for text in page.locator(".sent").all_inner_texts()] == [
        ["title", "x"],
        ["order", "104"],
        ["order", "105"],
    ]
    assert page.get_by_text("denied by policy").count() == 1
    page.get_by_role("link", name="Settle write 2").click()
    assert "105" in page.inner_text(".arguments")
    page.get_by_role("button", name="It happened").click()
    page.get_by_text(f'To go on, tell the agent resume: "{run}"').wait_for()
    resumed = agent.run(resume=run)
    assert resumed["ok"] and len(server.written) == 2
    page.locator(".chain").get_by_role("link", name=resumed["run"]).click()
    page.get_by_text("was settled as applied by the operator, on the page").wait_for()
    page.goto(f"{base}/runs/{run}/writes/2")
    assert f"has been resumed as {resumed['run']}" in page.inner_text("main")


def test_a_job_is_followed_live_pauses_for_a_selection_and_is_stopped(stage, page, open_agent):
    agent = open_agent({"s": stage.server()}, limits={"waitMs": 100})
    code = """await tools.s.write({n: 1}); console.log('<b>One</b> is done');
        await tools.s.write({hold: true, progress: ['Copying the files']})"""
    job = agent.execute(code, background=True)["run"]
    base = sign_in(page, stage, agent.config)
    page.get_by_role("link", name=job).click()
    page.get_by_text("1 applied, 1 in flight. s.write: 1 of 1, Copying the files").wait_for()
    expect(page.locator("#console")).to_have_text("<b>One</b> is done")
    assert "unknown" not in page.inner_text("main")
    for clock in (page.locator("#clock"), page.locator("td[data-label=Took]").last):
        expect(clock).not_to_have_text(clock.inner_text())
    page.locator(".program code").first.select_text()
    page.get_by_text("This page is paused").wait_for()
    page.locator(".brand").click()
    expect(page.get_by_text("This page is paused")).to_be_hidden()
    page.get_by_role("button", name="Stop").click()
    page.locator("h1").get_by_text("cancelled").wait_for()
    assert agent.end_of(agent.wait(job))["error"]["code"] == "cancelled"
    page.get_by_text("write unknown").wait_for()
    assert page.locator("main button").all_inner_texts() == ["Dismiss"] and page.url == f"{base}/runs/{job}"


def test_a_wait_for_a_person_is_not_drawn_as_a_slow_call(stage, page, open_agent, server):
    agent, answers = open_agent({"s": server}, policy={"writes": "ask"}), []

    async def ask(question):
        answers.append(answer := asyncio.get_running_loop().create_future())
        return await answer

    sign_in(page, stage, agent.config)
    going = agent.begin("await tools.s.write({n: 1})", ask=ask)
    page.get_by_role("link", name=going.run.id).click()
    page.get_by_text("waits for a person").wait_for()
    agent.portal.call(eventually(lambda: answers)[0].set_result, "call")
    assert agent.finish(going)["ok"]
    page.get_by_text("write applied").wait_for()
    assert page.locator("line.person").count() == 1 and "with a person" in page.inner_text(".result")
    assert "in the client's prompt" in page.inner_text("#story")


def test_a_crashed_job_offers_no_stop_and_a_connector_that_is_down_finds_its_runs(stage, page, server):
    config = stage.config(
        {"s": server, "down": {"url": f"http://127.0.0.1:{unused_port()}/mcp"}}, limits={"waitMs": 100}
    )
    client = stage.serve(config)
    failed = client.execute("await tools.down.anything()")
    job = client.execute("await tools.s.write({n: 1}); await tools.s.write({hold: true})", background=True)["run"]
    base = sign_in(page, stage, config)
    page.goto(f"{base}/?connector=down")
    expect(page.locator(".runs .badge")).to_have_text(failed["error"]["code"])
    page.goto(f"{base}/runs/{job}")
    page.get_by_text("1 applied, 1 in flight").wait_for()
    client.process.kill()
    page.get_by_text("Its gateway stopped").wait_for()
    assert "Stop" not in page.inner_text(".heading") and "goes on by itself" not in page.inner_text("main")
    assert "already ended" in stage.command("cancel", job, "--config", config).err
