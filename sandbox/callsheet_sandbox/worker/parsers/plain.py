"""What the parsers share."""

import json
import os

MAX_DEPTH = 200  # as for any value that leaves a program
NOT_FINITE = os.urandom(16).hex()  # No program sees it, so no text can hold it.


class Unreadable(Exception):
    """The message is for the program's author: what is wrong with the text, where, and what to do."""


def too_deep() -> Unreadable:
    return Unreadable(f"The text is nested deeper than {MAX_DEPTH} levels.")


def key_text(key: object) -> str:
    return key if isinstance(key, str) else json.dumps(key, ensure_ascii=False, separators=(",", ":"))


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1
