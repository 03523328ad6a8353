"""Turns a tool's result into the value, or the error, that a program sees."""

import re
from collections.abc import Callable
from typing import Any

from callsheet_connectors.error_data import error_details, redacted_json
from callsheet_connectors.failure_text import FailurePattern, opens_like_an_error
from callsheet_connectors.faults import Fault
from callsheet_connectors.jsontext import (
    MAX_DEPTH,
    TooDeepError,
    could_be_deeper_than,
    encode,
    encode_result,
    is_json,
)
from callsheet_connectors.large_json import LARGE_BYTES
from callsheet_connectors.outcomes import Failure, Reply
from callsheet_connectors.redact import clip

MAX_ERROR_TEXT_BYTES = 2_000
MAX_OPENING_CHARACTERS = 200

_REDACTED_CHARACTERS = 8_192  # A secret that begins in the opening has ended by here.
_MEDIA_KINDS = ("image", "audio", "resource", "resource_link")
_OPENS_CONTAINER = re.compile(r"[ \t\r\n]*[\[{]")
TOO_DEEP = Failure(
    "result_too_large",
    f"The result is nested deeper than {MAX_DEPTH} levels, the most that limits.maxResultBytes admits at any size.",
    "applied",
)


def value_json(reply: Reply) -> str | Failure:
    """The tool's value as JSON text: its structured content, else its text (as is, if JSON), else its blocks."""
    try:
        if has_structured_value(reply):
            return _dump(reply.result["structuredContent"])
        texts = _texts(blocks := _blocks(reply))
        if not texts or len(texts) < len(blocks):
            return _dump(blocks)
        return _json_of_text(texts[0]) if len(texts) == 1 else joined_json(texts, [as_item(text) for text in texts])
    except TooDeepError:
        return TOO_DEEP


def texts_to_join(reply: Reply) -> list[str]:
    """The texts of a result that consists of several and nothing else, which `joined_json` makes its value."""
    blocks = [] if has_structured_value(reply) else _blocks(reply)
    return texts if len(texts := _texts(blocks)) == len(blocks) > 1 else []


def kinds_left_out(reply: Reply) -> list[str]:
    """The types of the blocks other than text that the tool's value does not have."""
    if not has_structured_value(reply):
        return []
    media = [block for block in _blocks(reply) if isinstance(block, dict) and block.get("type") in _MEDIA_KINDS]
    structured_json = _structured_text(reply) if media else ""
    return sorted({block["type"] for block in media if not _holds(structured_json, block)})


def text_beside(reply: Reply) -> str:
    """The opening of the text that the tool's value leaves out, since it has structured content."""
    first = next(filter(_is_text, _blocks(reply)), None) if has_structured_value(reply) else None
    return str(first["text"][:_REDACTED_CHARACTERS]) if first else ""


def _holds(structured_json: str, block: dict[str, Any]) -> bool:
    """Some servers repeat their blocks in the structured content, so that nothing is lost."""
    resource = block.get("resource")
    payload = resource.get("blob") if isinstance(resource, dict) else block.get("data")
    return isinstance(payload, str) and bool(payload) and f'"{payload}"' in structured_json


def raw_json(reply: Reply, redact: Callable[[str], str] = str) -> str | Failure:
    """The whole result as JSON text. An error is redacted, since that is where servers echo their keys."""
    text = unredacted_raw_json(reply)
    return "".join(redacted_json(text, redact)) if isinstance(text, str) and reply.result.get("isError") else text


def unredacted_raw_json(reply: Reply) -> str | Failure:
    try:
        data = encode_result(reply.result, reply.size_bytes)
        _check_depth(data if len(data) < LARGE_BYTES else encode_result(_without_texts(reply), reply.size_bytes))
    except TooDeepError:
        return TOO_DEEP
    return data.decode()


def _without_texts(reply: Reply) -> dict[str, Any]:
    """It is too deep just if the whole result is, and is usually far smaller."""
    blocks = [
        {**block, "text": ""} if isinstance(block, dict) and isinstance(block.get("text"), str) else block
        for block in _blocks(reply)
        if not (_is_text(block) and len(block) == 2)
    ]
    return {**reply.result, "content": blocks}


