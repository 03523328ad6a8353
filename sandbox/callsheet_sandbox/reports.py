"""Reads a worker's report into a `Step`. A report in any other shape raises one of `wire.MALFORMED`."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal, TypeVar, get_args

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from callsheet_sandbox.explain import CodeLines, out_of_memory
from callsheet_sandbox.json_in_steps import SteppingParser, parse_at_once
from callsheet_sandbox.seam import Failed, FailureCode, Op, Page, PoolLimits, Request, Returned, Step, Thrown, Timer
from callsheet_sandbox.wire import SEPARATOR

T = TypeVar("T")

LARGE_REPORT_BYTES = 262_144

_FAILURE_CODES = frozenset(get_args(FailureCode))
_MAX_TEXT_LENGTH = 4000
_MAX_NUMBER = 2**53

_Count = Annotated[int, Meta(ge=0, le=_MAX_NUMBER)]
_Name = Annotated[str, Meta(max_length=_MAX_TEXT_LENGTH)]


class _Started(Struct):
    """A request, or with no `op` a timer."""

    id: _Count
    delay: _Count = 0
    op: Op | Literal["tool.unchecked"] | None = None
    target: tuple[_Name, ...] = ()
    line: int | None = None
    column: int = 0
    problem: str | None = None


class _Head(Struct):
    """As `report` in guest/rounds.js writes it."""

    started: list[_Started]
    draws: tuple[_Count, _Count] = (0, 0)
    cleared: tuple[_Count, ...] = ()
    listed: tuple[_Name, ...] = ()
    outcome: dict[str, Any] | None = None


_decode_head = msgspec.json.Decoder(_Head).decode


def read_step(body: bytes, limits: PoolLimits, lines: CodeLines) -> Step:
    payloads = iter(body.split(SEPARATOR))
    head_json = _next(payloads)
    try:
        head = _decode_head(head_json)
    except msgspec.DecodeError:  # It refuses half a character, which a name or a message can hold.
        head = msgspec.convert(parse_at_once(head_json.decode()), _Head)
    started = [_started(item, payloads, limits, lines, parse_at_once) for item in head.started]
    outcome = None if head.outcome is None else _outcome(head.outcome, payloads, limits, lines, parse_at_once)
    return Step(tuple(started), head.cleared, head.listed, outcome, head.draws)


async def read_large_step(body: bytes, limits: PoolLimits, lines: CodeLines) -> Step:
    """Gives what `read_step` gives, with pauses for other runs."""
    parser = SteppingParser()
    await parser.pause_if_due()
    payloads = iter(body.split(SEPARATOR))
    head = msgspec.convert(await parser.parse(_next(payloads).decode()), _Head)
    started: list[Request | Timer] = []
    for item in head.started:
        await parser.pause_if_due()
        each = _started(item, payloads, limits, lines, _parse_later)
        if isinstance(each, Request) and each.problem is None:
            args = await parser.parse(each.args_json)
            each = replace(each, args=args if each.target else _typed(args, list))
        started.append(each)
    outcome = None if head.outcome is None else _outcome(head.outcome, payloads, limits, lines, _parse_later)
    if isinstance(outcome, Returned):
        outcome = replace(outcome, value=await parser.parse(outcome.value_json))
    return Step(tuple(started), head.cleared, head.listed, outcome, head.draws)


def _parse_later(_: str) -> list[Any]:
    return []


def _started(
    item: _Started, payloads: Iterator[bytes], limits: PoolLimits, lines: CodeLines, parse: Callable[[str], Any]
) -> Request | Timer:
    if item.op is None:
        return Timer(item.id, item.delay)
    payload = _next(payloads)
    op: Op = "tool" if item.op == "tool.unchecked" else item.op
    is_tool = op.startswith("tool")
    if len(item.target) != 2 * is_tool:
        raise ValueError("No such request.")
    line = None if item.line is None else lines.sent_line(item.line)
    problem = _excess("args", payload, limits) if item.problem is None else _text(item.problem)
    if problem is not None:
        return Request(item.id, op, item.target, "", None, line, problem)
    args_json, page_url, page = payload.decode(), None, None
    if op == "tool.page":
        head_json, _, args_json = args_json.partition("\n")
        of_list, number, is_for_all, page_url = msgspec.json.decode(head_json, type=tuple[int, int, bool, str | None])
        page = Page(of_list, number, is_for_all)
    args = parse(args_json)
    args = args if is_tool else _typed(args, list)
    skips_schema, site = item.op == "tool.unchecked", f"{item.line}:{item.column}" if item.line else ""
    return Request(item.id, op, item.target, args_json, args, line, None, skips_schema, page_url, site, page)


def _outcome(
    item: dict[str, Any], payloads: Iterator[bytes], limits: PoolLimits, lines: CodeLines, parse: Callable[[str], Any]
) -> Returned | Failed:
    code = item["code"]
    if code == "memory_exceeded":
        thrown = _thrown(item["thrown"], lines)
        return out_of_memory(limits, thrown.line, thrown.message)
    if code in _FAILURE_CODES:
        return Failed(code, lines.explained(code, _thrown(item["thrown"], lines)))
    payload = _next(payloads)
    if problem := _excess("The returned value", payload, limits):
        return Failed("invalid_output", Thrown(problem))
    value_json = payload.decode()
    rejections = tuple(_thrown(each, lines) for each in item["rejections"])
    dropped = _count(item["rejectionsDropped"]), _count(item["timersDropped"])
    return Returned(value_json, parse(value_json), rejections, *dropped)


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
    return min(max(_typed(value, int), 0), _MAX_NUMBER)
