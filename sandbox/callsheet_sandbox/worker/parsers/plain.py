"""What the parsers share."""

import datetime
import json
import os
from functools import singledispatch
from typing import Any, NamedTuple

PIECE_LENGTH = 2**20  # of text or bytes, between the guest and a parser
MAX_DEPTH = 200  # as for any value that leaves a program
NOT_FINITE = os.urandom(16).hex()  # No program sees it, so no text can hold it.


class Unreadable(Exception):
    """The message is for the program's author: what is wrong with the text, where, and what to do."""


class TooLarge(MemoryError):
    """What a parser would make is more than the run's memory allows. The message says what."""


class WithBytes(NamedTuple):
    """A parser's answer, and the bytes that the guest takes after it."""

    value: object
    pieces: list[bytes]


def too_deep() -> Unreadable:
    return Unreadable(f"The text is nested deeper than {MAX_DEPTH} levels.")


def key_text(key: object) -> str:
    return key if isinstance(key, str) else json.dumps(key, ensure_ascii=False, separators=(",", ":"))


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


@singledispatch
def json_for(value: Any) -> str:
    """The text that stands for a value which JSON lacks."""
    return str(value.isoformat())


@json_for.register
def duration_text(span: datetime.timedelta) -> str:
    """In ISO 8601, which Temporal.Duration reads."""
    sign, span = "-" if span.days < 0 else "", abs(span)
    seconds = f"{span.seconds % 60}.{span.microseconds:06}".rstrip("0").rstrip(".")
    parts = (str(span.seconds // 3600), "H"), (str(span.seconds // 60 % 60), "M"), (seconds, "S")
    time = "".join(amount + unit for amount, unit in parts if amount != "0")
    if not span.days:
        return f"{sign}PT{time or '0S'}"
    return f"{sign}P{span.days}D{time and 'T'}{time}"
