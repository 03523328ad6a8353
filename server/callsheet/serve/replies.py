"""Chooses the form of a response. The SDK makes a stream of events, but its own client takes no event over 1 MiB.

So an answer goes as a JSON body, unless something has to be sent before it. A JSON body that is slow to come is kept
alive with spaces.
"""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import mcp_types as types
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import Message, Send

from callsheet.serve.refusals import error_message

MAX_EVENT_BYTES = 2**20

_EVENTS = "text/event-stream"
_DATA = b"data:"


def has_event_limit(headers: Headers) -> bool:
    """The limit is a default of the HTTP library that the Python SDK uses."""
    return headers.get("user-agent", "").startswith("python-httpx2/")


def event_of(message: dict[str, Any]) -> bytes:
    return f"event: message\r\ndata: {json.dumps(message)}\r\n\r\n".encode()


class Reply:
    """It stands between the SDK and the connection, and is given one whole event at a time."""

    def __init__(
        self,
        send: Send,
        request_id: object,
        *,
        may_stream: Callable[[], bool],
        quiet_pings: int,
        on_answered: Callable[[], None],
        divert: Callable[[bytes, bool], Awaitable[bool]],
        shrink: Callable[[dict[str, Any]], Awaitable[dict[str, Any] | None]],
    ) -> None:
        """`may_stream` says whether anything could have to be sent on this response before the answer.

        While it could, the form stays open through `quiet_pings` of the SDK's pings, which are 15 seconds apart.
        `divert` is given each such event and whether it is a question, and says whether it has dealt with it.
        `shrink` is given an answer that is too large for a stream that has begun, and may give one to send instead.
        """
        self._send, self._request_id, self._may_stream = send, request_id, may_stream
        self._on_answered, self._divert, self._shrink = on_answered, divert, shrink
        self._quiet_pings = quiet_pings
        self._start: Message | None = None  # of the SDK's stream
        self._form: str | None = None  # once the head has been sent
        self._held = b""  # The first notification waits for the next, so that a quick answer can still be JSON.
        self._is_over = False

    async def __call__(self, message: Message) -> None:
        if self._is_over:
            return
        if message["type"] == "http.response.start" and _is_stream(message):
            self._start = message
            if not self._may_stream():
                await self._begin("application/json")
        elif self._start is None:
            await self._send(message)
            if message["type"] == "http.response.body" and not message.get("more_body"):
                self._end()
        else:
            await self._take(message.get("body", b""), is_last=not message.get("more_body"))

    async def _take(self, event: bytes, *, is_last: bool) -> None:
        data = event.partition(_DATA)[2].strip()
        content = _parsed(data)
        if content and "method" not in content:
            await self._answer(event, data, content)
        elif content:
            await self._precede(event, is_question="id" in content)
        elif is_last:
            ended = error_message(types.INTERNAL_ERROR, "The session ended before the answer.", self._request_id)
            await self._write(event_of(ended) if self._form == _EVENTS else json.dumps(ended).encode(), is_last=True)
            self._is_over = True
        elif self._form is None and self._quiet_pings:
            self._quiet_pings -= 1
        else:
            await self._begin(_EVENTS if self._may_stream() else "application/json")
            await self._write(event if self._form == _EVENTS else b" ")

    async def _precede(self, event: bytes, *, is_question: bool) -> None:
        if await self._divert(event, is_question):
            return
        if self._form is None and not is_question and not self._held:
            self._held = event
            return
        await self._begin(_EVENTS)
        if self._form == _EVENTS:
            await self._write(event)

    async def _answer(self, event: bytes, data: bytes, content: dict[str, Any]) -> None:
        is_large = len(event) > MAX_EVENT_BYTES
        if self._held and not is_large:
            await self._begin(_EVENTS)
        if self._form == _EVENTS and is_large and (smaller := await self._shrink(content)) is not None:
            event = event_of(smaller)
        await self._write(event if self._form == _EVENTS else data, is_last=True)
        self._end()

    async def _begin(self, form: str, length: int | None = None) -> None:
        if self._form is None and self._start is not None:
            self._form, headers = form, MutableHeaders(scope=self._start)
            headers["content-type"] = form
            if length is not None:
                headers["content-length"] = str(length)
            await self._send(self._start)
            if form == _EVENTS and self._held:
                await self._write(self._held)

    async def _write(self, body: bytes, *, is_last: bool = False) -> None:
        await self._begin("application/json", len(body))
        await self._send({"type": "http.response.body", "body": body, "more_body": not is_last})

    def _end(self) -> None:
        self._is_over = True
        self._on_answered()


def _is_stream(start: Message) -> bool:
    return Headers(raw=start["headers"]).get("content-type", "").startswith(_EVENTS)


def _parsed(data: bytes) -> dict[str, Any]:
    with suppress(ValueError):
        return dict(json.loads(data))
    return {}
