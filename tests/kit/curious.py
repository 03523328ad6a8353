"""An MCP server that asks questions, in each way that the protocol has. It is on the SDK, on a thread of this process.

`write` notes its arguments, asks, and gives the answer. `read` only asks. With `url` the question is an address.
With `visit` the call is refused until it is sent a second time.
"""

import contextlib
import json

import mcp_types as types
from anyio.from_thread import start_blocking_portal
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError
from starlette.datastructures import Headers
from starlette.responses import Response

from callsheet.serve.listener import bind, serving, url_of

FORM = {"type": "object", "properties": {"colour": {"type": "string"}, "size": {"type": "integer", "default": 3}}}
URL = "https://mcp.example/pay?id=7"


class Curious:
    def __init__(self):
        self._socket = bind("127.0.0.1", 0)
        self.written, self.answers, self._visits = [], [], set()

    def entry(self, era):
        return {"url": f"{url_of(self._socket)}/mcp", "type": "streamable-http", "headers": {"x-era": era}}

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            portal = stack.enter_context(start_blocking_portal())
            stack.enter_context(portal.wrap_async_context_manager(self._serving()))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception):
        self._stack.close()

    @contextlib.asynccontextmanager
    async def _serving(self):
        inner = Server("curious", on_list_tools=self._list, on_call_tool=self._call).streamable_http_app()

        async def app(scope, receive, send):
            headers = Headers(scope=scope)
            is_refused = headers["x-era"] == "handshake" and "mcp-method" in headers
            await (Response(status_code=400) if is_refused else inner)(scope, receive, send)

        async with inner.router.lifespan_context(inner), serving(app, self._socket):
            yield

    async def _list(self, context, params):
        tools = [
            {"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": name == "read"}}
            for name in ("read", "write")
        ]
        return types.ListToolsResult.model_validate({"tools": tools})

    async def _call(self, context, params):
        args = params.arguments or {}
        message = f"Which one for {args.get('n')}?"
        if "visit" in args and args["n"] not in self._visits:
            self._visits.add(args["n"])
            raise MCPError(-32042, "Pay first.", {"elicitations": [{"mode": "url", "message": message, "url": URL}]})
        if params.name == "write" and not params.request_state:
            self.written.append(args)
        if "visit" in args:
            return _result({"action": "accept"})
        if context.protocol_version < "2026":
            if "url" in args:
                answer = await context.session.elicit_url(message, URL, "e1", context.request_id)
            else:
                answer = await context.session.elicit_form(message, FORM, context.request_id)
        elif (answer := (params.input_responses or {}).get("q")) is None:
            subject = {"mode": "url", "url": URL} if "url" in args else {"mode": "form", "requestedSchema": FORM}
            request = {"method": "elicitation/create", "params": {"message": message, **subject}}
            return types.InputRequiredResult.model_validate({"inputRequests": {"q": request}, "requestState": "asked"})
        self.answers.append(answer.model_dump(exclude_none=True))
        return _result(self.answers[-1])


def _result(value):
    return types.CallToolResult.model_validate({"content": [{"type": "text", "text": json.dumps(value)}]})
