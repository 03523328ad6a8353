"""JSON in and out: a fast library for the usual case, the standard one for what that refuses.

The fast one takes neither lone surrogates nor much more than 200 levels. Both keep long integers exact.
"""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pydantic_core

from callsheet_connectors import large_json

MAX_DEPTH = 200


class TooDeepError(Exception):
    """Data is nested deeper than `MAX_DEPTH` levels."""


def encode(value: Any) -> bytes:
    """Compact, valid JSON on one line. NaN and the infinities become null, as they do in JavaScript."""
    if isinstance(value, large_json.Unparsed):
        return value.text.encode()
    try:
        return pydantic_core.to_json(value, inf_nan_mode="null")
    except ValueError:
        try:
            return json.dumps(_finite(value), separators=(",", ":")).encode()
        except RecursionError:
            raise TooDeepError from None


def encode_result(result: Mapping[str, Any], size_bytes: int) -> bytes:
    """A tool's whole result, whose structured content may be unparsed."""
    if size_bytes >= large_json.LARGE_BYTES:
        with suppress(ValueError, RecursionError):
            return large_json.encoded(result)
    return encode(result)


def decode_result(text: str) -> dict[str, Any]:
    if len(text) >= large_json.LARGE_BYTES:
        with suppress(ValueError):
            return large_json.result_from(large_json.members_of(text))
    return dict(json.loads(text))


def sample_of(text: str) -> Any:
    """Enough of a value to show its shape. Raises ValueError."""
    if len(text) >= large_json.LARGE_BYTES:
        with suppress(ValueError):
            return large_json.sample_of(text.encode())
    return json.loads(text)


def decode(data: bytes | bytearray) -> Any:
    """Read a server's message, forgiving NaN, a BOM and bytes that are not UTF-8. Raises ValueError."""
    try:
        return pydantic_core.from_json(data)
    except ValueError:
        try:
            return json.loads(data.decode("utf-8-sig", "replace"))
        except RecursionError:
            raise TooDeepError from None


def is_json(data: bytes, *, max_depth: int = MAX_DEPTH) -> bool:
    """Whether this is strictly JSON. Raises TooDeepError if it is, but nested too deeply."""
    try:
        large_json.check(data)
    except ValueError:
        return _is_json_slowly(data, max_depth)
    if could_be_deeper_than(data, max_depth) and large_json.is_deeper_than(data, max_depth):
        raise TooDeepError
    return True


def could_be_deeper_than(data: bytes, levels: int) -> bool:
    """A quick test, which small values mostly fail."""
    return len(data) >= large_json.LARGE_BYTES or data.count(b"[") + data.count(b"{") > levels


def _is_json_slowly(data: bytes, max_depth: int) -> bool:
    try:
        level = [json.loads(data, parse_constant=_refuse, parse_int=len)]
    except ValueError:
        return False
    except RecursionError:
        raise TooDeepError from None
    for _ in range(max_depth + 1):
        containers = [item.values() if isinstance(item, dict) else item for item in level if type(item) in (dict, list)]
        if not containers:
            return True
        level = [item for container in containers for item in container]
    raise TooDeepError


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
