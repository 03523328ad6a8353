"""A real HTTP endpoint on a thread of this process, with callers, and a config that can be saved again."""

import asyncio
import json
import os
from unittest import mock

from anyio.from_thread import start_blocking_portal

from callsheet.config.load import load_config
from callsheet.serve.http import serve_http
from callsheet.serve.listener import bind
from tests.kit.clients import WebClient
from tests.kit.stage import eventually

TOKENS = {name: f"{name}-token-0123456789abcdef" for name in ("ann", "bob", "cy")}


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

    def save(self, servers, **settings):
        """Returns once the config is in force, which a host name that only it allows shows."""
        self._write(servers, settings)
        eventually(lambda: WebClient(self.port).fetch("/healthz", host=f"save{self._saves}.localhost")[0] == 200)

    def _write(self, servers, settings):
        self._saves += 1
        http = {"tokens": TOKENS, "allowedHosts": [f"save{self._saves}.localhost"]} | settings.get("http", {})
        entries = {name: server if isinstance(server, dict) else server.entry for name, server in servers.items()}
        self.config.write_text(json.dumps({"mcpServers": entries, "callsheet": settings | {"http": http}}))


async def _start(work):
    return asyncio.create_task(work)


async def _stop(task):
    while not task.done():  # The second cancel cuts the graceful stop short.
        task.cancel()
        await asyncio.wait([task], timeout=5)
