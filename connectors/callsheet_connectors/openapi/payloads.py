"""Turns the `body` argument into bytes: JSON, JSON lines, a form, multipart, text or a file."""

import base64
import re
import secrets
from collections.abc import Iterator
from typing import Any

from callsheet_connectors.jsontext import encode
from callsheet_connectors.openapi.route import Payload, Route, Style, media_kind
from callsheet_connectors.openapi.styles import BadArgument, as_text, escaped, pairs

_JSON = Payload("application/json", "json")
_ANY_BYTES = "application/octet-stream"
_FILE_FIELDS = frozenset({"base64", "filename", "mimeType"})
_MEDIA_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+(?:;[ -~]*)?", re.ASCII)
_FROM_URL_SAFE = str.maketrans("-_", "+/", " \r\n")


def encode_body(route: Route, body: Any) -> tuple[bytes, str]:
    """The bytes and their media type. Raises BadArgument."""
    payload = route.file_payload if route.file_payload and _holds_a_file(body) else route.payload or _JSON
    if payload.kind == "json":
        return encode(body), payload.media_type
    if payload.kind == "multipart":
        return _multipart(payload, _fields_of(body))
    if payload.kind == "form":
        return form_text(_fields_of(body), payload).encode(), payload.media_type
    is_exact = "*" not in payload.media_type
    if _is_file(body):
        is_declared = is_exact and payload.media_type != _ANY_BYTES
        return _bytes_of(body, "body"), _media_type_of(body, payload.media_type if is_declared else _ANY_BYTES)
    if payload.kind == "lines" and isinstance(body, list):
        opening = b"\x1e" if "seq" in payload.media_type else b""
        return b"".join(opening + encode(line) + b"\n" for line in body), payload.media_type
    if not isinstance(body, str):
        raise BadArgument(f"`body` is sent as {payload.media_type}, so give a string or a file, {{base64}}.")
    media_type = payload.media_type if is_exact else "text/plain"
    needs_charset = not body.isascii() and media_type.startswith("text/") and "charset" not in media_type
    return body.encode(), media_type + "; charset=utf-8" * needs_charset


def form_text(fields: dict[str, Any], payload: Payload | None = None) -> str:
    found = (pairs(name, value, _style_of(name, value, payload), escaped) for name, value in fields.items())
    return "&".join(f"{name}={text}" for each in found for name, text in each)


def _style_of(name: str, value: Any, payload: Payload | None) -> Style:
    if payload is not None and name in payload.styles:
        return payload.styles[name]
    if payload is not None and media_kind(payload.part_types.get(name, "")) == "json" and not isinstance(value, str):
        return Style("json")
    return Style("deepObject") if isinstance(value, dict) else Style()


def _multipart(payload: Payload, fields: dict[str, Any]) -> tuple[bytes, str]:
    boundary = secrets.token_hex(16)
    pieces = []
    for name, value in fields.items():
        for part_name, filename, media_type, data in _parts(name, value, payload):
            head = f'--{boundary}\r\nContent-Disposition: form-data; name="{_quoted(part_name)}"'
            head += "" if filename is None else f'; filename="{_quoted(filename)}"'
            head += f"\r\nContent-Type: {media_type}" if media_type else ""
            pieces += [f"{head}\r\n\r\n".encode(), data, b"\r\n"]
    essence = "multipart/form-data" if "*" in payload.media_type else payload.media_type.partition(";")[0]
    return b"".join([*pieces, f"--{boundary}--\r\n".encode()]), f"{essence}; boundary={boundary}"


def _parts(name: str, value: Any, payload: Payload) -> Iterator[tuple[str, str | None, str | None, bytes]]:
    """Each part's name, file name, media type and bytes."""
    declared_type = payload.part_types.get(name)
    if name in payload.styles and not _holds_a_file({name: value}):
        yield from ((key, None, None, text.encode()) for key, text in pairs(name, value, payload.styles[name], str))
        return
    is_one_document = media_kind(declared_type or "") == "json" and not _holds_a_file({name: value})
    for item in value if isinstance(value, list) and not is_one_document else [value]:
        if _is_file(item):
            filename = as_text(item.get("filename")) or name
            yield name, filename, _media_type_of(item, declared_type or _ANY_BYTES), _bytes_of(item, f"body.{name}")
        elif isinstance(item, dict | list):
            yield name, None, declared_type or "application/json", encode(item)
        elif item is not None:
            yield name, None, declared_type, as_text(item).encode()


def _quoted(name: str) -> str:
    """As browsers write a name. A backslash is escaped too, since some servers take it to escape the next quote."""
    return re.sub(r'["\\\x00-\x1f]', lambda found: f"%{ord(found[0]):02X}", name)


def _fields_of(body: Any) -> dict[str, Any]:
    if not isinstance(body, dict):
        raise BadArgument("`body` is sent as a form, so give an object of its fields.")
    return body


def _is_file(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("base64"), str) and value.keys() <= _FILE_FIELDS


def _holds_a_file(body: Any) -> bool:
    fields = body.values() if isinstance(body, dict) else ()
    return _is_file(body) or any(
        any(map(_is_file, each)) if isinstance(each, list) else _is_file(each) for each in fields
    )


def _bytes_of(file: dict[str, Any], place: str) -> bytes:
    text = file["base64"].translate(_FROM_URL_SAFE)
    try:
        return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        raise BadArgument(f"`{place}.base64` is not base64. Use new TextEncoder().encode(text).toBase64().") from None


def _media_type_of(file: dict[str, Any], otherwise: str) -> str:
    if not (given := file.get("mimeType")):
        return otherwise
    if not isinstance(given, str) or not _MEDIA_TYPE.fullmatch(given):
        raise BadArgument("A file's `mimeType` is not a media type. Write one such as image/png.")
    return given
