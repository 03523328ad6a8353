"""Works out the value of a very large reply in steps, so that other runs go on in between."""

from msgspec.structs import replace

from callsheet_connectors import large_json
from callsheet_connectors.jsontext import MAX_DEPTH
from callsheet_connectors.mcp import values
from callsheet_connectors.outcomes import HttpReply, Reply
from callsheet_connectors.turns import let_others_go


async def with_value(reply: Reply) -> Reply:
    """The same reply, which now carries what `replies.value_json` gives for it."""
    await let_others_go()
    if isinstance(reply, HttpReply) or reply.result.get("isError"):
        return reply
    text = values.text_to_pass_on(reply)
    is_passed_on = text is not None and await _is_shallow_json(text)
    await let_others_go()
    if is_passed_on:
        return replace(reply, known_value=text)
    value = values.value_json(reply)
    await let_others_go()
    return replace(reply, known_value=value)


async def _is_shallow_json(text: str) -> bool:
    """If not, the ordinary path decides what the text becomes."""
    try:
        data = text.encode()
        await let_others_go()
        large_json.check(data)
    except ValueError:
        return False
    await let_others_go()
    return not large_json.is_deeper_than(data, MAX_DEPTH)
