"""Writes the request line and the headers of an HTTP/1.1 request."""

import re
from collections.abc import Mapping

from callsheet_connectors.faults import Fault

# Only the body itself decides these. A caller's own could make the server read one request as two.
_FRAMING = ("content-length", "transfer-encoding")
# Case should not matter, but some small servers know these only with their capitals.
_SPELLINGS = {name.lower(): name for name in ("Host", "Accept", "Accept-Encoding", "Cookie", "Proxy-Authorization")}
_USUALLY_WITHOUT_BODY = ("GET", "HEAD", "OPTIONS", "TRACE", "CONNECT")
_NOT_IN_A_TARGET = re.compile(r"[\x00-\x20\x7f]")
_CONTROLS = bytes([*range(9), *range(10, 32), 127])


def request_head(method: str, target: str, headers: Mapping[str, str], body: bytes | None) -> bytes:
    """The names of the headers are in lower case. Raises a Fault if any text could end its line early."""
    lines = [f"{method} {target} HTTP/1.1"]
    lines += [f"{_SPELLINGS.get(name, name)}: {value}" for name, value in headers.items() if name not in _FRAMING]
    if body is not None or method not in _USUALLY_WITHOUT_BODY:
        lines.append(f"Content-Length: {len(body or b'')}")
    try:
        head = "\r\n".join(lines).encode("utf-8", "surrogateescape")
    except UnicodeError:
        raise _unsendable() from None
    controls = len(head) - len(head.translate(None, _CONTROLS))
    if controls != len("\r\n") * (len(lines) - 1) or _NOT_IN_A_TARGET.search(target):
        raise _unsendable()
    return head + b"\r\n\r\n"


def _unsendable() -> Fault:
    hint = "Remove any line break, control character or half of a character from it."
    return Fault("misconfigured", "has a header or an address that cannot be sent", hint=hint)
