"""The stored form of what a run said and wrote. The names in this file are the format.

A run's document in the history has `program`, `error`, and `write:ID` for each write that the run itself sent. A record
has `error` in the same form.
"""

import json

from msgspec import Struct

from callsheet.core.text import dumps


class Excerpt(Struct, frozen=True):
    """A program, or a write's arguments as JSON, with secrets masked."""

    text: str
    is_whole: bool = True


class RunError(Struct, frozen=True):
    code: str
    message: str
    line: int | None
    tool: str | None


def write_field(write_id: int) -> str:
    return f"write:{write_id}"


def encode_excerpt(excerpt: Excerpt) -> str:
    return dumps({"text": excerpt.text, "whole": excerpt.is_whole})


def decode_excerpt(text: str) -> Excerpt:
    stored = json.loads(text)
    return Excerpt(stored["text"], stored["whole"])


def encode_error(error: RunError) -> str:
    return dumps({"code": error.code, "message": error.message, "line": error.line, "tool": error.tool})


def decode_error(text: str) -> RunError:
    stored = json.loads(text)
    return RunError(stored["code"], stored["message"], stored["line"], stored["tool"])
