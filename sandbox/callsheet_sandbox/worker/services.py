"""Pure answers to the guest's questions: what JavaScript lacks and a library does well."""

import base64
import codecs
from typing import Any

import ada_url

_URL_PARTS = ("href", "protocol", "username", "password", "host", "hostname", "port", "pathname", "search", "hash")
# A codec is imported on first use, and a confined worker can import nothing.
_DECODERS = {name: codecs.getincrementaldecoder(name) for name in ("utf-8", "utf-16le", "utf-16be")}
_WINDOWS_1252 = "".join(bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(256))


def url_parts(address: str, base: str | None, part: str | None, value: str | None) -> dict[str, str] | None:
    try:
        url = ada_url.URL(address, base)
        if part in _URL_PARTS:
            setattr(url, part, value)
    except ValueError:
        return None
    return {name: getattr(url, name) for name in (*_URL_PARTS, "origin")}


def decode(encoding: str, fatal: bool, is_last: bool, unfinished: str, piece: str) -> tuple[str, str] | None:
    """The text, and the bytes of a character that is not yet complete. Bytes are in base64."""
    data = base64.b64decode(unfinished) + base64.b64decode(piece)
    if encoding not in _DECODERS:
        return data.decode("latin-1").translate(_WINDOWS_1252), ""
    decoder = _DECODERS[encoding]("strict" if fatal else "replace")
    try:
        return decoder.decode(data, is_last), base64.b64encode(decoder.getstate()[0]).decode()
    except UnicodeError:
        return None


def names(catalog: dict[str, Any], connector: str | None, name: str | None) -> list[str] | bool:
    """The connectors or one's tools; with a name, whether it is among them."""
    tools = catalog["tools"]
    known = tools if connector is None else tools.get(catalog["aliases"].get(connector, connector), [])
    return list(known) if name is None else name in known
