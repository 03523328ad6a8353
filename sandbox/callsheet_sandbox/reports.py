"""Reads a worker's report into a `Step`. A report in any other shape raises ValueError, TypeError or LookupError."""

import json
from collections.abc import Iterator
from typing import Any, TypeVar, get_args

from callsheet_sandbox.explain import CodeLines, out_of_memory
from callsheet_sandbox.seam import Failed, FailureCode, Op, PoolLimits, Request, Returned, Step, Thrown, Timer
from callsheet_sandbox.wire import SEPARATOR

T = TypeVar("T")

_OPS = frozenset(get_args(Op))
_FAILURE_CODES = frozenset(get_args(FailureCode))
_MAX_TEXT_LENGTH = 4000
_MAX_NUMBER = 2**53


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON.")


_decode_opening = json.JSONDecoder(parse_constant=_refuse).raw_decode


def _decode(text: str) -> Any:
    """The guest writes no spaces around a value, so none are looked for."""
    value, end = _decode_opening(text)
    if end != len(text):
        raise ValueError("There is text after the value.")
    return value


def read_step(body: bytes, limits: PoolLimits, lines: CodeLines) -> Step:
    payloads = iter(body.split(SEPARATOR))
    head = _decode(_next(payloads).decode())
    started = [
        _request(item, _next(payloads), limits, lines)
        if "op" in item
        else Timer(_count(item["id"]), _count(item["delay"]))
        for item in head["started"]
    ]
    outcome = _outcome(head["outcome"], payloads, limits, lines) if "outcome" in head else None
    numbers, ids = head.get("draws", (0, 0))
    cleared = tuple(map(_count, head["cleared"])) if "cleared" in head else ()
    listed = tuple(map(_text, head["listed"])) if "listed" in head else ()
    return Step(tuple(started), cleared, listed, outcome, (_count(numbers), _count(ids)))


def _request(item: dict[str, Any], payload: bytes, limits: PoolLimits, lines: CodeLines) -> Request:
    op, target = item["op"], tuple(map(_text, item["target"]))
    if skips_schema := op == "tool.unchecked":
        op = "tool"
    is_tool = op in ("tool", "tool.raw", "tool.page")
    if op not in _OPS or len(target) != 2 * is_tool:
        raise ValueError("No such request.")
    line = lines.sent_line(_count(item["line"])) if "line" in item else None
    problem = _text(item["problem"]) if "problem" in item else _excess("args", payload, limits)
    if problem is not None:
        return Request(_count(item["id"]), op, target, "", None, line, problem)
    args_json, page_url = payload.decode(), None
    if op == "tool.page":
        address_json, _, args_json = args_json.partition("\n")
        page_url = None if address_json == "null" else _typed(_decode(address_json), str)
    args = _decode(args_json)
    args = args if is_tool else _typed(args, list)
    return Request(_count(item["id"]), op, target, args_json, args, line, skips_schema=skips_schema, page_url=page_url)


def _outcome(
    item: dict[str, Any], payloads: Iterator[bytes], limits: PoolLimits, lines: CodeLines
) -> Returned | Failed:
    code = item["code"]
    if code == "memory_exceeded":
        return out_of_memory(limits, _thrown(item["thrown"], lines).line)
    if code in _FAILURE_CODES:
        return Failed(code, lines.explained(code, _thrown(item["thrown"], lines)))
    payload = _next(payloads)
    if problem := _excess("The returned value", payload, limits):
        return Failed("invalid_output", Thrown(problem))
    value_json = payload.decode()
    rejections = tuple(_thrown(each, lines) for each in item["rejections"])
    dropped = _count(item["rejectionsDropped"]), _count(item["timersDropped"])
    return Returned(value_json, _decode(value_json), rejections, *dropped)


def _thrown(item: dict[str, Any], lines: CodeLines) -> Thrown:
    line = None if dict(item).get("line") is None else lines.sent_line(_count(item["line"]))
    request_id = _count(item["request"]) if "request" in item else None
    return Thrown(
        _text(item["message"]),
        line,
        request_id,
        item.get("wrapped") is True,
        needs_result=item.get("needsResult") is True,
        saved_place=(_text(item["saved"]), _count(item.get("savedLine", 0)) or None) if "saved" in item else None,
    )


def _excess(what: str, payload: bytes, limits: PoolLimits) -> str | None:
    """The guest stops early by counting characters. Bytes are counted here."""
    if len(payload) <= limits.max_value_bytes:
        return None
    return f"{what} is over {limits.max_value_bytes} bytes as JSON (limits.maxResultBytes). Make it smaller."


def _next(payloads: Iterator[bytes]) -> bytes:
    if (payload := next(payloads, None)) is None:
        raise ValueError("A payload is missing.")
    return payload


def _typed(value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"Expected {kind.__name__}.")
    return value


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError("Expected str.")
    return value[:_MAX_TEXT_LENGTH]


def _count(value: object) -> int:
    if isinstance(value, int) and 0 <= value <= _MAX_NUMBER:
        return value
    return min(max(_typed(value, int), 0), _MAX_NUMBER)
