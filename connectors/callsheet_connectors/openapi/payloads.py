"""Turns the `body` argument into bytes: JSON, JSON lines, a form, multipart, text or a file."""

import base64
import hashlib
import io
import re
import secrets
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import aiohttp
from msgspec import Struct
from msgspec.structs import replace

from callsheet_connectors.files import ANY_BYTES, StoredFile
from callsheet_connectors.http.file_payload import FilePayload
from callsheet_connectors.http.request import Body
from callsheet_connectors.jsontext import encode
from callsheet_connectors.openapi.route import Payload, Route, Style, essence_of, is_json_patch, media_kind
from callsheet_connectors.openapi.styles import BadArgument, Pair, as_text, escaped, pairs

_JSON = Payload("application/json", "json")
_FILE_FIELDS = frozenset({"base64", "filename", "mimeType"})
_MEDIA_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+(?:;[ -~]*)?", re.ASCII)
_FROM_URL_SAFE = str.maketrans("-_", "+/", " \r\n")


class BodyEncoder(Struct, frozen=True):
    has_bracketed_forms: bool = False
    idempotency_key: str | None = None

    def encode(self, route: Route, body: Any, wanted_type: str | None) -> tuple[Body, str]:
        """The body and its media type. Raises BadArgument."""
        payload = _as_wanted(route, wanted_type) if wanted_type else _that_fits(route, body)
        if isinstance(body, StoredFile) and payload.kind not in ("multipart", "bytes"):
            return partial(FilePayload, body), payload.media_type if "*" not in payload.media_type else body.mime_type
        if payload.kind == "json":
            return encode(body), payload.media_type
        if payload.kind == "multipart":
            is_bare = _is_file(body) or (isinstance(body, list) and body and all(map(_is_file, body)))
            return self._multipart(payload, {payload.file_part: body} if is_bare else _fields_of(body))
        if payload.kind == "form":
            return self.form_text(_fields_of(body), payload).encode(), payload.media_type
        is_exact = "*" not in payload.media_type
        if _is_file(body):
            is_declared = is_exact and payload.media_type != ANY_BYTES
            own_type = _media_type_of(body, payload.media_type if is_declared else ANY_BYTES)
            if isinstance(body, StoredFile):  # Its type is only where it came from, so the one that is listed wins.
                fits = not is_declared or essence_of(own_type) in (essence_of(p.media_type) for p in route.payloads)
                return partial(FilePayload, body), wanted_type or (own_type if fits else payload.media_type)
            return _bytes_of(body, "body"), wanted_type or own_type
        if payload.kind == "lines" and isinstance(body, list):
            opening = b"\x1e" if "seq" in payload.media_type else b""
            return b"".join(opening + encode(line) + b"\n" for line in body), payload.media_type
        if "yaml" in payload.media_type and not isinstance(body, str):  # JSON is YAML too.
            return encode(body), payload.media_type
        if not isinstance(body, str):
            raise BadArgument(f"`body` is sent as {payload.media_type}, so give a string or a file.")
        media_type = payload.media_type if is_exact else "text/plain"
        needs_charset = not body.isascii() and media_type.startswith("text/") and "charset" not in media_type
        return body.encode(), media_type + "; charset=utf-8" * needs_charset

    def form_text(self, fields: dict[str, Any], payload: Payload | None = None) -> str:
        found = (self._pairs(name, value, payload) for name, value in fields.items() if value is not None)
        return "&".join(f"{name}={text}" for each in found for name, text in each)

    def _pairs(self, name: str, value: Any, payload: Payload | None) -> list[Pair]:
        style = payload.styles.get(name, Style()) if payload else Style()
        if style.name == "deepObject":
            return pairs(name, value, style, escaped)
        if payload and media_kind(payload.part_types.get(name, "")) == "json" and not isinstance(value, str):
            return pairs(name, value, Style("json"), escaped)
        if self.has_bracketed_forms:
            return pairs(name, value, Style("deepObject") if isinstance(value, dict) else style, escaped)
        return pairs(name, list(map(as_text, value)) if isinstance(value, list) else as_text(value), style, escaped)

    def _multipart(self, payload: Payload, fields: dict[str, Any]) -> tuple[Body, str]:
        """A write that goes again under its key must have the same bytes, so the boundary comes from the key."""
        boundary = hashlib.sha256((self.idempotency_key or secrets.token_hex()).encode()).hexdigest()[:32]
        parts = [part for name, value in fields.items() for part in _parts(name, value, payload)]
        dispositions = [_disposition(name, filename) for name, filename, _, _ in parts]

        def written(on_piece: Callable[[bytes], None]) -> aiohttp.MultipartWriter:
            writer = aiohttp.MultipartWriter("form-data", boundary)
            for (_, _, media_type, data), disposition in zip(parts, dispositions, strict=True):
                content = FilePayload(data, on_piece) if isinstance(data, StoredFile) else io.BytesIO(data)
                part = writer.append(content, {"Content-Disposition": disposition})
                del part.headers["Content-Type"]  # A browser gives a plain field none.
                part.headers.update({"Content-Type": media_type} if media_type else {})
            return writer

        essence = "multipart/form-data" if "*" in payload.media_type else payload.media_type.partition(";")[0]
        return written, f"{essence}; boundary={boundary}"


