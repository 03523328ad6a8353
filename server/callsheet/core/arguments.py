"""Reads the arguments of Callsheet's own tools and functions. Each fault says what to send instead."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

from callsheet.core.problems import CallRefused, Problem, quoted

# Clients add these to every call. None of them could be a model's guess at a way to hold a write back.
_ADDED_BY_CLIENTS = frozenset(
    {"toolCallId", "tool_call_id", "sessionId", "action", "chatInput", "explanation", "toolAction", "toolSummary"}
    | {"waitForPreviousTools", "wait_for_previous", "request_heartbeat"}
)
_FLAGS = {"true": True, "1": True, "false": False, "0": False, "": False}


def refuse_others(arguments: Mapping[str, Any], known: Sequence[str]) -> None:
    for name in arguments:
        if name not in known and name not in _ADDED_BY_CLIENTS:
            close = get_close_matches(name[:40], known, 1)
            advice = f"Did you mean `{close[0]}`?" if close else f"The arguments are {', '.join(known)}."
            raise CallRefused(Problem("invalid_args", f"There is no argument `{quoted(name)}`. {advice}"))


def text_in(arguments: Mapping[str, Any], name: str) -> str | None:
    value = arguments.get(name)
    if value == 0 and value is not False:
        return None
    if not isinstance(value, str | None):
        raise invalid(name, "a string")
    return value or None


def whole_number_in(arguments: Mapping[str, Any], name: str, least: int) -> int | None:
    """Some clients send numbers as strings, and fill every option that the model left out with 0 or an empty string."""
    value = arguments.get(name)
    if isinstance(value, str):
        with suppress(ValueError):
            value = float(value.strip() or 0)
    if value is None or (value == 0 and value is not False):
        return None
    if not (type(value) is int or (type(value) is float and value.is_integer())) or value < least:
        raise invalid(name, f"a whole number, {least} or more")
    return int(value)


def flag_in(arguments: Mapping[str, Any], name: str) -> bool:
    value = arguments.get(name)
    if (flag := _FLAGS.get("" if value is None else str(value).strip().lower())) is None:
        raise invalid(name, "true or false")
    return flag


def invalid(name: str, expected: str) -> CallRefused:
    issue = {"path": f"/{name}", "code": "type", "expected": expected}
    return CallRefused(Problem("invalid_args", f"`{name}` must be {expected}.", issues=(issue,)))
