"""A real HTTP endpoint on a thread of this process, with callers, and a config that can be saved again."""

import asyncio
import json
import os
import re
import sys
from pathlib import Path
from unittest import mock

import httpx2
from anyio.from_thread import start_blocking_portal

from callsheet.config.load import load_config
from callsheet.serve.http import serve_http
from callsheet.serve.listener import bind
from tests.kit.clients import INITIALIZE, WebClient
from tests.kit.stage import eventually

ACCOUNT = "return tools.s.account()"
TOKENS = {name: f"{name}-token-0123456789abcdef" for name in ("ann", "bob", "cy")}
ASKING = {"command": sys.executable, "args": ["-S", str(Path(__file__).with_name("asking.py"))]}
_METRICS_TOKEN = "metrics-token-0123456789abcdef"


class Member(WebClient):
    def value(self, code, **arguments):
        envelope = self.execute(code, **arguments)
        assert envelope["ok"], envelope
        return envelope["value"]

    def error(self, code, **arguments):
        envelope = self.execute(code, **arguments)
        assert envelope["ok"] is False, envelope
        return envelope["error"]

    def search(self, **arguments):
        return self.call("search_tools", **arguments)["content"][0]["text"]


class Team:
    def __init__(self, stage, servers, **settings):
        self.stage, self.config = stage, stage.new_file(".json", "")
        self._saves = 0
        self._write(servers, settings)

    def __enter__(self):
        listening = bind("127.0.0.1", 0)
        self.port = listening.getsockname()[1]
        self._portal = start_blocking_portal()
        self.portal = self._portal.__enter__()
        with mock.patch.dict(os.environ, self.stage.env):
            self._serving = self.portal.call(_start, serve_http(load_config(str(self.config)), "127.0.0.1", listening))
            assert WebClient(self.port).fetch("/healthz")[0] == 200
        return self

    def __exit__(self, *exception):
        self.portal.call(_stop, self._serving)
        self._portal.__exit__(None, None, None)

    def member(self, name=None, token=None):
        return Member(self.port, token or TOKENS.get(name)).handshake()

    def count_running(self):
        """The runs that hold a slot."""
        lines = WebClient(self.port, _METRICS_TOKEN).fetch("/metrics")[2].splitlines()
        return next(float(line.split()[1]) for line in lines if line.startswith("callsheet_running_runs "))

    def save(self, servers, **settings):
        """Returns once the config is in force, which a host name that only it allows shows."""
        self._write(servers, settings)
        eventually(lambda: WebClient(self.port).fetch("/healthz", host=f"save{self._saves}.localhost")[0] == 200)

    def _write(self, servers, settings):
        self._saves += 1
        http = {"tokens": TOKENS, "allowedHosts": [f"save{self._saves}.localhost"], "metricsToken": _METRICS_TOKEN}
        http |= settings.get("http", {})
        entries = {name: server if isinstance(server, dict) else server.entry for name, server in servers.items()}
        self.config.write_text(json.dumps({"mcpServers": entries, "callsheet": settings | {"http": http}}))


async def _start(work):
    return asyncio.create_task(work)


async def _stop(task):
    while not task.done():  # The second cancel cuts the graceful stop short.
        task.cancel()
        await asyncio.wait([task], timeout=5)


class Answering(Member):
    """A handshake-era client that can show questions. Its answers go to the port `answers_go_to`."""

    def __init__(self, port, token, answer, modes=("form", "url")):
        super().__init__(port, token)
        self.asked, self.answer, self.answers_go_to = [], answer, port
        capabilities = {"elicitation": {mode: {} for mode in modes}}
        self.request("initialize", INITIALIZE | {"capabilities": capabilities})
        self.notify("notifications/initialized")

    def _pick(self, lines, number):
        return super()._pick(map(self._answered, lines), number)

    def _answered(self, line):
        if (message := json.loads(line)).get("method") == "elicitation/create":
            self.asked.append(message["params"])
            if (result := self.answer(message["params"])) is not None:
                poster = WebClient(self.answers_go_to)
                poster.headers = self.headers
                assert (
                    poster.fetch("/mcp", json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}))[0]
                    == 202
                )
        return line


class Stateless(Member):
    """A client of 2026-07-28. With an `answer` for questions it sends each request again, to `answers_go_to`."""

    def __init__(self, port, token, answer=None, **capabilities):
        super().__init__(port, token)
        self.asked, self.answer, self.answers_go_to = [], answer, port
        self._capabilities = {"elicitation": {"form": {}, "url": {}}} | capabilities

    def ask(self, method, params=None):
        about = {"protocolVersion": "2026-07-28", "clientCapabilities": self._capabilities}
        meta = {f"io.modelcontextprotocol/{name}": value for name, value in about.items()}
        self.headers |= {"mcp-protocol-version": "2026-07-28", "mcp-method": method}
        self.headers["mcp-name"] = params.get("name") or params["taskId"]
        return super().ask(method, params | {"_meta": meta | params.get("_meta", {})})

    def call(self, tool, **arguments):
        params, home = {"name": tool, "arguments": arguments}, self.port
        while self.answer and "inputRequests" in (result := self.request("tools/call", params)["result"]):
            self.asked += [each["params"] for each in result["inputRequests"].values()]
            answers = {name: self.answer(each["params"]) for name, each in result["inputRequests"].items()}
            params |= {"inputResponses": answers, "requestState": result["requestState"]}
            self.port = self.answers_go_to
        self.port = home
        return result if self.answer else self.request("tools/call", params)["result"]

    def execute(self, code, **arguments):
        return json.loads(self.call("execute_code", code=code, **arguments)["content"][0]["text"])


def link_in(text):
    return re.search(r"https?://\S+/connect/\w+", text)[0]


def code_for(authority, link, account):
    """What a person sees who opens this link and signs in to this account."""
    callback = authority.consent(httpx2.get(link, trust_env=False).headers["location"], account)
    code = re.search(r'id="code">([\w-]+)<', httpx2.get(callback, trust_env=False).text)[1]
    assert httpx2.get(callback, trust_env=False).status_code == 404
    return code
