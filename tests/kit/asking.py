"""A handshake-era server on stdio, where a question names no call.

`ask` asks, and `remove` is the same as a write. `hold` waits for `release`, or for a question with `then_release`.
`crash` says its `words` backwards on stderr, and exits.
"""

import json
import sys

TOOLS = [
    {"name": name, "inputSchema": {}, "annotations": {"readOnlyHint": name != "remove"}}
    for name in ("ask", "remove", "hold", "release", "crash")
]
QUESTION = {"message": "Your secret?", "requestedSchema": {"type": "object", "properties": {}}}


def say(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def give(request_id, value):
    say(id=request_id, result={"content": [{"type": "text", "text": json.dumps(value)}]})


held = []
for message in map(json.loads, sys.stdin):
    match message:
        case {"method": "initialize"}:
            say(id=message["id"], result={"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}})
        case {"method": "tools/list"}:
            say(id=message["id"], result={"tools": TOOLS})
        case {"method": "tools/call", "params": {"name": "ask" | "remove", "arguments": arguments}}:
            say(id=f"for {message['id']}", method="elicitation/create", params=QUESTION | arguments.get("with", {}))
            while held and arguments.get("then_release"):
                give(held.pop(), None)
        case {"method": "tools/call", "params": {"name": "crash", "arguments": arguments}}:
            sys.exit(arguments["words"][::-1])
        case {"method": "tools/call", "params": {"name": "hold"}}:
            held.append(message["id"])
        case {"method": "tools/call", "params": {"name": "release", "arguments": arguments}}:
            give(message["id"], len(held))
            while held and not arguments.get("only_count"):
                give(held.pop(), None)
        case {"method": _, "id": request_id}:
            say(id=request_id, error={"code": -32601, "message": "No such method."})
        case {"result": answer, "id": request_id}:
            give(int(request_id.removeprefix("for ")), answer)
