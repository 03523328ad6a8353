"""What a call came to, and the text that a record keeps of it."""

import json

from callsheet.core.problems import Problem
from callsheet.core.text import dumps
from callsheet_connectors.file_replies import file_of
from callsheet_connectors.heavy_results import decode_in_steps
from callsheet_connectors.jsontext import decode_result, encode_result
from callsheet_connectors.outcomes import Reply
from callsheet_connectors.replies import KINDS, kind_of

# A tool's whole reply, so that it can answer `.raw` too; an error; or a value as JSON text.
Outcome = Reply | Problem | str


class KeptOutcome:
    """An outcome that the rules and the journal never look into.

    It becomes text only when it is first stored, so a run that never writes does not pay for that. The text is JSON
    behind a letter that says which kind it is.
    """

    __slots__ = ("_text", "_value", "size")

    def __init__(self, value: Outcome | None = None, *, text: str = "") -> None:
        self._value, self._text = value, text
        self.size = len(text) if value is None else size_of_outcome(value)

    def text(self) -> str:
        if (value := self._value) is not None:
            if isinstance(value, Reply):
                self._text = kind_of(value) + encode_result(value.result, value.size_bytes).decode()
            else:
                self._text = "e" + dumps(value.fields()) if isinstance(value, Problem) else "v" + value
            self._value = None  # The text takes far less memory.
        return self._text

    def value(self) -> Outcome:
        if self._value is not None:
            return self._value
        kind, body = self._text[0], self._text[1:]
        if kind in KINDS:
            return KINDS[kind](decode_result(body), len(body))
        return Problem.from_fields(json.loads(body)) if kind == "e" else body

    async def value_in_steps(self) -> Outcome:
        """What `value` gives, with pauses for other runs."""
        if self._value is not None or (kind := self._text[0]) not in KINDS:
            return self.value()
        return KINDS[kind](await decode_in_steps(self._text[1:]), len(self._text) - 1)


def size_of_outcome(outcome: Outcome) -> int:
    if isinstance(outcome, Reply):
        return outcome.size_bytes
    return len(outcome) if isinstance(outcome, str) else 0


def is_same_answer(kept: KeptOutcome | None, outcome: Outcome) -> bool:
    return kept is not None and _substance_of(kept.value()) == _substance_of(outcome)


def _substance_of(outcome: Outcome) -> object:
    """Without a result's metadata, which can hold a new request id each time."""
    if isinstance(outcome, Reply):
        parts = [outcome.result.get(name) or None for name in ("content", "structuredContent", "isError")]
        return (file_of(outcome) or {}).get("file") or parts
    return outcome.code if isinstance(outcome, Problem) else outcome
