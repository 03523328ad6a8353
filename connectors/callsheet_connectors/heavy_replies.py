"""Works out the value of a very large reply in steps, so that other runs go on in between."""

from collections.abc import Callable

from msgspec.structs import replace

from callsheet_connectors import large_json
from callsheet_connectors.error_data import redacted_json
from callsheet_connectors.jsontext import MAX_DEPTH, TooDeepError
from callsheet_connectors.mcp import values
from callsheet_connectors.outcomes import Failure, HttpReply, Reply
from callsheet_connectors.turns import let_others_go, take_in_steps


async def with_value(reply: Reply, redact: Callable[[str], str] | None = None) -> Reply:
    """The same reply, which now carries what `replies.value_json` gives for it.

    An error has no value. Given its connector's `redact`, it carries what `replies.raw_json` gives.
    """
    await let_others_go()
    if isinstance(reply, HttpReply):
        return reply
    if reply.result.get("isError"):
        return reply if redact is None else replace(reply, known_raw=await _raw_error_of(reply, redact))
    value = await _value_of(reply)
    await let_others_go()
    return replace(reply, known_value=value)


async def _value_of(reply: Reply) -> str | Failure:
    if (text := values.text_to_pass_on(reply)) is not None and await _is_shallow_json(text):
        return text
    texts = values.texts_to_join(reply)
    await let_others_go()
    if not texts:
        return values.value_json(reply)
    try:
        return values.joined_json(texts, await take_in_steps(map(values.as_item, texts)))
    except TooDeepError:
        return values.TOO_DEEP


async def _raw_error_of(reply: Reply, redact: Callable[[str], str]) -> str | Failure:
    text = values.unredacted_raw_json(reply)
    await let_others_go()
    return "".join(await take_in_steps(redacted_json(text, redact))) if isinstance(text, str) else text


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
