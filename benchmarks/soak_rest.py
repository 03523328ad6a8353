"""The soak's REST API, on threads of this process. It honours idempotency keys, and notes each write that it makes."""

import contextlib
import json
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import parse_qsl, urlsplit

from tests.kit.rest import described, operation, parameter

KEY_HEADER = "Idempotency-Key"
_NUMBER = {"type": "integer"}
_ITEM = {"type": "object", "properties": {"n": _NUMBER, "drop": {"type": "boolean"}}, "required": ["n"]}
_THING = {"type": "object", "properties": {"n": _NUMBER, "size": _NUMBER}}
_ID = parameter("id", "path")
DESCRIPTION = described(
    {
        "/items": {"get": operation("list", parameter("n", schema=_NUMBER)), "post": operation("create", body=_ITEM)},
        "/things/{id}": {"get": operation("thing", _ID), "patch": operation("change", _ID, body=_THING)},
    }
)


class RestApi(ThreadingHTTPServer):
    """A list has two pages, `[n]` and `[20]`. A write is echoed, or with `drop` its first answer is never sent.

    Every id names a thing. A colleague edits one whose id begins with `edited`, just after it is first read.
    """

    request_queue_size = 1024

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.written: list[dict[str, Any]] = []
        self.keys: set[str] = set()
        self.things: dict[str, dict[str, int]] = {}
        self.reads: Counter[str] = Counter()  # by the thing's path
        self.unchecked: list[int] = []  # the runs whose thing only their program had read when it was written

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1  # The head and the body leave in one packet.
    server: RestApi

    def log_message(self, *_: object) -> None:
        pass

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        query = dict(parse_qsl(urlsplit(self.path).query))
        if self.path.startswith("/things/"):
            self.server.reads[self.path] += 1
            thing = self.server.things.setdefault(self.path, {"n": -1, "size": 19})
            if self.path.startswith("/things/edited"):
                self.server.things[self.path] = thing | {"size": 7}
            self._answer(thing)
        elif "page" in query:
            self._answer([20])
        else:
            self._answer([int(query["n"])], link='</items?page=2>; rel="next"')

    def do_PATCH(self) -> None:
        self.server.written.append(fields := self._body())
        self.server.things[self.path] |= fields
        if self.server.reads[self.path] < 2:
            self.server.unchecked.append(fields["n"])
        self._answer(self.server.things[self.path])

    def do_POST(self) -> None:
        item, key = self._body(), self.headers[KEY_HEADER]
        if is_new := key not in self.server.keys:
            self.server.keys.add(key)
            self.server.written.append(item)
        if is_new and item.get("drop"):
            self.close_connection = True
        else:
            self._answer(item)

    def _body(self) -> Any:
        return json.loads(self.rfile.read(int(self.headers["content-length"])))

    def _answer(self, value: object, **headers: str) -> None:
        body = json.dumps(value).encode()
        self.send_response_only(200)
        for name, text in {"content-type": "application/json", "content-length": str(len(body)), **headers}.items():
            self.send_header(name, text)
        self.end_headers()
        self.wfile.write(body)
