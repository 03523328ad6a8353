import pytest

from tests.ui.browsing import launch


@pytest.fixture(scope="module")
def browser():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = launch(playwright)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    complaints = []
    page = browser.new_page()
    page.on("pageerror", complaints.append)
    page.on("console", lambda line: "Content Security Policy" in line.text and complaints.append(line.text))
    yield page
    page.context.close()
    assert complaints == []
