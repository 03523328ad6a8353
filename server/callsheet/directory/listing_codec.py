"""The stored form of a listing. A REST API's can be megabytes, so it is written and read a line at a time.

The text is one JSON object. Its first line holds all but the lists, whose items have a line each.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Iterable
from typing import Any, TypeVar

from callsheet_connectors.outcomes import Listing

T = TypeVar("T")

_ITEMS_PER_TURN = 100
_DEFINITIONS = '],"definitions":['


async def encode_listing(listing: Listing) -> str:
    head = {"instructions": listing.instructions, "remembered": listing.remembered, "left_out": listing.left_out}
    tools = [json.dumps(each) async for each in _in_turns(listing.tools)]
    definitions = [json.dumps(each) async for each in _in_turns(listing.definitions.items())]
    return "\n".join(
        [f'{json.dumps(head)[:-1]},"tools":[', ",\n".join(tools), _DEFINITIONS, ",\n".join(definitions), "]}"]
    )


async def decode_listing(text: str) -> Listing:
    first, *lines = text.split("\n")
    head, between = json.loads(first + "]}"), lines.index(_DEFINITIONS)
    tools, definitions = await _decoded(lines[:between]), await _decoded(lines[between + 1 : -1])
    return Listing(tuple(tools), head["instructions"], head["remembered"], dict(definitions), head["left_out"])


async def _decoded(lines: list[str]) -> list[Any]:
    return [json.loads(line.removesuffix(",")) async for line in _in_turns(lines) if line]


async def _in_turns(items: Iterable[T]) -> AsyncIterator[T]:
    for count, item in enumerate(items, 1):
        yield item
        if count % _ITEMS_PER_TURN == 0:
            await asyncio.sleep(0)
