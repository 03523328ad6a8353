"""Turns a response's body into the value that a program sees, as JSON text. No schema is consulted."""

import base64
import re
from contextlib import suppress

from callsheet_connectors.jsontext import MAX_DEPTH, encode, is_json
from callsheet_connectors.openapi.route import media_kind

_MAX_BODY_DEPTH = MAX_DEPTH - 2  # `.raw` and `.pages` put it inside an object.
_CHARSET = re.compile(r";\s*charset\s*=\s*\"?([\w-]+)", re.IGNORECASE)
# A type that is not known counts as text if it names UTF-8. Some servers add that to every type, so not all of them do.
_OTHER_TEXT = re.compile(r"application/(?!octet-stream|pdf|g?zip).*;\s*charset\s*=\s*\"?utf-8", re.IGNORECASE)
_LINE_END = re.compile(r"[\n\x1e]")


def value_json(body: bytes | bytearray, content_type: str) -> str:
    """Raises TooDeepError. JSON is passed on as it was written, so that long integers stay exact."""
    if not body:
        return "null"
    kind = media_kind(content_type) if content_type else "json"
    text = (
        None if kind in ("bytes", "multipart") and not _OTHER_TEXT.match(content_type) else _text_of(body, content_type)
    )
    if text is None:
        mime_type = content_type.partition(";")[0].strip() or "application/octet-stream"
        return f'{{"base64":"{base64.b64encode(body).decode()}","mimeType":{encode(mime_type).decode()}}}'
    if kind == "json" and not text.strip():
        return "null"
    if kind == "json" and is_json(text.encode(), max_depth=_MAX_BODY_DEPTH):
        return text.strip()
    if kind in ("json", "lines"):  # Some servers call a stream of lines JSON.
        lines = [line for line in map(str.strip, _LINE_END.split(text)) if line]
        if all(is_json(line.encode(), max_depth=_MAX_BODY_DEPTH - 1) for line in lines):
            return f"[{','.join(lines)}]"
    return encode(text).decode()


def _text_of(body: bytes | bytearray, content_type: str) -> str | None:
    """None if it is not text after all. The program then gets the bytes, and nothing is lost."""
    charset = found[1].lower() if (found := _CHARSET.search(content_type)) else "utf-8"
    with suppress(ValueError, LookupError):
        text = body.decode(charset)
        text.encode()  # Some encodings can give half of a character.
        is_document = media_kind(content_type or "application/json") != "text"
        return None if "\0" in text else text.removeprefix("\ufeff") if is_document else text
    return None
