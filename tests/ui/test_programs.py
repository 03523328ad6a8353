"""Saving a run's program, reading it and removing it, in a real browser."""

import pytest

from tests.ui.browsing import sign_in

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)


def test_a_person_saves_the_program_of_a_run_reads_it_and_removes_it(stage, page, writer, server):
    run = writer.run("await tools.s.write({n: inputs.n}); return '<b>done</b>'", inputs={"n": 1})["run"]
    writer.value("return 1", save="taken")
    address = sign_in(page, stage, writer.config)
    for name, heading in (("taken", "It was not saved"), ("note", "Programs")):
        page.goto(f"{address}/runs/{run}")
        page.get_by_role("link", name="Save this program").click()
        page.get_by_label("Name").fill(name)
        page.get_by_label("What it does").fill("Files a <i>note</i>.")
        page.get_by_role("button", name="Save").click()
        expect(page.locator("h1")).to_have_text(heading)
    expect(page.locator(".card").first).to_contain_text("Files a <i>note</i>.")
    assert "tools.saved.note(args: {n: number})" in writer.search(query="files a note")
    assert writer.value("tools.saved.note({n: 2})") == "<b>done</b>" and server.written == [{"n": 1}, {"n": 2}]

    page.get_by_role("link", name="Runs").click()
    page.get_by_role("link", name="saved.note").click()
    expect(page.locator(".runs tbody tr")).to_have_count(1)
    page.locator(".runs tbody a").first.click()
    page.locator("#story").get_by_role("link", name="saved.note").click()
    assert "s.write" in page.inner_text(".runs") and page.locator(".runs tbody tr").count() == 1
    expect(page.locator(".program")).to_contain_text("return '<b>done</b>'")
    page.get_by_text("Remove it").click()
    page.get_by_role("button", name="Remove note").click()
    expect(page.locator(".card")).to_have_count(1)
    assert writer.error("tools.saved.note({n: 3})")["code"] == "unknown_tool"
