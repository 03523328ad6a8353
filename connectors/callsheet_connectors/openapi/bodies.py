"""Turns a response's body into the value that a program sees, as JSON text. It is never checked against a schema."""

import base64
import re
from contextlib import suppress
from typing import Any

import pydantic_core

from callsheet_connectors.file_replies import file_of
from callsheet_connectors.jsontext import MAX_DEPTH, decode, encode, is_json
from callsheet_connectors.openapi.route import Promise, essence_of, media_kind
from callsheet_connectors.outcomes import HttpReply
from callsheet_connectors.texts import text_of

_MAX_BODY_DEPTH = MAX_DEPTH - 2  # `.raw` and `.pages` put it inside an object.
_OTHER_CHARSET = re.compile(r"charset\s*=\s*+\"?+(?!utf-?8)", re.IGNORECASE)
# A type that is not known counts as text if it names UTF-8. Some servers add that to every type, so not all of them do.
_OTHER_TEXT = re.compile(r"application/(?!octet-stream|pdf|g?zip).*;\s*charset\s*=\s*\"?utf-8", re.IGNORECASE)
_LINE_END = re.compile(r"[\n\x1e]")
_OPENS_CONTAINER = re.compile(rb"\s*[\[{][^\0]")
_OPENS_JSON = re.compile(r"""[\s\x1e]*(?:"|\{\s*(?:"|$)|\[\s*(?:[-\d"\[{]|true|false|null|$))""")
_OPENS_PAGE = re.compile(r"\s*(?:<\?xml[^>]*>\s*)?<(?:!--|!doctype html|(?:html|head|body|meta|script|title)\b)", re.I)


class NotJson(Exception):
    """The body was promised or labelled as JSON, and is a web page or only a part of JSON."""

    def __init__(self, text: str, *, is_page: bool) -> None:
        super().__init__()
        self.text, self.is_page = text, is_page


def value_json(body: bytes, content_type: str, promise: Promise = "other") -> str:
    """JSON is passed on as it was written, so that long integers stay exact. Raises NotJson or TooDeepError."""
    if not body:
        return "null"
    kind = media_kind(content_type) if content_type else "json"
    expects_json = promise == "json" or kind in ("json", "lines")
    is_binary = kind in ("bytes", "multipart") and not _OTHER_TEXT.match(content_type)
    if promise == "bytes" or (is_binary and not expects_json):
        return _as_bytes(body, content_type)
    if expects_json and kind != "lines" and _OPENS_CONTAINER.match(body) and not _OTHER_CHARSET.search(content_type):
        with suppress(UnicodeDecodeError):
            if is_json(body, max_depth=_MAX_BODY_DEPTH):
                return body.decode().strip()

    text, is_whole = text_of(body, content_type)
    parsed = _json_of(text, is_lines=kind == "lines", may_be_lines=kind in ("json", "lines")) if expects_json else None
    if expects_json and parsed is None and "\0" not in text:
        is_page = bool(_OPENS_PAGE.match(text)) or (essence_of(content_type) == "text/html" and "</" in text)
        if is_page or _OPENS_JSON.match(text):
            raise NotJson(text, is_page=is_page)
    if not is_whole or (is_binary and parsed is None):
        return _as_bytes(body, content_type)
    return parsed or encode(text).decode()


def as_resource(uri: str, reply: HttpReply) -> dict[str, Any]:
    """As MCP has a resource's contents, unless it was kept as a file."""
    if (file := file_of(reply)) is not None:
        return file
    text, media_type = reply.body_json, essence_of(reply.headers.get("content-type", ""))
    value = decode(text.encode()) if text.startswith(('"', '{"base64":')) else None
    if isinstance(value, dict) and value.keys() == {"base64", "mimeType"}:
        return {"uri": uri, "mimeType": value["mimeType"], "blob": value["base64"]}
    return {"uri": uri, "mimeType": media_type, "text": value if isinstance(value, str) else text}


def _json_of(text: str, *, is_lines: bool, may_be_lines: bool) -> str | None:
    """Some servers call a stream of lines JSON, and some write NaN, which becomes null as it does from MCP."""
    if not is_lines:
        if not text.strip():
            return "null"
        if is_json(text.encode(), max_depth=_MAX_BODY_DEPTH):
            return text.strip()
    lines = [line for line in map(str.strip, _LINE_END.split(text)) if line] if may_be_lines else None
    if lines is not None and all(is_json(line.encode(), max_depth=_MAX_BODY_DEPTH - 1) for line in lines):
        return f"[{','.join(lines)}]"
    try:
        return encode(pydantic_core.from_json(text)).decode() if _OPENS_JSON.match(text) and not is_lines else None
    except ValueError:
        return None


def _as_bytes(body: bytes, content_type: str) -> str:
    mime_type = content_type.partition(";")[0].strip() or "application/octet-stream"
    return f'{{"base64":"{base64.b64encode(body).decode()}","mimeType":{encode(mime_type).decode()}}}'
