"""Puts a program's failure in its author's terms: the line as it was sent, its text, and the usual fix."""

import re
from functools import cached_property

from msgspec.structs import replace

from callsheet_sandbox.fixes import fix_for, other_language_in
from callsheet_sandbox.seam import Failed, FailureCode, PoolLimits, Thrown

_SENT_BREAK = re.compile(r"\r\n?|\n")
_ENGINE_BREAK = re.compile(r"\r\n?|[\n\u2028\u2029]")
_MAX_SHOWN_LENGTH = 160


class CodeLines:
    """The code of one run, by lines."""

    def __init__(self, code: str) -> None:
        self._code = code
        self.of_saved: dict[str, CodeLines] = {}  # of the saved programs that it has called, by address

    def sent_line(self, engine_line: int) -> int:
        """The engine also breaks lines at two Unicode separators, and counts the line that ends the wrapper."""
        return self._sent_lines[min(max(engine_line, 1), len(self._sent_lines)) - 1]

    def explained(self, code: FailureCode, thrown: Thrown) -> Thrown:
        if code == "stalled":
            return replace(thrown, hint="Look for a `new Promise` whose resolve is never called.")
        hints = [
            other_language_in(self._code, thrown.message, is_syntax_error=code == "syntax_error")
            or fix_for(thrown.message)
        ]
        if thrown.saved_place is not None:
            address, line = thrown.saved_place
            lines = self.of_saved.get(address)
            where = f"line {lines.sent_line(line)}: {lines.text_of(lines.sent_line(line))}" if lines and line else ""
            hints.append(f"It was thrown inside {address}, at {where}" if where else f"It was thrown inside {address}.")
        if thrown.line is not None:
            hints.append(f"Line {thrown.line}: {self.text_of(thrown.line)}")
        return replace(thrown, hint="\n".join(filter(None, hints)) or None)

    def text_of(self, sent_line: int) -> str:
        text = _SENT_BREAK.split(self._code)[sent_line - 1].strip()
        return text[:_MAX_SHOWN_LENGTH] + "…" * (len(text) > _MAX_SHOWN_LENGTH)

    @cached_property
    def _sent_lines(self) -> list[int]:
        lines = [1]
        for found in _ENGINE_BREAK.findall(self._code.rstrip()):
            lines.append(lines[-1] + (found in "\r\n"))
        return lines


def out_of_memory(limits: PoolLimits, line: int | None = None, cause: str = "") -> Failed:
    """`cause` is what a parser said of a file that is too large."""
    message = f"The program used more than {limits.memory_mb} MB of memory (limits.memoryMb)."
    hint = "Look for a loop that never stops adding. Work page by page, and keep only the fields that you need."
    if cause:
        message = f"{cause} A program has {limits.memory_mb} MB of memory (limits.memoryMb)."
        hint = "Work on a smaller file, or ask the person to raise that limit."
    return Failed("memory_exceeded", Thrown(message, line, hint=hint))
