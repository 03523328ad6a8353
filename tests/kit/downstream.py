"""A small, fast MCP server that misbehaves as its arguments say. Standard library only, on stdio or loopback.

`read` and `write` echo their arguments, after doing what these among them ask:
    wait_ms, hold (until `release`), error (text), rpc_error (code), exit (code), drop (the connection),
    status with headers and body, rows (a count), structured (the rows twice), result (the whole MCP result).
A status, rpc_error or error comes in place of the write, unless `after_effect` is true.
`progress` (a list of messages, on stdio) reports each, `wait_ms` apart.
`continuations` (a count) first answers `input_required` that often; with it, the rest applies to the last callback.
`arm({after, ...})` applies the same to a later call, whose own arguments do not show it.
"""

import argparse
import asyncio
import functools
import json
import os
import secrets
import subprocess
import sys
import threading
from pathlib import Path

TYPED = {
    "type": "object",
    "properties": {
        "title": {"type": "string", "description": "What to call it."},
        "size": {"type": "integer", "minimum": 1},
    },
    "required": ["title"],
    "additionalProperties": False,
}
READS = ("read", "typed", "arm", "release", "count", "environment", "grow", "odd-name")
VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26")


class Status(Exception):
    """An HTTP status, its headers and its body."""


class RpcError(Exception):
    pass


def described(name, read_only):
    schema = TYPED if name == "typed" else {"type": "object"}
    return {
        "name": name,
        "description": f"Test tool {name}.",
        "inputSchema": schema,
        "annotations": {"readOnlyHint": read_only},
    }


def as_text(value):
    return {"content": [{"type": "text", "text": json.dumps(value)}]}


@functools.cache
def rows(count, is_structured):
    table = [{"id": number, "group": number % 7, "note": "n" * 64} for number in range(count)]
    return as_text(table) | ({"structuredContent": {"rows": table}} if is_structured else {})


