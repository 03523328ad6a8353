"""Starts the operator page, and a browser that can reach nothing but loopback."""

import re
import subprocess

from tests.kit.outside import program
from tests.kit.stage import CALLSHEET

_OFFLINE = [
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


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
