"""Parses a stream of server-sent events, in time linear in its length and in bounded memory."""

import re
from collections.abc import Iterator

from callsheet_connectors.mcp.transports.jsonrpc import Gatherer

_LINE_END = re.compile(rb"\r\n?")
_MAX_FIELD_BYTES = 8192


class EventParser:
    def __init__(self, max_event_bytes: int) -> None:
        self.last_id: str | None = None
        self.retry_ms: int | None = None
        self.data = Gatherer(max_event_bytes)  # of the current event
        self._name = "message"
        self._id: str | None = None
        self._line = b""  # the start of a line that is not yet known to be data
        self._in_data = False
        self._after_cr = False

    def feed(self, chunk: bytes) -> Iterator[str]:
        """Yield the name of each event that this chunk completes. Until the next step, `data` holds its data."""
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        if b"\r" in chunk:
            chunk = _LINE_END.sub(b"\n", chunk)
        *lines, rest = chunk.split(b"\n")
        for line in lines:
            self._add(line)
            if self._in_data or self._line:
                self._end_line()
                continue
            self.last_id = self._id
            if self.data:
                yield self._name
                self.data.take()
            self._name = "message"
        self._add(rest)

    def restart(self) -> None:
        """Drop a half-read event, and keep what resuming the stream needs."""
        self.data.take()
        self._name, self._id, self._line, self._in_data, self._after_cr = "message", self.last_id, b"", False, False

    def _add(self, piece: bytes) -> None:
        if self._in_data:
            self.data.add(piece)
            return
        line = (self._line + piece).removeprefix(b"\xef\xbb\xbf")
        if line.startswith(b"data:") and len(line) > len(b"data: "):
            if self.data:
                self.data.add(b"\n")
            self.data.add(line[5:].removeprefix(b" "))
            self._line, self._in_data = b"", True
        else:
            self._line = line[:_MAX_FIELD_BYTES]

    def _end_line(self) -> None:
        field, _, value = self._line.partition(b":")
        value = value.removeprefix(b" ")
        self._line, self._in_data = b"", False
        if field == b"event":
            self._name = value.decode("utf-8", "replace") or "message"
        elif field == b"id" and (text := value.decode("utf-8", "replace")).isprintable():
            self._id = text or None
        elif field == b"retry" and value.isdigit() and len(value) < 10:
            self.retry_ms = int(value)
        elif field == b"data" and value:
            self.data.add(b"\n" + value if self.data else value)
