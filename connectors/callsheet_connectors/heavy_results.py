"""Decodes the JSON of a very large result, with pauses for other runs.

A long text is one step, since even the longest takes only a fifth of a second. A million blocks would take far longer.
"""

from typing import Any

from callsheet_connectors import large_json
from callsheet_connectors.jsontext import decode, decode_result
from callsheet_connectors.turns import let_others_go, take_in_steps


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
            result[name] = await _member_from(name, data)
        except ValueError:  # It holds half a character, say.
            result[name] = decode(bytes(data))
    return result


async def _member_from(name: str, data: Any) -> Any:
    """Raises ValueError."""
    if name == "content" and bytes(memoryview(data)[:1]) == b"[":  # A REST API's content is a string.
        return await take_in_steps(map(large_json.parsed, large_json.items_in(data)))
    return large_json.result_member(name, data)
