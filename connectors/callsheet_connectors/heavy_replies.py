"""Works out the value of a very large reply in steps, so that other runs go on in between."""

from collections.abc import Callable

from msgspec.structs import replace

from callsheet_connectors.error_data import redacted_json
from callsheet_connectors.jsontext import TooDeepError
from callsheet_connectors.large_json import LARGE_BYTES
from callsheet_connectors.mcp import values
from callsheet_connectors.outcomes import Failure, HttpReply, Reply
from callsheet_connectors.turns import HEAVY_BYTES, ITEMS_PER_STEP, let_others_go, take_in_steps


def is_heavy(reply: Reply) -> bool:
    """An error is redacted string by string, and blocks are checked one by one, so these are heavy at a lesser size."""
    blocks = reply.result.get("content")
    is_slow = reply.result.get("isError") or (isinstance(blocks, list) and len(blocks) > ITEMS_PER_STEP)
    return reply.size_bytes >= (LARGE_BYTES if is_slow else HEAVY_BYTES)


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
    texts = values.texts_to_join(reply)
    if not texts:
        return values.value_json(reply)
    await let_others_go()
    try:
        return values.joined_json(texts, await take_in_steps(map(values.as_item, texts)))
    except TooDeepError:
        return values.TOO_DEEP


async def _raw_error_of(reply: Reply, redact: Callable[[str], str]) -> str | Failure:
    text = values.unredacted_raw_json(reply)
    await let_others_go()
    return "".join(await take_in_steps(redacted_json(text, redact))) if isinstance(text, str) else text