def _as_wanted(route: Route, media_type: str) -> Payload:
    listed = (each for each in route.payloads if essence_of(each.media_type) == essence_of(media_type))
    return replace(next(listed, Payload(media_type, media_kind(media_type))), media_type=media_type)


def _that_fits(route: Route, body: Any) -> Payload:
    """The first listed type that can carry the value. An object is never a JSON Patch."""
    listed = route.payloads or (_JSON,)
    fitting: Iterable[Payload] = (each for each in listed if not is_json_patch(each.media_type))
    if _holds_a_file(body) and any(each.takes_files for each in listed):
        is_whole = _is_file(body)
        fitting = sorted(
            (each for each in listed if each.takes_files), key=lambda p: (p.kind == "multipart") == is_whole
        )
    elif isinstance(body, list):
        is_patch = bool(body) and all(isinstance(each, dict) and "op" in each for each in body)
        patches = [each for each in listed if is_json_patch(each.media_type)] if is_patch else []
        fitting = [*patches, *(each for each in listed if each.takes == "array" or each.kind == "lines"), *fitting]
        fitting = [each for each in fitting if is_patch or not is_json_patch(each.media_type)] or listed
    elif isinstance(body, str):
        fitting = [*(each for each in listed if each.takes == "string"), *fitting]
    return next(iter(fitting), _JSON)


def _disposition(name: str, filename: str | None) -> str:
    text = f'form-data; name="{_quoted(name)}"' + ("" if filename is None else f'; filename="{_quoted(filename)}"')
    return text.encode().decode()  # Half of a character raises now, and not while the body is being sent.


def _parts(name: str, value: Any, payload: Payload) -> Iterator[tuple[str, str | None, str | None, bytes | StoredFile]]:
    """Each part's name, file name, media type and bytes."""
    declared_type = payload.part_types.get(name)
    if name in payload.styles and not _holds_a_file({name: value}):
        yield from ((key, None, None, text.encode()) for key, text in pairs(name, value, payload.styles[name], str))
        return
    is_one_document = media_kind(declared_type or "") == "json" and not _holds_a_file({name: value})
    for item in value if isinstance(value, list) and not is_one_document else [value]:
        if isinstance(item, StoredFile):
            yield name, item.filename or name, _media_type_of(item, declared_type or ANY_BYTES), item
        elif _is_file(item):
            filename = as_text(item.get("filename")) or name
            yield name, filename, _media_type_of(item, declared_type or ANY_BYTES), _bytes_of(item, f"body.{name}")
        elif isinstance(item, dict | list):
            yield name, None, declared_type or "application/json", encode(item)
        elif item is not None:
            yield name, None, declared_type, as_text(item).encode()


def _quoted(name: str) -> str:
    """As browsers write a name. A backslash is escaped too, since some servers take it to escape the next quote."""
    return re.sub(r'["\\\x00-\x1f\x7f]', lambda found: f"%{ord(found[0]):02X}", name)


def _fields_of(body: Any) -> dict[str, Any]:
    if not isinstance(body, dict):
        raise BadArgument("`body` is sent as a form, so give an object of its fields.")
    return body


def _is_file(value: Any) -> bool:
    is_inline = isinstance(value, dict) and isinstance(value.get("base64"), str) and value.keys() <= _FILE_FIELDS
    return is_inline or isinstance(value, StoredFile)


def _holds_a_file(body: Any) -> bool:
    fields = body.values() if isinstance(body, dict) else [body]
    return _is_file(body) or any(
        any(map(_is_file, each)) if isinstance(each, list) else _is_file(each) for each in fields
    )


def _bytes_of(file: dict[str, Any], place: str) -> bytes:
    text = file["base64"].translate(_FROM_URL_SAFE)
    try:
        return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        raise BadArgument(f"`{place}.base64` is not base64. Use new TextEncoder().encode(text).toBase64().") from None


def _media_type_of(file: dict[str, Any] | StoredFile, otherwise: str) -> str:
    if isinstance(file, StoredFile):
        return otherwise if file.mime_type == ANY_BYTES else file.mime_type
    if not (given := file.get("mimeType")):
        return otherwise
    if not isinstance(given, str) or not _MEDIA_TYPE.fullmatch(given):
        raise BadArgument("A file's `mimeType` is not a media type. Write one such as image/png.")
    return given
