"""The process that reads a schema, since a large one takes long and much memory. It talks as OpenAPI's does."""

import gc
import json
import sys
from collections.abc import Iterator
from typing import Any

from callsheet_connectors.graphql.schema.parsing import Unreadable, schema_in
from callsheet_connectors.graphql.schema.tools import messages_of
from callsheet_connectors.openapi.description.options import Options


def main() -> None:
    gc.disable()
    asked, head = (json.loads(sys.stdin.buffer.readline()) for _ in range(2))
    for message in _messages(sys.stdin.buffer.read(head["size"]), Options(**asked["options"])):
        sys.stdout.buffer.write(json.dumps(message).encode() + b"\n")
    sys.stdout.buffer.flush()


def _messages(data: bytes, options: Options) -> Iterator[list[Any]]:
    try:
        yield from messages_of(schema_in(data), options)
    except Unreadable as error:
        yield ["broken", str(error)]
