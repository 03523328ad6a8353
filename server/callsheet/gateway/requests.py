"""Reads the arguments of the three tools and of `search`. Each fault says what to send instead."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

from callsheet.catalog.cost import depth_of
from callsheet.core.policy import Caller
from callsheet.core.problems import CallRefused, Problem, quoted
from callsheet.core.request import RunRequest
from callsheet.core.text import dumps
from callsheet.directory.search import Query
from callsheet_connectors.jsontext import MAX_DEPTH


def request_from(arguments: Mapping[str, Any], caller: Caller, *, read_only: bool) -> RunRequest:
    """Raises CallRefused."""
    if read_only and arguments.get("resume"):
        raise _invalid("resume", "left out here: only execute_code can resume a run")
    _refuse_others(arguments, ("code", "inputs", "timeout_ms", "resume"))
    code = _text(arguments, "code")
    if code is None or not code.strip():
        raise _invalid("code", "a JavaScript program, as a string")
    timeout_ms, resume = _whole(arguments, "timeout_ms", 1), _text(arguments, "resume")
    return RunRequest(
        caller, code, _inputs_json(arguments.get("inputs")), timeout_ms, read_only, resume and resume.strip()
    )


def query_from(arguments: Mapping[str, Any]) -> Query:
    """Raises CallRefused."""
    _refuse_others(arguments, ("query", "connector", "limit", "offset", "full"))
    if not isinstance(arguments.get("full"), bool | None):
        raise _invalid("full", "true or false")
    limit, offset = _whole(arguments, "limit", 1), _whole(arguments, "offset", 0) or 0
    return Query(
        _text(arguments, "query") or "", _text(arguments, "connector"), limit, offset, bool(arguments.get("full"))
    )


def _inputs_json(inputs: Any) -> str:
    if isinstance(inputs, str):  # Some clients send a nested object as its JSON text.
        with suppress(ValueError, RecursionError):
            inputs = json.loads(inputs)
    if inputs is None:
        return "{}"
    if not isinstance(inputs, dict):
        raise _invalid("inputs", 'an object, such as {"id": 7}')
    if depth_of(inputs) > MAX_DEPTH:
        raise _invalid("inputs", f"nested at most {MAX_DEPTH} levels deep (limits.maxResultBytes)")
    try:
        return dumps(inputs)
    except ValueError:
        raise _invalid("inputs", "JSON, which has no NaN or Infinity") from None


def _refuse_others(arguments: Mapping[str, Any], known: Sequence[str]) -> None:
    for name in arguments:
        if name not in known:
            close = get_close_matches(name[:40], known, 1)
            advice = f"Did you mean `{close[0]}`?" if close else f"The arguments are {', '.join(known)}."
            raise CallRefused(Problem("invalid_args", f"There is no argument `{quoted(name)}`. {advice}"))


def _text(arguments: Mapping[str, Any], name: str) -> str | None:
    value = arguments.get(name)
    if not isinstance(value, str | None):
        raise _invalid(name, "a string")
    return value or None


def _whole(arguments: Mapping[str, Any], name: str, least: int) -> int | None:
    if (value := arguments.get(name)) is None:
        return None
    if not (type(value) is int or (type(value) is float and value.is_integer())) or value < least:
        raise _invalid(name, f"a whole number, {least} or more")
    return int(value)


def _invalid(name: str, expected: str) -> CallRefused:
    issue = {"path": f"/{name}", "code": "type", "expected": expected}
    return CallRefused(Problem("invalid_args", f"`{name}` must be {expected}.", issues=(issue,)))