def error_of(reply: Reply, redact: Callable[[str], str]) -> Failure | None:
    """The tool's own error, if it answered with one."""
    if not reply.result.get("isError"):
        return None
    text = clip(redact("\n".join(_texts(_blocks(reply)))[:LARGE_BYTES]), MAX_ERROR_TEXT_BYTES)
    data = reply.result.get("structuredContent")
    details = error_details(data, redact)
    return Failure(
        "tool_error", text if text.strip() else "The tool failed and gave no reason.", "failed", details=details
    )


def challenge_in(reply: Reply) -> Fault | None:
    """Some servers answer a call that lacks a sign-in with a tool's error, which carries the challenge of a 401."""
    meta = reply.result.get("_meta") if reply.result.get("isError") else None
    if not (isinstance(meta, dict) and (challenge := meta.get("mcp/www_authenticate"))):
        return None
    need = "more permissions" if "insufficient_scope" in str(challenge) else "a sign-in"
    return Fault("needs_login", f"needs {need}", "\n".join(_texts(_blocks(reply)))[:_REDACTED_CHARACTERS])


def marked_if_failed(reply: Reply, fails_when: FailurePattern) -> Reply:
    """The reply, with `isError` set if the pattern is found in its text or in the JSON of its structured content."""
    texts = ("\n".join(_texts(_blocks(reply))), _structured_text(reply))
    if any(text and fails_when.is_found_in(text) for text in texts):
        return Reply({**reply.result, "isError": True}, reply.size_bytes)
    return reply


def text_that_looks_failed(reply: Reply, redact: Callable[[str], str] = str) -> str | None:
    """The opening of a result's text, if it opens like an error. `redact` is applied before the text is cut."""
    structured = reply.result.get("structuredContent")
    if (first := next(filter(_is_text, _blocks(reply)), None)) is not None:
        text = first["text"]
    elif isinstance(structured, dict) and structured.get("error"):
        text = _structured_text(reply)
    else:
        return None
    if not opens_like_an_error(text[:MAX_OPENING_CHARACTERS]):
        return None
    return redact(text[:_REDACTED_CHARACTERS]).strip()[:MAX_OPENING_CHARACTERS]


def has_structured_value(reply: Reply) -> bool:
    """Some servers send an empty object beside every text."""
    structured = reply.result.get("structuredContent")
    return structured is not None and not (structured == {} and _blocks(reply))


def _structured_text(reply: Reply) -> str:
    structured = reply.result.get("structuredContent")
    try:
        return "" if structured is None else encode(structured).decode()
    except TooDeepError:
        return ""


def _blocks(reply: Reply) -> list[Any]:
    content = reply.result.get("content")
    return content if isinstance(content, list) else []


def _texts(blocks: list[Any]) -> list[str]:
    return [block["text"] for block in blocks if _is_text(block)]


def _is_text(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") == "text" and isinstance(block.get("text"), str)


def _json_of_text(text: str) -> str:
    return _as_container(text, MAX_DEPTH) or encode(text).decode()


def as_item(text: str) -> str | None:
    """The text itself, if it is a JSON object or array. Raises TooDeepError if it is too deep to be in a list."""
    return _as_container(text, MAX_DEPTH - 1)


def joined_json(texts: list[str], items: list[str | None]) -> str:
    """The value of several texts, given what `as_item` makes of each. Raises TooDeepError."""
    if all(items):
        return f"[{','.join(filter(None, items))}]"
    return _json_of_text("\n".join(texts))  # Some servers split one document over several blocks.


def _as_container(text: str, max_depth: int) -> str | None:
    """The text itself, if it is a JSON object or array."""
    if not _OPENS_CONTAINER.match(text):
        return None
    data = text.encode("utf-8", "backslashreplace")  # which spells a lone surrogate just as JSON does
    if not is_json(data, max_depth=max_depth):
        return None
    return text if text.isascii() else data.decode()


def _dump(value: Any) -> str:
    _check_depth(data := encode(value))
    return data.decode()


def _check_depth(data: bytes) -> None:
    """Raises TooDeepError."""
    if could_be_deeper_than(data, MAX_DEPTH):
        is_json(data)
