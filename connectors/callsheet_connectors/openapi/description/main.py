"""The process that reads a description. Parsing a large one takes long and much memory, and a bad one can crash it.

It talks in lines of JSON. It is told the root's address and the options, and is then sent the root. A file is a line
with its `size` and then its bytes, or a line with an `error`. It says any of these:

    ["load", address, likely]     send that file; the likely ones may be fetched meanwhile
    ["tool", tool]                one line for each, so that no line takes long to decode
    ["definition", name, text]
    ["done", facts]
    ["broken", reason]
"""

import gc
import json
import sys
from typing import Any

from callsheet_connectors.openapi.description.documents import Documents, TooLarge, file_name
from callsheet_connectors.openapi.description.operations import api_of
from callsheet_connectors.openapi.description.options import Options
from callsheet_connectors.openapi.description.parsing import TOO_LARGE, Unreadable


def main() -> None:
    gc.disable()
    asked = json.loads(sys.stdin.buffer.readline())
    name = file_name(asked["address"])
    try:
        api = api_of(Documents(asked["address"], _receive_file(), _load), name, Options(**asked["options"]))
    except Unreadable as error:
        _say("broken", str(error))
    except TooLarge:
        _say("broken", f"{name} {TOO_LARGE}")
    else:
        for tool in api.tools:
            _say("tool", tool)
        for definition in api.definitions.items():
            _say("definition", *definition)
        facts = ("instructions", "version", "server", "oauth", "left_out", "idle_filters", "filtered_out")
        _say("done", {name: getattr(api, name) for name in facts})
    sys.stdout.buffer.flush()


def _load(address: str, likely: list[str]) -> bytes:
    _say("load", address, likely)
    sys.stdout.buffer.flush()
    return _receive_file()


def _receive_file() -> bytes:
    head = json.loads(sys.stdin.buffer.readline())
    if "error" in head:
        raise Unreadable(head["error"])
    return sys.stdin.buffer.read(head["size"])


def _say(*message: Any) -> None:
    sys.stdout.buffer.write(json.dumps(message).encode() + b"\n")
