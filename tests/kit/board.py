"""A board of cards on a thread of this process, as a REST API or an MCP server. Tests edit it as a person would."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.kit.rest import described, operation, parameter

FIELDS = {"title": {"type": "string"}, "notes": {"type": "string"}, "owner": {"type": "string"}, "points": {}}
_RARE_FIELDS = {"place": {"type": "object", "properties": {"city": {}, "zip": {}}}, "version": {"type": "integer"}}
_ID = {"id": {"type": "integer"}}
_TOOLS = {  # each with its method, its path, and what it takes besides an id
    "list_cards": ("GET", "/cards", {"page": {"type": "integer"}}),
    "create_card": ("POST", "/cards", FIELDS),
    "get_card": ("GET", "/cards/{id}", {}),
    "update_card": ("PATCH", "/cards/{id}", FIELDS | _RARE_FIELDS),
    "delete_card": ("DELETE", "/cards/{id}", {}),
    "archive_card": ("POST", "/cards/{id}/archive", {}),
    "add_comment": ("POST", "/cards/{id}/comments", {"notes": {"type": "string"}}),
}


class Refused(Exception):
    """With a status. None drops the connection."""


def drop():
    raise Refused(None)


class Board:
    """`before` and `after` have a function for a tool, which is called with the id, and may raise Refused."""

    def __init__(self, stage, face, cards, *, has_get=True, erases=(), ignores=()):
        self.cards = {n: self._card(n, title=f"Card {n}", notes=f"notes {n}", owner="ana") for n in range(1, cards + 1)}
        self.calls, self.before, self.after = [], {}, {}
        self.hold = lambda tool, id: None  # It may wait, while other calls go on.
        self.stored, self.listed, self.page_size = lambda name, value, old: value, lambda card: card, None
        self.erases, self.ignores, self._face, self._lock = erases, ignores, face, threading.Lock()
        self.tools = {name: each for name, each in _TOOLS.items() if has_get or name != "get_card"}
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), type("Bound", (_Handler,), {"board": self}))
        url = f"http://127.0.0.1:{self._server.server_port}"
        self.entry = {"url": f"{url}/mcp"}
        if face == "rest":
            self.entry = {"openapi": str(stage.new_file(".json", json.dumps(self._description()))), "baseUrl": url}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()

    def code(self, text):
        """It may use list(page), get(id), update(id, fields), create(fields), remove(id), archive(id) and comment."""
        body = "body: fields" if self._face == "rest" else "...fields"
        return f"""const {{b}} = tools, list = (page) => b.list_cards({{page}}), get = (id) => b.get_card({{id}});
