"""The stored form of what a run said and wrote. The names in this file are the format.

A run's document in the history has `program`, `error`, and `write:ID` for each write that the run itself sent. A record
has each run's error in the same form.
"""

from msgspec import Struct, field


class Excerpt(Struct, frozen=True):
    """A program, or a write's arguments as JSON, with secrets masked."""

    text: str
    is_whole: bool = field(default=True, name="whole")


class RunError(Struct, frozen=True):
    code: str
    message: str
    line: int | None
    tool: str | None


def write_field(write_id: int) -> str:
    return f"write:{write_id}"
