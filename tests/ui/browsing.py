"""Starts the operator page, and a browser that can reach nothing but loopback."""

import re
import subprocess

from tests.kit.outside import program
from tests.kit.stage import CALLSHEET

_OFFLINE = [
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]
_PHONE_FAULTS = """() => {
  const shown = (selector) => [...document.querySelectorAll(selector)].filter((each) => each.checkVisibility());
  const links = shown("nav a").map((each) => each.getBoundingClientRect());
  const root = document.documentElement;
  return [
    ...(root.scrollWidth > root.clientWidth ? ["The page scrolls sideways."] : []),
    ...(links.some((box) => box.top !== links[0].top || box.right > innerWidth) ? ["The menu wraps."] : []),
    ...shown("nav a, button, .button, .standalone, select, summary")
      .filter((each) => each.getBoundingClientRect().height < 44)
      .map((each) => `${each.innerText} is too low to tap.`),
  ];
}"""

PHONE = {"width": 320, "height": 700}
OPERATOR = "o" * 32


def launch(playwright):
    return playwright.chromium.launch(executable_path=program("chromium"), args=_OFFLINE)


def open_ui(stage, config):
    """The address that `callsheet ui` prints."""
    process = stage.start([*CALLSHEET, "ui", "--no-open", "--config", config], stdout=subprocess.PIPE, text=True)
    return process.stdout.readline().strip()


def sign_in(page, stage, config):
    """Gives the page's address, as far as the login's own path."""
    page.goto(url := open_ui(stage, config))
    return url.partition("/?")[0] + page.get_attribute("body", "data-login")


def login_in(response):
    """The address that a client with no browser goes on under, from the answer that signed it in."""
    return str(response.url.join(re.search(r"Path=([^;]+)", response.headers["set-cookie"])[1]))


def log_in(page):
    page.get_by_label("Operator token").fill(OPERATOR)
    page.get_by_role("button", name="Sign in").click()


def card_of(page, name):
    return page.locator(".card", has=page.get_by_role("heading", name=re.compile(rf"^{re.escape(name)}\b")))


def phone_faults(page):
    return page.evaluate(_PHONE_FAULTS)
