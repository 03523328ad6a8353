"""The tests' MCP server on HTTP, which also answers any GET as a REST API would. Both cost it about the same."""

import asyncio
from argparse import Namespace

from tests.kit.downstream import Downstream


class Both(Downstream):
    async def http_reply(self, verb, headers, body):
        if verb == "GET" and "mcp-session-id" not in headers:
            return 200, {"content-type": "application/json"}, '{"i": 1}'
        return await super().http_reply(verb, headers, body)


class _Unset(Namespace):
    def __getattr__(self, name):
        return None


if __name__ == "__main__":
    asyncio.run(Both(_Unset(port=0, page_size=100)).serve_http())
