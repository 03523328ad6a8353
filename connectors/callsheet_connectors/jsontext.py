"""JSON in and out: a fast library for the usual case, the standard one for what that refuses.

The fast one takes neither lone surrogates nor much more than 200 levels. Both keep long integers exact.
"""

import json
import math
from typing import Any

import pydantic_core

MAX_DEPTH = 200


class TooDeepError(Exception):
    """Data is nested deeper than `MAX_DEPTH` levels."""


def encode(value: Any) -> bytes:
    """Compact, valid JSON on one line. NaN and the infinities become null, as they do in JavaScript."""
    try:
        return pydantic_core.to_json(value, inf_nan_mode="null")
    except ValueError:
        try:
            return json.dumps(_finite(value), separators=(",", ":")).encode()
        except RecursionError:
            raise TooDeepError from None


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
    # The fast parser gives up past 201 levels. Padding moves that limit to `max_depth`.
    padding = MAX_DEPTH + 1 - max_depth
    try:
        padded = pydantic_core.from_json(b"[" * padding + data + b"]" * padding, allow_inf_nan=False)
    except ValueError:
        return _is_json_slowly(data, max_depth)
    for _ in range(padding):
        if len(padded) != 1:
            return False
        padded = padded[0]
    return True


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
