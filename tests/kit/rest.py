"""A REST server on a thread of this process. It keeps connections alive, notes each request, and answers as told."""

import contextlib
import json
import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

DROP = "drop"  # As a status: the request has been acted on, and its connection closes with no answer.


@dataclass(frozen=True)
class Seen:
    method: str
    target: str
    headers: Message
    body: bytes
    connection: Any


class Rest:
    def __init__(self):
        self.seen, self.answers, self.files = [], [], {}
        self.key = None  # If it is set, a file is served only to a request with this `x-key`.
        self.released = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), type("Bound", (_Handler,), {"rest": self}))
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.released.set()
        self._server.shutdown()
        self._server.server_close()

    def answer(self, status=200, body=b"", *, holds=None, **headers):
        """Queue an answer; with none queued it is `{}`. `holds` is "head" or "body", which waits for `released`."""
        self.answers.append((status, body, holds, headers))

    def reset(self):
        self.seen.clear()
        self.answers.clear()

    @property
    def calls(self):
        return [f"{each.method} {each.target}" for each in self.seen]

    def entry(self, stage, paths, **more):
        """The config entry of this server, for a description or for the `paths` of one."""
        document = paths if {"openapi", "swagger"} & set(paths) else described(paths)
        unchecked = {"readers": False}  # A reader would take the answers that are queued for the writes.
        return {"openapi": str(stage.new_file(".json", json.dumps(document))), "baseUrl": self.url} | unchecked | more


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self._serve
        raise AttributeError(name)

    def _serve(self):
        rest, sent = self.rest, self.rfile.read(int(self.headers.get("content-length", 0)))
        rest.seen.append(Seen(self.command, self.path, self.headers, sent, self.client_address))
        if (file := rest.files.get(self.path.partition("?")[0])) is not None:
            is_allowed = rest.key in (None, self.headers.get("x-key"))
            status, body, holds, headers = (200, file, None, {}) if is_allowed else (401, {}, None, {})
        else:
            status, body, holds, headers = rest.answers.pop(0) if rest.answers else (200, {}, None, {})
        if holds == "head":
            rest.released.wait()
        if status == DROP:
            self.close_connection = True
            return
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"content_type": "application/json", "content_length": len(data), **headers}.items():
            if value is not None:
                self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if holds == "body":
            rest.released.wait()
        self.wfile.write(b"" if self.command == "HEAD" else data)


def described(paths, **more):
    return {"openapi": "3.0.3", "info": {"title": "Things", "version": "1"}, "paths": paths, **more}


def operation(name, *parameters, body=None, media="application/json", encoding=None, **more):
    made = {"operationId": name, "parameters": list(parameters), "responses": {"200": {"description": "ok"}}, **more}
    content = {media: {"schema": body, "encoding": encoding or {}}}
    return made | ({"requestBody": {"content": content}} if body is not None else {})


def parameter(name, place="query", schema=None, **more):
    return {"name": name, "in": place, "required": place == "path", "schema": schema or {}, **more}


ITEMS = {
    "/items": {"get": operation("list", parameter("q")), "post": operation("create", body={"type": "object"})},
    "/items/{id}": {
        "parameters": [parameter("id", "path")],
        "get": operation("get"),
        "put": operation("put", body={"type": "object"}),
        "delete": operation("remove"),
    },
    "/auth.revoke": {"get": operation("auth_revoke")},
}
