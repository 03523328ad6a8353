"""Reads the arguments of Callsheet's own tools and functions. Each fault says what to send instead."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from callsheet.core.problems import CallRefused, Problem, quoted


def refuse_others(arguments: Mapping[str, Any], known: Sequence[str]) -> None:
    for name in arguments:
        if name not in known:
            close = get_close_matches(name[:40], known, 1)
            advice = f"Did you mean `{close[0]}`?" if close else f"The arguments are {', '.join(known)}."
            raise CallRefused(Problem("invalid_args", f"There is no argument `{quoted(name)}`. {advice}"))


def text_in(arguments: Mapping[str, Any], name: str) -> str | None:
    value = arguments.get(name)
    if not isinstance(value, str | None):
        raise invalid(name, "a string")
    return value or None


def whole_number_in(arguments: Mapping[str, Any], name: str, least: int) -> int | None:
    if (value := arguments.get(name)) is None:
        return None
    if not (type(value) is int or (type(value) is float and value.is_integer())) or value < least:
        raise invalid(name, f"a whole number, {least} or more")
    return int(value)


def flag_in(arguments: Mapping[str, Any], name: str) -> bool:
    value = arguments.get(name)
    if not isinstance(value, bool | None):
        raise invalid(name, "true or false")
    return bool(value)


def invalid(name: str, expected: str) -> CallRefused:
    issue = {"path": f"/{name}", "code": "type", "expected": expected}
    return CallRefused(Problem("invalid_args", f"`{name}` must be {expected}.", issues=(issue,)))
