"""What a program sees of a reply, whichever kind of connector gave it."""

import re
from collections.abc import Callable, Mapping

from callsheet_connectors.error_data import error_details
from callsheet_connectors.failure_text import has_id, opens_like_an_error, says_it_failed
from callsheet_connectors.jsontext import decode, encode
from callsheet_connectors.mcp import values
from callsheet_connectors.outcomes import Failure, HttpReply, Reply

_REDACTED_CHARACTERS = 8_192
_MAX_PARSED_CHARACTERS = 2**18
_NAMES_A_VERDICT = re.compile(r'"(?:ok|success)"\s*:\s*false|"errors?"\s*:')


KINDS: dict[str, type[Reply]] = {"r": Reply, "h": HttpReply}  # by the letter that stands before one in a record


def kind_of(reply: Reply) -> str:
    return "h" if isinstance(reply, HttpReply) else "r"


def value_json(reply: Reply) -> str | Failure:
    if isinstance(reply, HttpReply):
        return reply.body_json
    return reply.known_value or values.value_json(reply)


def raw_json(reply: Reply, redact: Callable[[str], str] = str) -> str | Failure:
    """An HTTP error was redacted when it was read."""
    if not isinstance(reply, HttpReply):
        return reply.known_raw or values.raw_json(reply, redact)
    return f'{{"status":{reply.status},"headers":{encode(reply.headers).decode()},"body":{reply.body_json}}}'


def headers_of(reply: Reply) -> Mapping[str, str]:
    """With names in lower case. Only an API's reply has any."""
    return reply.headers if isinstance(reply, HttpReply) else {}


def address_of(reply: Reply) -> str | None:
    return reply.address if isinstance(reply, HttpReply) else None


def next_address_of(reply: Reply) -> str | None:
    return reply.next_address if isinstance(reply, HttpReply) else None


def says_it_created(reply: Reply) -> bool:
    return isinstance(reply, HttpReply) and reply.status == 201


def with_other_error(reply: Reply, failure: Failure) -> Reply | Failure:
    if not isinstance(reply, HttpReply):
        return failure
    return HttpReply.of(reply.status, reply.headers, reply.body_json, reply.size_bytes, failure=failure)


def error_of(reply: Reply, redact: Callable[[str], str]) -> Failure | None:
    return reply.failure if isinstance(reply, HttpReply) else values.error_of(reply, redact)


def with_other_value(reply: Reply, new_json: str) -> Reply:
    """The same reply, as if its server had given this value."""
    if isinstance(reply, HttpReply):
        return HttpReply({**reply.result, "content": new_json}, len(new_json))
    structured = {"structuredContent": decode(new_json.encode())} if values.has_structured_value(reply) else {}
    return Reply({**reply.result, "content": [{"type": "text", "text": new_json}], **structured}, len(new_json))


def is_plain_text(reply: Reply) -> bool:
    """Whether its value, even if that is JSON, is a text that the server sent as it stands."""
    return not isinstance(reply, HttpReply) and not values.has_structured_value(reply)


def kinds_left_out(reply: Reply) -> list[str]:
    return [] if isinstance(reply, HttpReply) else values.kinds_left_out(reply)


def text_beside(reply: Reply) -> str:
    return "" if isinstance(reply, HttpReply) else values.text_beside(reply)


def failure_it_looks_like(reply: Reply, redact: Callable[[str], str]) -> Failure | None:
    """For a write's result that is not marked as an error."""
    text = value_json(reply)
    if isinstance(text, Failure):
        return None
    opening = _opening_like_an_error(reply, redact)
    may_say_so = opening is not None or _NAMES_A_VERDICT.search(text, 0, _MAX_PARSED_CHARACTERS)
    value = decode(text.encode()) if may_say_so and len(text) <= _MAX_PARSED_CHARACTERS else None
    if has_id(value) or (opening is None and not says_it_failed(value)):
        return None
    message = opening or redact(text[:_REDACTED_CHARACTERS])[: values.MAX_OPENING_CHARACTERS]
    return Failure("tool_error", message, "unknown", details=error_details(value, redact))


def _opening_like_an_error(reply: Reply, redact: Callable[[str], str]) -> str | None:
    if not isinstance(reply, HttpReply):
        return values.text_that_looks_failed(reply, redact)
    is_short_text = reply.body_json.startswith('"') and len(reply.body_json) <= _REDACTED_CHARACTERS
    text = decode(reply.body_json.encode()) if is_short_text else reply.body_json[:_REDACTED_CHARACTERS]
    if not opens_like_an_error(text[: values.MAX_OPENING_CHARACTERS]):
        return None
    return redact(text).strip()[: values.MAX_OPENING_CHARACTERS]
