"""Parses large JSON a window at a time, so that the gateway's other runs go on in between.

It takes only what the guest writes, which has no spaces between values. Anything else raises ValueError.
"""

import asyncio
import json
import time
from contextlib import suppress
from typing import Any

_WINDOW = 2**16  # in characters
_STRETCH_S = 0.01
_PAUSE_S = 0.002  # A request needs several turns of the loop, so a single one would be too short.
_ESCAPE_LENGTH = len(r"\u0000")
_CLOSINGS = {"[": "]", "{": "}"}


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON.")


_parse_opening = json.JSONDecoder(parse_constant=_refuse).raw_decode


def parse_at_once(text: str) -> Any:
    value, end = _parse_opening(text)
    if end != len(text):
        raise ValueError("There is text after the value.")
    return value


class SteppingParser:
    """One of these serves a whole report, so that many small values add up to a pause too."""

    def __init__(self) -> None:
        self._pause_at = 0.0

    async def pause_if_due(self) -> None:
        if time.monotonic() >= self._pause_at:
            await asyncio.sleep(_PAUSE_S)
            self._pause_at = time.monotonic() + _STRETCH_S

    async def parse(self, text: str) -> Any:
        """Gives what `parse_at_once` gives."""
        await self.pause_if_due()
        if len(text) <= _WINDOW:
            return parse_at_once(text)
        value, end = await self._long_value(text, 0)
        if end != len(text):
            raise ValueError("There is text after the value.")
        return value

    async def _long_value(self, text: str, start: int) -> tuple[Any, int]:
        """The value, and where it ends."""
        if text.startswith('"', start):
            return await self._string(text, start + 1)
        if (closing := _CLOSINGS.get(text[start : start + 1])) is None:
            raise ValueError("A value is missing.")
        items: list[Any] = []
        members: dict[str, Any] = {}
        at, mark = start + 1, ""
        while mark != closing:
            await self.pause_if_due()
            if not (found := _whole_values(text[at : at + _WINDOW], closing)):
                value, end = await self._long_value(text, at)
                found = [(value, text[end : end + 1], end + 1 - at)]
            for value, mark, _ in found:
                _add(value, mark, closing, items, members)
            at += found[-1][2]
        return items if closing == "]" else members, at

    async def _string(self, text: str, at: int) -> tuple[str, int]:
        """`at` is just past the opening quote."""
        parts: list[str] = []
        while piece := _without_cut_escape(text[at : at + _WINDOW]):
            part, end = _parse_opening(f'"{piece}"')
            if end <= len(piece) + 1:
                return "".join([*parts, part]), at + end - 1
            if "\ud800" <= part[-1] <= "\udbff" and len(part) > 1:  # The other half of the pair may follow.
                part, piece = part[:-1], piece[:-_ESCAPE_LENGTH]
            parts.append(part)
            at += len(piece)
            await self.pause_if_due()
        raise ValueError("A string does not end.")


def _whole_values(window: str, closing: str) -> list[tuple[Any, str, int]]:
    """The values that fit in the window, each with the mark that follows it and the position after that mark."""
    found, at = [], 0
    with suppress(ValueError, IndexError):
        while True:
            value, end = _parse_opening(window, at)
            if (mark := window[end]) not in (",", ":", closing):  # The window has cut a number short.
                break
            found.append((value, mark, at := end + 1))
            if mark == closing:
                break
    return found


def _add(value: Any, mark: str, closing: str, items: list[Any], members: dict[str, Any]) -> None:
    """For an object, `items` holds the name that waits for its value."""
    is_name = closing == "}" and not items
    if not (mark == ":" and isinstance(value, str) if is_name else mark in (",", closing)):
        raise ValueError("A value is out of place.")
    if is_name or closing == "]":
        items.append(value)
    else:
        members[items.pop()] = value


def _without_cut_escape(piece: str) -> str:
    """The piece begins between two escapes, so the last backslash opens one if it ends an odd run of them."""
    if len(piece) < _WINDOW or (last := piece.rfind("\\", 1 - _ESCAPE_LENGTH)) < 0:
        return piece
    run_length = last + 1 - len(piece[:last].rstrip("\\"))
    return piece[:last] if run_length % 2 else piece
