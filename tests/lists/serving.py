"""Functions as the tools of a server on a thread of this process, which is both a REST API and an MCP server."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.kit.rest import described, operation, parameter
from tests.lists.paged import answered, schema_of


class Serving(ThreadingHTTPServer):
    """`parameters` has those of each tool, and `tools` its function. A read's name begins with `list`."""

    request_queue_size = 64

    def __init__(self, **parameters):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.schemas = {name: schema_of(each) for name, each in parameters.items()}
        self.tools, self.calls, self.url = {}, [], f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def as_mcp(self):
        return {"url": f"{self.url}/mcp"}

    def as_rest(self, stage):
        paths = {}
        for name, schema in self.schemas.items():
            parameters = (parameter(each, schema=own) for each, own in schema["properties"].items())
            paths[f"/{name}"] = {"get" if name.startswith("list") else "post": operation(name, *parameters)}
        return {"openapi": str(stage.new_file(".json", json.dumps(described(paths)))), "baseUrl": self.url}

    def call(self, name, args):
        self.calls.append((name, args))
        return answered(self.tools[name], args)

    def result_of(self, method, params):
        if method == "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "lists", "version": "1"}}
            return {"protocolVersion": params["protocolVersion"], **about}
        if method == "tools/list":
            hints = {name: {"readOnlyHint": name.startswith("list")} for name in self.schemas}
            return {"tools": [{"name": n, "inputSchema": s, "annotations": hints[n]} for n, s in self.schemas.items()]}
        if method == "tools/call":
            body, _ = self.call(params["name"], params.get("arguments", {}))
            return {"content": [{"type": "text", "text": json.dumps(body)}]}
        return None


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        sent, address = self.rfile.read(int(self.headers.get("content-length", 0))), urlsplit(self.path)
        if address.path != "/mcp":
            args = {name: int(text) if text.isdecimal() else text for name, text in parse_qsl(address.query)}
            self._send(200, *self.server.call(address.path[1:], args))
        elif "id" not in (message := json.loads(sent or "{}")):
            self._send(202 if message else 405, b"", {})
        else:
            result = self.server.result_of(message["method"], message.get("params", {}))
            outcome = {"result": result} if result else {"error": {"code": -32601, "message": "No such method."}}
            self._send(200, {"jsonrpc": "2.0", "id": message["id"], **outcome}, {})

    do_POST = do_GET

    def _send(self, status, body, headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, text in {"content-type": "application/json", "content-length": str(len(data)), **headers}.items():
            self.send_header(name, text)
        self.end_headers()
        self.wfile.write(data)
