"""Reads a worker's report into a `Step`. A report in any other shape raises one of `wire.MALFORMED`."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar, get_args

from msgspec.structs import replace

from callsheet_sandbox.explain import CodeLines, out_of_memory
from callsheet_sandbox.json_in_steps import SteppingParser, parse_at_once
from callsheet_sandbox.seam import Failed, FailureCode, Op, PoolLimits, Request, Returned, Step, Thrown, Timer
from callsheet_sandbox.wire import SEPARATOR

T = TypeVar("T")

LARGE_REPORT_BYTES = 262_144

_OPS = frozenset(get_args(Op))
_FAILURE_CODES = frozenset(get_args(FailureCode))
_MAX_TEXT_LENGTH = 4000
_MAX_NUMBER = 2**53


def read_step(body: bytes, limits: PoolLimits, lines: CodeLines) -> Step:
    payloads = iter(body.split(SEPARATOR))
    head = parse_at_once(_next(payloads).decode())
    started = [_started(item, payloads, limits, lines, parse_at_once) for item in head["started"]]
    outcome = _outcome(head["outcome"], payloads, limits, lines, parse_at_once) if "outcome" in head else None
    return _step(head, started, outcome)


async def read_large_step(body: bytes, limits: PoolLimits, lines: CodeLines) -> Step:
    """Gives what `read_step` gives, with pauses for other runs."""
    parser = SteppingParser()
    await parser.pause_if_due()
    payloads = iter(body.split(SEPARATOR))
    head = await parser.parse(_next(payloads).decode())
    started: list[Request | Timer] = []
    for item in head["started"]:
        await parser.pause_if_due()
        each = _started(item, payloads, limits, lines, _parse_later)
        if isinstance(each, Request) and each.problem is None:
            args = await parser.parse(each.args_json)
            each = replace(each, args=args if each.target else _typed(args, list))
        started.append(each)
    outcome = _outcome(head["outcome"], payloads, limits, lines, _parse_later) if "outcome" in head else None
    if isinstance(outcome, Returned):
        outcome = replace(outcome, value=await parser.parse(outcome.value_json))
    return _step(head, started, outcome)


def _parse_later(_: str) -> list[Any]:
    return []


def _step(head: dict[str, Any], started: list[Request | Timer], outcome: Returned | Failed | None) -> Step:
    numbers, ids = head.get("draws", (0, 0))
    cleared = tuple(map(_count, head["cleared"])) if "cleared" in head else ()
    listed = tuple(map(_text, head["listed"])) if "listed" in head else ()
    return Step(tuple(started), cleared, listed, outcome, (_count(numbers), _count(ids)))


def _started(
    item: dict[str, Any], payloads: Iterator[bytes], limits: PoolLimits, lines: CodeLines, parse: Callable[[str], Any]
) -> Request | Timer:
    if "op" not in item:
        return Timer(_count(item["id"]), _count(item["delay"]))
    payload = _next(payloads)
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
        page_url = None if address_json == "null" else _typed(parse_at_once(address_json), str)
    args = parse(args_json)
    args = args if is_tool else _typed(args, list)
    return Request(_count(item["id"]), op, target, args_json, args, line, skips_schema=skips_schema, page_url=page_url)


def _outcome(
    item: dict[str, Any], payloads: Iterator[bytes], limits: PoolLimits, lines: CodeLines, parse: Callable[[str], Any]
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
    if isinstance(value, int) and 0 <= value <= _MAX_NUMBER:
        return value
    return min(max(_typed(value, int), 0), _MAX_NUMBER)