class Downstream:
    def __init__(self, options):
        self.options = options
        self.tools = [*(described(name, True) for name in READS), described("write", False)]
        if options.ttl_ms is not None:
            self.tools.append(described("redefine", True))
        if options.catalog:
            self.tools = json.loads(Path(options.catalog).read_bytes())["tools"]
        self.diary = Path(options.diary).open("a", buffering=1) if options.diary else None  # noqa: SIM115
        self.released, self.armed, self.counted, self.busy = asyncio.Event(), [], 0, 0
        self.requests, self.sessions = {}, set()
        self.notify = lambda method, **params: None

    def note(self, event, **facts):
        if self.diary:
            self.diary.write(json.dumps({"event": event, **facts}) + "\n")

    async def act(self, name, args):
        orders = args
        for armed in self.armed:
            armed["after"] -= 1
            orders = armed if armed["after"] == -1 else orders
        is_refused = orders.keys() & {"status", "rpc_error", "error"} and not orders.get("after_effect")
        if name == "write" and not is_refused:
            self.note("wrote", args=args)
        if "status" in orders:
            raise Status(orders["status"], orders.get("headers", {}), orders.get("body", ""))
        if "rpc_error" in orders:
            raise RpcError(orders["rpc_error"])
        if "error" in orders:
            return {"content": [{"type": "text", "text": orders["error"]}], "isError": True}
        if "exit" in orders:
            os._exit(orders["exit"])
        if "drop" in orders:
            raise ConnectionResetError
        if "wait_ms" in orders:
            await asyncio.sleep(orders["wait_ms"] / 1000)
        if "hold" in orders:
            await self.released.wait()
        if "rows" in orders:
            return rows(orders["rows"], "structured" in orders)
        return orders.get("result") or as_text(args)

    async def call(self, name, args):
        if name in ("read", "write"):
            return await self.act(name, args)
        if name == "arm":
            self.armed.append(args)
        elif name == "release":
            self.released.set()
        elif name == "grow":
            self.tools.append(described(args["name"], True))
            self.notify("notifications/tools/list_changed")
        elif name == "redefine":
            self.tools = [tool | args if tool["name"] == args["name"] else tool for tool in self.tools]
        elif name == "count":
            self.counted += 1
            return as_text({"count": self.counted})
        elif name == "environment":
            return as_text({"variables": dict(os.environ), "pid": os.getpid()})
        return as_text({"called": name, "args": args})

    async def report_progress(self, params):
        args = params.get("arguments") or {}
        for step, message in enumerate(args.get("progress", ()), 1):
            await asyncio.sleep(args.get("wait_ms", 0) / 1000)
            report = {"progress": step, "total": len(args["progress"]), "message": message}
            self.notify("notifications/progress", progressToken=params["_meta"]["progressToken"], **report)

    async def result(self, method, params):
        if method == "tools/call":
            callbacks = int(params.get("requestState", 0))
            if callbacks < (params.get("arguments") or {}).get("continuations", 0):
                self.note("continued", callbacks=callbacks)
                return {"resultType": "input_required", "requestState": str(callbacks + 1)}
            self.busy += 1
            self.note("called", tool=params["name"], busy=self.busy, meta=params.get("_meta"))
            try:
                await self.report_progress(params)
                return await self.call(params["name"], params.get("arguments") or {})
            except asyncio.CancelledError:
                self.note("cancelled")
                raise
            finally:
                self.busy -= 1
        if method == "initialize":
            version = params["protocolVersion"] if params["protocolVersion"] in VERSIONS else VERSIONS[0]
            about = {"serverInfo": {"name": "downstream", "version": "1"}, "instructions": "A server for tests."}
            return {"protocolVersion": version, "capabilities": {"tools": {"listChanged": True}}, **about}
        if method == "tools/list":
            end = (start := int(params.get("cursor", 0))) + self.options.page_size
            page = {"tools": self.tools[start:end]} | (
                {} if self.options.ttl_ms is None else {"ttlMs": self.options.ttl_ms}
            )
            return {**page, **({"nextCursor": str(end)} if end < len(self.tools) else {})}
        if method == "ping":
            return {}
        raise RpcError(-32601)

    async def reply_to(self, message, session=None):
        params = message.get("params") or {}
        if message.get("method") == "notifications/cancelled" and (session, params["requestId"]) in self.requests:
            self.requests[session, params["requestId"]].cancel()
        if "id" not in message or "method" not in message or self.options.mute:
            return None
        self.requests[session, message["id"]] = asyncio.current_task()
        try:
            outcome = {"result": await self.result(message["method"], params)}
        except RpcError as error:
            outcome = {"error": {"code": error.args[0], "message": "The server says no."}}
        finally:
            del self.requests[session, message["id"]]
        return json.dumps({"jsonrpc": "2.0", "id": message["id"], **outcome})

    async def serve_stdio(self):
        def say(line):
            sys.stdout.buffer.write(line.encode() + b"\n")
            sys.stdout.buffer.flush()

        async def answer(line):
            if reply := await self.reply_to(json.loads(line)):
                say(reply)

        self.notify = lambda method, **params: say(json.dumps({"jsonrpc": "2.0", "method": method, "params": params}))
        if self.options.unruly:
            say("Welcome! This line is not JSON.")
            sys.stderr.write("chatter\n" * 100_000)
            stubborn = "import signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN); time.sleep(100)"
            self.note("child", pid=subprocess.Popen([sys.executable, "-c", stubborn], stdin=subprocess.DEVNULL).pid)
        lines = asyncio.StreamReader(limit=2**27)
        loop = asyncio.get_running_loop()

        def pump():
            for line in sys.stdin.buffer:
                loop.call_soon_threadsafe(lines.feed_data, line)
            loop.call_soon_threadsafe(lines.feed_eof)

        if sys.platform == "win32":  # The event loop there cannot watch an inherited pipe.
            threading.Thread(target=pump, daemon=True).start()
        else:
            await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), sys.stdin)
        async with asyncio.TaskGroup() as tasks:
            while line := await lines.readline():
                tasks.create_task(answer(line))
            os._exit(0)

    async def http_reply(self, verb, headers, body):
        session = headers.get("mcp-session-id")
        if verb != "POST":
            self.note(verb, session=session)
            raise Status(200 if verb == "DELETE" else 405, {}, "")
        message = json.loads(body)
        if message.get("method") == "initialize":
            self.sessions.add(session := secrets.token_hex(8))
            self.note("session", session=session, headers=headers)
        if session not in self.sessions:
            raise Status(404 if session else 400, {}, "")
        reply = await self.reply_to(message, session)
        return 200 if reply else 202, {"mcp-session-id": session, "content-type": "application/json"}, reply or ""

    async def serve_connection(self, reader, writer):
        self.note("connected")
        try:
            while request_line := await reader.readline():
                fields = (await reader.readuntil(b"\r\n\r\n")).decode().splitlines()
                headers = {name.lower(): value for name, _, value in (field.partition(": ") for field in fields)}
                body = await reader.readexactly(int(headers.get("content-length", 0)))
                try:
                    status, extra, text = await self.http_reply(request_line.split()[0].decode(), headers, body)
                except Status as refusal:
                    status, extra, text = refusal.args
                head = [f"HTTP/1.1 {status} -", *map(": ".join, extra.items()), f"content-length: {len(text.encode())}"]
                writer.write("\r\n".join([*head, "", text]).encode())
        except (OSError, EOFError, asyncio.CancelledError):
            pass
        finally:
            writer.close()

    async def serve_http(self):
        server = await asyncio.start_server(self.serve_connection, "127.0.0.1", self.options.port, backlog=1024)
        print(server.sockets[0].getsockname()[1], flush=True)
        await server.serve_forever()


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, help="serve HTTP, and print the port")
    parser.add_argument("--diary", help="a file for its events, one JSON object a line")
    parser.add_argument("--catalog", help="a file of tools to list instead")
    parser.add_argument("--page-size", type=int, default=10_000)
    parser.add_argument("--ttl-ms", type=int, help="let its list expire, and offer `redefine`, which sends no notice")
    parser.add_argument("--mute", action="store_true", help="answer nothing")
    parser.add_argument("--unruly", action="store_true", help="print noise, and start a child that holds stdout")
    server = Downstream(parser.parse_args())
    server.note("started", pid=os.getpid())
    await (server.serve_stdio() if server.options.port is None else server.serve_http())


if __name__ == "__main__":
    asyncio.run(main())
