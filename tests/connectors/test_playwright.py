"""Playwright's own server, driving Chromium against a page on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.kit.outside import node, npm_package, program

PAGE = b"""<!doctype html><title>Orders</title>
<form method="post" action="/order"><label>Item <input name="item"></label><button>Order</button></form>"""


class Shop(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self, body=PAGE):
        self.send_response(200)
        self.send_header("content-type", "text/html")
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        form = self.rfile.read(int(self.headers["content-length"]))
        if self.path.endswith("/order"):
            self.server.orders.append(form.decode())
        self.do_GET(b"<!doctype html><title>Ordered</title><h1>Thank you</h1>")


@pytest.fixture
def shop():
    with ThreadingHTTPServer(("127.0.0.1", 0), Shop) as server:
        server.orders = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_form_is_sent_once_across_a_failure_and_its_resume(stage, open_agent, shop):
    # Chromium's own background requests go to the shop too, and so never leave this machine.
    url = f"http://127.0.0.1:{shop.server_port}/"
    args = [str(npm_package("@playwright/mcp") / "cli.js"), "--headless", "--isolated", "--no-sandbox"]
    args += ["--executable-path", program("chromium"), "--proxy-server", url, "--timeout-action", "30000"]
    entry = {"command": node(), "args": args, "cwd": str(stage.folder), "callTimeoutMs": 120_000}
    agent = open_agent({"browser": entry}, limits={"timeoutMs": 200_000})
    agent.value("await tools.browser.browser_navigate({url: inputs.url})", inputs={"url": url})

    # The browser keeps its page from one run to the next.
    order = r"""const page = await tools.browser.browser_snapshot();
        const target = (role) => page.match(new RegExp(`${role} .*?ref=(\\w+)`))[1];
        await tools.browser.browser_type({target: target("textbox"), text: "2 teas & a bun"});
        await tools.browser.browser_click({target: target("button")});"""
    failed = agent.run(order + "oops()")
    assert failed["writes"] == {"applied": 2}, failed
    resumed = agent.run(order + "return tools.browser.browser_snapshot()", resume=failed["run"])
    assert "Thank you" in resumed["value"] and shop.orders == ["item=2+teas+%26+a+bun"]

    # A page changes with every step, and none of that is somebody else's edit.
    browsing = r"""const {browser} = tools;
        for (const item of ["tea", "bun", "tea"]) {
          await browser.browser_navigate({url: inputs.url});
          const page = await browser.browser_snapshot();
          const target = page.match(/textbox .*?ref=(\w+)/)[1];
          await browser.browser_fill_form({fields: [{target, name: "Item", type: "textbox", value: item}]});
          await browser.browser_snapshot({target});
          await browser.browser_type({target, text: item, submit: true});
        }
        await browser.browser_tabs({action: "list"});
        await browser.browser_navigate_back();"""
    browsed = agent.run(browsing, inputs={"url": url})
    assert browsed["ok"] and "warnings" not in browsed, browsed
    assert shop.orders[1:] == ["item=tea", "item=bun", "item=tea"]

    # The schemas of these two require properties that have defaults.
    tools = agent.gateway.for_operator().directory
    assert all(
        tools.peek("browser", f"browser_{name}").input_schema["required"]
        for name in ("console_messages", "take_screenshot")
    )
    shot = agent.value(
        "await tools.browser.browser_console_messages(); return tools.browser.browser_take_screenshot.raw()"
    )
    assert "image/png" in [block.get("mimeType") for block in shot["content"]]