const update = (id, fields) => b.update_card({{id, {body}}}), create = (fields) => b.create_card({{{body}}});
const remove = (id) => b.delete_card({{id}}), archive = (id) => b.archive_card({{id}});
const comment = (id, fields) => b.add_comment({{id, {body}}});
{text}"""

    def edit(self, id, **fields):
        self.cards[id] |= fields | {"updated_at": self.cards[id]["updated_at"] + 1}

    def once(self, when, tool, id, act):
        """`when` is `before` or `after`."""

        def hook(called):
            if called == id:
                del when[tool]
                act()

        when[tool] = hook

    def refuse_once(self, tool, id, status=423):
        def refuse():
            raise Refused(status)

        self.once(self.before, tool, id, refuse)

    def column(self, name):
        return [card.get(name) for card in self.cards.values()]

    def state(self):
        return {id: {name: card.get(name) for name in FIELDS} for id, card in self.cards.items()}

    def count(self, tool):
        return sum(called == tool for called, _ in self.calls)

    def perform(self, tool, id=None, **fields):
        self.hold(tool, id)
        with self._lock:
            self.before.get(tool, bool)(id)
            if id is not None and id not in self.cards:
                raise Refused(404)
            self.calls.append((tool, id))
            result = json.dumps(self._result_of(tool, id, fields))
            self.after.get(tool, bool)(id)
            return result

    def _card(self, id, **fields):
        return {"id": id, "title": "", "notes": "", "owner": "", "points": 5, "updated_at": 0} | fields

    def _result_of(self, tool, id, fields):
        if tool == "list_cards":
            cards, size = [each for card in self.cards.values() if (each := self.listed(card))], self.page_size
            return cards[(int(fields.get("page", 1)) - 1) * size :][:size] if size else cards
        if tool == "get_card":
            return self.cards[id]
        if tool == "create_card":
            self.cards[id] = self._card(id := max(self.cards) + 1, **fields)
        elif tool == "update_card":
            stored = {name: self.stored(name, value, self.cards[id].get(name)) for name, value in fields.items()}
            self.edit(id, **dict.fromkeys(self.erases, "") | {n: v for n, v in stored.items() if n not in self.ignores})
        elif tool == "delete_card":
            del self.cards[id]
        else:
            self.edit(id, **({"owner": "archive"} if tool == "archive_card" else {}))
        return {"id": id}

    def _description(self):
        paths = {}
        for name, (method, path, takes) in self.tools.items():
            parameters = [parameter("id", "path", _ID["id"])] * ("{id}" in path)
            parameters += [parameter(each, "query", takes[each]) for each in takes if method == "GET"]
            body = {"type": "object", "properties": takes} if takes and method != "GET" else None
            paths.setdefault(path, {})[method.lower()] = operation(name, *parameters, body=body)
        return described(paths)

    def listing(self):
        def described_tool(name, method, path, takes):
            key = _ID if "{id}" in path else {}
            schema = {"type": "object", "properties": key | takes, "required": list(key)}
            return {"name": name, "inputSchema": schema, "annotations": {"readOnlyHint": method == "GET"}}

        return [described_tool(name, *each) for name, each in self.tools.items()]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def _serve(self):
        sent = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        try:
            status, text = self._over_mcp(sent) if self.path == "/mcp" else self._over_rest(sent)
        except Refused as refusal:
            status, text = refusal.args[0], "{}"
        if status is None:
            self.close_connection = True
            return
        self.send_response(status)
        headers = {"content-type": "application/json", "content-length": len(text)}
        for name, value in (headers | {"retry-after": 0} if status == 429 else headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(text.encode())

    do_GET = do_POST = do_PATCH = do_DELETE = _serve

    def _over_rest(self, sent):
        path, _, query = self.path.partition("?")
        id = next((int(part) for part in path.split("/") if part.isdecimal()), None)
        route = self.command, path.replace(f"/{id}", "/{id}")
        tool = next(name for name, each in self.board.tools.items() if each[:2] == route)
        fields = sent | dict([query.split("=")] if query else ())
        return 201 if tool == "create_card" else 200, self.board.perform(tool, id, **fields)

    def _over_mcp(self, message):
        if "id" not in message:
            return 202 if self.command == "POST" else 405, ""
        reply, params = {"jsonrpc": "2.0", "id": message["id"]}, message.get("params", {})
        if message["method"] == "initialize":
            about = {"serverInfo": {"name": "board", "version": "1"}, "capabilities": {"tools": {}}}
            reply["result"] = {"protocolVersion": "2025-06-18", **about}
        elif message["method"] in ("tools/list", "ping"):
            reply["result"] = {"tools": self.board.listing()}
        elif message["method"] == "tools/call":
            reply["result"] = self._call(params)
        else:
            reply["error"] = {"code": -32601, "message": "No such method."}
        return 200, json.dumps(reply)

    def _call(self, params):
        try:
            return {"content": [{"type": "text", "text": self.board.perform(params["name"], **params["arguments"])}]}
        except Refused as refusal:
            if (text := {404: "Card not found.", 423: "It is locked."}.get(refusal.args[0])) is None:
                raise
            return {"content": [{"type": "text", "text": text}], "isError": True}
