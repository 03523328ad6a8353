"""Decodes the JSON of a very large result in steps, so that other runs go on in between.

Nearly all the work is in taking the escapes out of a long text, or else in the number of blocks. Either is done a
piece at a time.
"""

import re
from typing import Any

from callsheet_connectors import large_json
from callsheet_connectors.jsontext import decode, decode_result
from callsheet_connectors.turns import let_others_go, take_in_steps

_PIECE_BYTES = 2**21
_MAX_BLOCKS = 100  # With more than this, a result's bulk is in their number, and each is parsed whole.
# No escape, pair of surrogates or character of several bytes goes on past such a byte.
_SAFE_END = re.compile(rb"[^\\u0-9a-fA-F\x80-\xff]")


class UnreadResult(dict[str, Any]):
    """A very large result as a transport finds it. Each member is still a view of its JSON text."""


async def decode_in_steps(text: str) -> dict[str, Any]:
    """Gives what `decode_result` gives."""
    try:
        members = large_json.members_of(text)
    except ValueError:
        await let_others_go()
        return decode_result(text)
    return await read_in_steps(UnreadResult(members))


async def read_in_steps(members: UnreadResult) -> dict[str, Any]:
    """Raises TooDeepError."""
    result = {}
    for name, data in members.items():
        if len(data) >= large_json.LARGE_BYTES:
            await let_others_go()
        try:
            result[name] = await _content_from(data) if name == "content" else large_json.result_member(name, data)
        except ValueError:  # It holds half a character, say, or its blocks are not objects.
            result[name] = decode(bytes(data))
    return result


async def _content_from(data: Any) -> Any:
    """A list of blocks, or a REST API's body. Raises ValueError."""
    if _is_string(data):
        return await _parsed(data)
    if len(blocks := large_json.items_in(data)) > _MAX_BLOCKS:
        return await take_in_steps(map(large_json.parsed, blocks))
    await let_others_go()
    members = await take_in_steps(map(large_json.members_of, blocks))
    return [{name: await _parsed(part) for name, part in block.items()} for block in members]


async def _parsed(data: Any) -> Any:
    view = memoryview(data)
    if len(view) <= _PIECE_BYTES or not _is_string(data):
        return large_json.parsed(data)
    pieces, start, last = [], 1, len(view) - 1
    while start < last:
        await let_others_go()
        safe_end = _SAFE_END.search(view, start + _PIECE_BYTES, last)
        end = safe_end.end() if safe_end else last
        pieces.append(large_json.parsed(b'"%b"' % bytes(view[start:end])))
        start = end
    await let_others_go()
    return "".join(pieces)


def _is_string(data: Any) -> bool:
    return bytes(memoryview(data)[:1]) == b'"'
