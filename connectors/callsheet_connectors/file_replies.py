"""A reply that has been kept as a file, and the bytes that any other reply would give as one."""

import base64
import binascii
from typing import Any, TypeVar
from urllib.parse import unquote

from callsheet_connectors import replies
from callsheet_connectors.files import File, is_file
from callsheet_connectors.jsontext import decode
from callsheet_connectors.outcomes import Failure, HttpReply, Reply

Content = tuple[bytes, str, str | None]  # with its media type and its name

AnyReply = TypeVar("AnyReply", bound=Reply)

_KEY, _IS_ALL = "callsheet/file", "callsheet/isOnlyAFile"  # Records store these.
_BARE_BYTES = 200


def with_file(reply: AnyReply, file: File) -> AnyReply:
    return type(reply)({**reply.result, _KEY: file}, reply.size_bytes)


def only_a_file(file: File, status: int = 200) -> HttpReply:
    """A reply that has no value."""
    return HttpReply({**HttpReply.of(status, {}, "null", 0).result, _KEY: file, _IS_ALL: True}, _BARE_BYTES)


def file_of(reply: Reply) -> File | None:
    return file if is_file(file := reply.result.get(_KEY)) else None


def is_only_a_file(reply: Reply) -> bool:
    return _IS_ALL in reply.result


def content_of(reply: Reply, tool: str) -> Content | Failure:
    """That of a result's one media or resource block, or else of its one text, or else its value as JSON."""
    blocks = [] if isinstance(reply, HttpReply) else reply.result.get("content")
    blocks = [each for each in blocks if isinstance(each, dict)] if isinstance(blocks, list) else []
    media = [each for each in blocks if each.get("type") in ("image", "audio", "resource")]
    if len(chosen := media or blocks) == 1 and (content := _of_block(chosen[0])) is not None:
        return content
    if chosen and (media or reply.result.get("structuredContent") is None):
        kinds = ", ".join(str(each.get("type"))[:20] for each in chosen[:5])
        message = f"The result of {tool} is not one file that can be read. Its blocks: {kinds}."
        return Failure("connector_call_failed", message, "applied", "Its .raw has them all. files.create makes a file.")
    if isinstance(value_json := replies.value_json(reply), Failure):
        return value_json
    match decode(value_json.encode()) if isinstance(reply, HttpReply) else None:
        case str(text):
            return text.encode("utf-8", "replace"), "text/plain", None
        case {"base64": str(data), "mimeType": str(media_type), **others} if not others:
            return _of_block({"type": "image", "data": data, "mimeType": media_type}) or (b"", media_type, None)
    return value_json.encode(), "application/json", None


def _of_block(block: dict[str, Any]) -> Content | None:
    own = resource if isinstance(resource := block.get("resource"), dict) else block
    name = unquote(str(own.get("uri", "")).partition("?")[0]).rpartition("://")[2] or None
    media_type = str(own.get("mimeType") or "")
    if isinstance(data := own.get("blob", own.get("data")), str):
        try:
            return base64.b64decode("".join(data.split()) + "==", altchars=b"-_"), media_type, name
        except (binascii.Error, ValueError):
            return None
    if isinstance(text := own.get("text"), str):
        return text.encode("utf-8", "replace"), media_type.partition(";")[0] or "text/plain", name
    return None
