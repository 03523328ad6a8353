"""Lets through requests that are valid JSON but that the SDK's parser refuses: lone surrogates, and deep nesting."""

import json
from typing import Any


def repaired(raw: bytes) -> bytes | None:
    """The same tool call with its `inputs` as JSON text, which the tools also take. None if it is no tool call."""
    try:
        message = json.loads(raw)
        arguments = message["params"]["arguments"]
        message["params"]["arguments"] = {_escaped(name): _escaped(value) for name, value in arguments.items()}
        return json.dumps(message).encode()
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def _escaped(value: Any) -> Any:
    if isinstance(value, dict | list):
        return json.dumps(value)
    # In code, the escape means what the lone surrogate did.
    return value.encode("utf-8", "backslashreplace").decode() if isinstance(value, str) else value
