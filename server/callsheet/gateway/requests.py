"""Reads the arguments of the tools that run a program."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from callsheet.catalog.cost import depth_of
from callsheet.core.arguments import invalid, refuse_others, text_in, whole_number_in
from callsheet.core.policy import Caller
from callsheet.core.request import RunRequest
from callsheet.core.text import dumps
from callsheet_connectors.jsontext import MAX_DEPTH


def request_from(arguments: Mapping[str, Any], caller: Caller, *, read_only: bool) -> RunRequest:
    """Raises CallRefused."""
    if read_only and arguments.get("resume"):
        raise invalid("resume", "left out here: only execute_code can resume a run")
    refuse_others(arguments, ("code", "inputs", "timeout_ms", "resume"))
    code = text_in(arguments, "code")
    if code is None or not code.strip():
        raise invalid("code", "a JavaScript program, as a string")
    timeout_ms, resume = whole_number_in(arguments, "timeout_ms", 1), text_in(arguments, "resume")
    return RunRequest(
        caller, code, _inputs_json(arguments.get("inputs")), timeout_ms, read_only, resume and resume.strip()
    )


def _inputs_json(inputs: Any) -> str:
    if isinstance(inputs, str):  # Some clients send a nested object as its JSON text.
        with suppress(ValueError, RecursionError):
            inputs = json.loads(inputs)
    if inputs is None:
        return "{}"
    if not isinstance(inputs, dict):
        raise invalid("inputs", 'an object, such as {"id": 7}')
    if depth_of(inputs) > MAX_DEPTH:
        raise invalid("inputs", f"nested at most {MAX_DEPTH} levels deep (limits.maxResultBytes)")
    try:
        return dumps(inputs)
    except ValueError:
        raise invalid("inputs", "JSON, which has no NaN or Infinity") from None
