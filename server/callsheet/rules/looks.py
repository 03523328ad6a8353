"""What one answer to a read shows of a thing: its fields, that it is absent, or nothing."""

import re
from collections.abc import Callable
from typing import Any

from callsheet.catalog.tool import Tool
from callsheet.core.outcomes import Outcome
from callsheet.core.problems import Problem
from callsheet.core.values import Value
from callsheet.rules.fields import view_of
from callsheet.rules.things import WHOLE, View
from callsheet.rules.words import nouns_of
from callsheet_connectors import replies
from callsheet_connectors.file_replies import file_of
from callsheet_connectors.files import SHOWN_BYTES, File
from callsheet_connectors.jsontext import decode
from callsheet_connectors.outcomes import Failure, Reply

REFUSALS = ("not_found", "tool_error")  # These are the tool's own answers. Any other error says nothing of the thing.

_SAYS_IT_IS_ABSENT = re.compile(r"not[ _]?found|no such|ENOENT|(?:does not|doesn't) exist|\b404\b|^there is no ", re.I)
_OF_AN_ENVELOPE = ("content", "text")


class Look(Value, frozen=True):
    view: View | None  # None if the thing is absent
    size_bytes: int = 0
    file: File | None = None  # if it was read as one


def value_in(outcome: Outcome, redact: Callable[[str], str] = str) -> str | Problem:
    """As JSON text, or the error."""
    if not isinstance(outcome, Reply):
        return outcome
    value = replies.error_of(outcome, redact) or replies.value_json(outcome)
    return Problem.from_failure(value, None) if isinstance(value, Failure) else value


def parsed(value_json: str) -> Any:
    return decode(value_json.encode())


def look_at(outcome: Outcome, read: Tool, *, absent_as: str | None = None) -> Look | Problem:
    """`absent_as` is the message of the error that the program's own read got."""
    if isinstance(value_json := value_in(outcome), Problem):
        # A GraphQL error may be about a part of the thing, or about the selection, so its connector judges it.
        says = "notFound" in value_json.details if read.graphql else _SAYS_IT_IS_ABSENT.search(value_json.message[:500])
        says_so = value_json.message == absent_as or says
        is_absent = value_json.code == "not_found" or (value_json.code == "tool_error" and says_so)
        return Look(None) if is_absent else value_json
    if isinstance(outcome, Reply) and (file := file_of(outcome)) is not None:
        is_text = value_json.startswith('"') and len(value_json) <= SHOWN_BYTES
        return Look({WHOLE: parsed(value_json) if is_text else file}, len(value_json) * is_text, file)
    if (value := parsed(value_json)) is None and read.graphql:
        return Look(None)
    is_a_file = isinstance(outcome, Reply) and replies.is_plain_text(outcome) and "file" in nouns_of(read)
    is_an_envelope = isinstance(value, dict) and any(isinstance(value.get(name), str) for name in _OF_AN_ENVELOPE)
    if is_a_file and not (isinstance(value, str) or is_an_envelope):  # A file of JSON is still its text.
        return Look({WHOLE: value_json}, len(value_json))
    return Look(view_of(value, read), len(value_json))
