"""Raw JSON-RPC clients of the handshake era, with next to no cost of their own."""

import http.client
import itertools
import json

INITIALIZE = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "raw", "version": "1"}}


class RawClient:
    def __init__(self):
        self.ids = itertools.count(1)
        self.heard = []  # what the server sent besides replies

    def handshake(self):
        self.greeting = self.request("initialize", INITIALIZE)["result"]
        self.notify("notifications/initialized")
        return self

    def request(self, method, params=None):
        return self.reply_to(self.ask(method, params))

    def ask(self, method, params=None):
        """Send a request without waiting. Gives its id."""
        self.send({"jsonrpc": "2.0", "id": (number := next(self.ids)), "method": method, "params": params or {}})
        return number

    def notify(self, method, **params):
        self.send({"jsonrpc": "2.0", "method": method, "params": params})

    def call(self, tool, **arguments):
        return self.request("tools/call", {"name": tool, "arguments": arguments})["result"]

    def start(self, code, **arguments):
        return self.ask("tools/call", {"name": "execute_code", "arguments": {"code": code, **arguments}})

    def execute(self, code, **arguments):
        return self.envelope_of(self.start(code, **arguments))

    def envelope_of(self, number):
        result = self.reply_to(number)["result"]
        envelope = json.loads(result["content"][0]["text"])
        assert result["isError"] is not envelope.get("ok", True)
        return envelope

    def _pick(self, lines, number):
        for message in map(json.loads, lines):
            if message.get("id") == number and "method" not in message:
                return message
            self.heard.append(message)
        raise EOFError("The server closed before it answered.")


class PipeClient(RawClient):
    def __init__(self, process):
        super().__init__()
        self.process = process

    def send(self, message):
        self.process.stdin.write(json.dumps(message).encode() + b"\n")
        self.process.stdin.flush()

    def reply_to(self, number):
        return self._pick(self.process.stdout, number)


class WebClient(RawClient):
    def __init__(self, port, token=None):
        super().__init__()
        self.port, self.open = port, {}
        self.headers = {"accept": "application/json, text/event-stream", "content-type": "application/json"}
        self.headers |= {"authorization": f"Bearer {token}"} if token else {}

    def fetch(self, path, body=None, **headers):
        """The status, headers and text of one plain request."""
        connection = self._begin(path, body, headers)
        try:
            response = connection.getresponse()
            return response.status, response.headers, response.read().decode()
        finally:
            connection.close()

    def send(self, message):
        if "id" in message:
            self.open[message["id"]] = self._begin("/mcp", json.dumps(message), {})
        else:
            self.fetch("/mcp", json.dumps(message))

    def hang_up(self, number):
        self.open.pop(number).close()

    def reply_to(self, number):
        try:
            response = self.open[number].getresponse()
            if response.status != 200:
                raise ConnectionError(f"HTTP {response.status}: {response.read(300)}")
            if session := response.getheader("mcp-session-id"):
                self.headers |= {"mcp-session-id": session, "mcp-protocol-version": INITIALIZE["protocolVersion"]}
            if "json" in response.getheader("content-type"):
                return json.load(response)
            return self._pick((line[5:] for line in response if line.startswith(b"data: {")), number)
        finally:
            self.hang_up(number)

    def _begin(self, path, body, headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=90)
        connection.request("GET" if body is None else "POST", path, body, self.headers | headers)
        return connection
