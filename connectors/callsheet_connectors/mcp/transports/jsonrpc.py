"""Reads JSON-RPC messages, and salvages what it can from those that are too large or damaged to read."""

import re
import sys
from contextlib import suppress
from itertools import islice
from typing import Any

from msgspec import Struct

from callsheet_connectors import large_json
from callsheet_connectors.faults import Fault, reason_in
from callsheet_connectors.heavy_results import UnreadResult
from callsheet_connectors.jsontext import MAX_DEPTH, TooDeepError, decode, is_json
from callsheet_connectors.outcomes import Reply
from callsheet_connectors.turns import HEAVY_BYTES

TOO_DEEP = f"is nested deeper than {MAX_DEPTH} levels (limits.maxResultBytes)"

_NOBODYS = -1  # for an id that Callsheet never gives
_EDGE_BYTES = 256
_VERSION = rb'"jsonrpc"\s*:\s*"2\.0"'
_ID = rb'"id"\s*:\s*"?(\d{1,18})"?'
_LEADING = re.compile(rb'\s*\{\s*(?:(?:%s|%s)\s*,\s*){0,2}"(result|error)"\s*:' % (_VERSION, _ID))
# A shell's start-up files print these with no line end, so they land in front of the first message.
_LEADING_TERMINAL_CODES = re.compile(
    rb"(?:\x1b\][^\x07\x1b]*+(?:\x07|\x1b\\)|\x1b\[[0-?]*+[ -/]*+[@-~]|\x1b[()].|\x1b[=>]|\xef\xbb\xbf|[\r\x07\x0f])++"
)
_OPENS_A_MESSAGE = re.compile(rb'\{\s*"(?:jsonrpc|id|result|error)"')
_MAX_OPENINGS_TRIED = 3
_TRAILING_ID = re.compile(rb",\s*%s\s*(?:,\s*%s\s*)?\}\s*$" % (_ID, _VERSION))


class Answer(Struct, frozen=True):
    """The end of one request."""

    request_id: int | None
    outcome: Reply | Fault


class Inbound(Struct, frozen=True):
    """A server's own request, or with no id its notification."""

    request_id: int | str | None
    method: str
    params: dict[str, Any] | None


class Gatherer:
    """Collects one message from pieces. Past the cap it keeps only the two ends, where the id is."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._data = bytearray()
        self.overflowed = False

    def __bool__(self) -> bool:
        return bool(self._data)

    def add(self, piece: bytes) -> None:
        self._data += piece
        if self.overflowed or len(self._data) > self._max_bytes:
            self.overflowed = True
            del self._data[_EDGE_BYTES:-_EDGE_BYTES]

    def take(self) -> bytearray:
        """The bytes so far, leaving room for the next message."""
        data, self._data, self.overflowed = self._data, bytearray(), False
        return data

    def take_messages(self, *, may_follow_noise: bool = False) -> list[Answer | Inbound]:
        if self.overflowed:
            return _salvage(self.take(), f"is over {self._max_bytes:,} bytes (limits.maxResultBytes)")
        data = self.take()
        return read_messages(data) or (_after_noise(data) if may_follow_noise else [])


def read_messages(data: bytes | bytearray) -> list[Answer | Inbound]:
    """The messages in one line, event or body. Banners and other noise give none."""
    try:
        parsed = (len(data) >= large_json.LARGE_BYTES and _large_answer(data)) or decode(data)
    except TooDeepError:
        return _salvage(data, TOO_DEEP)
    except ValueError:
        if noise := _LEADING_TERMINAL_CODES.match(data):
            return read_messages(data[noise.end() :])
        return _salvage(data, None)
    batch = parsed if isinstance(parsed, list) else [parsed]
    return [message for item in batch if isinstance(item, dict) and (message := _read(item, len(data)))]


def _after_noise(line: bytearray) -> list[Answer | Inbound]:
    """A server that prints a word with no line end, such as a progress note, puts it in front of its next message.

    A log line that quotes a reply gives that same reply. One that quotes a request gives nothing.
    """
    for found in islice(_OPENS_A_MESSAGE.finditer(line, 1), _MAX_OPENINGS_TRIED):
        if _is_whole_json(rest := line[found.start() :]):
            is_a_message = b'"jsonrpc"' in rest and not line.startswith(b"{")
            return [each for each in read_messages(rest) if isinstance(each, Answer) and is_a_message]
    return []


def _is_whole_json(data: bytearray) -> bool:
    with suppress(TooDeepError):
        return is_json(bytes(data))
    return False


def rpc_refusal(error: Any) -> Fault:
    match error:
        case {"code": int(code)}:
            summary = f"answered with JSON-RPC error {code}"
            return Fault("refused", summary, reason_in(error), rpc_code=code, rpc_data=error.get("data"))
    return Fault("garbled", "sent a malformed error", reason_in(error))


def finite_number(value: Any) -> float | None:
    """A field that should be a number, or None if it is anything else."""
    is_finite = type(value) in (int, float) and abs(value) <= sys.float_info.max
    return float(value) if is_finite else None


def _large_answer(data: bytes | bytearray) -> dict[str, Any] | None:
    try:
        members = large_json.message_from(data)
        if "params" in members:  # A server's own request is read the ordinary way.
            return None
        result = (UnreadResult if len(data) >= HEAVY_BYTES else large_json.result_from)(members.pop("result"))
        return {name: large_json.parsed(part) for name, part in members.items()} | {"result": result}
    except (ValueError, KeyError):
        return None


def _read(message: dict[str, Any], size_bytes: int) -> Answer | Inbound | None:
    wire_id = message.get("id")
    if isinstance(method := message.get("method"), str):
        params = message.get("params")
        return Inbound(
            wire_id if type(wire_id) in (int, str) else None, method, params if type(params) is dict else None
        )
    if isinstance(wire_id, str) and wire_id.isdecimal() and len(wire_id) < 19:
        wire_id = int(wire_id)
    request_id = wire_id if type(wire_id) is int else None
    if request_id is None and wire_id is not None:
        request_id = _NOBODYS
    if (error := message.get("error")) is not None:
        both = message.get("result") is not None
        return Answer(request_id, Fault("garbled", "sent both a result and an error") if both else rpc_refusal(error))
    if request_id is None or not ("jsonrpc" in message or "result" in message):
        return None
    if isinstance(result := message.get("result"), dict):
        return Answer(request_id, Reply(result, size_bytes))
    return Answer(request_id, Fault("garbled", "sent a reply with no result in it"))


def _salvage(data: bytes | bytearray, excess: str | None) -> list[Answer | Inbound]:
    """Find whose answer an unreadable message was, so that its caller need not wait for the deadline."""
    leading = _LEADING.match(data, 0, _EDGE_BYTES)
    if not leading:
        return []
    trailing = _TRAILING_ID.search(data[-_EDGE_BYTES:])
    digits = leading[1] or (trailing and trailing[1])
    if excess and leading[2] == b"result":
        fault = Fault("oversized", f"sent a result that {excess}")
    else:
        fault = Fault("garbled", f"sent an error that {excess}" if excess else "sent a reply that is not valid JSON")
    return [Answer(int(digits) if digits else None, fault)]
