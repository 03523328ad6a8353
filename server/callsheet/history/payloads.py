"""The stored form of what a run said and wrote. The names in this file are the format.

A run's document in the history has `program`, `error`, and `write:ID` for each write that the run itself sent. A record
has each run's error in the same form. Both also have `note:ENTRY` for a call that failed or was not sent, and
`refused:RUN` for the calls that a person struck or denied in that run. In a record these names end with `@` and the id
of the run that noted them.
"""

from typing import Any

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
    values: dict[str, Any] = field(default_factory=dict)  # that a stop shows


class CallNote(Struct, frozen=True, omit_defaults=True):
    message: str = ""  # of its error
    args: Excerpt | None = None  # if it was never sent
    token: str = ""  # of its conflict
    values: dict[str, Any] = field(default_factory=dict)


class RefusedCall(Struct, frozen=True):
    id: int  # in its plan
    tool: str
    args: Excerpt


def note_field(entry: int) -> str:
    return f"note:{entry}"


def refused_field(run: str) -> str:
    return f"refused:{run}"


def on_record(name: str, run: str) -> str:
    return f"{name}@{run}"


def write_field(write_id: int) -> str:
    return f"write:{write_id}"
