"""Puts a program's failure in its author's terms: the line as it was sent, its text, and the usual fix."""

import re
from dataclasses import replace
from functools import cached_property

from callsheet_sandbox.seam import Failed, FailureCode, PoolLimits, Thrown

_SENT_BREAK = re.compile(r"\r\n?|\n")
_ENGINE_BREAK = re.compile(r"\r\n?|[\n\u2028\u2029]")
_MAX_SHOWN_LENGTH = 160
_FIXES = {
    r"ReferenceError: Buffer ": "Use atob, btoa, TextEncoder, TextDecoder, Uint8Array.fromBase64 or bytes.toBase64().",
    r"ReferenceError: (XMLHttpRequest|WebSocket|axios|fs|Deno|Bun|window|document|module|exports) ": (
        "A program has no network, files, modules or page. Call tools.<connector>.<tool>(args), and return the answer."
    ),
    r"TypeError: tools\.\S+ is not a function": "A call names both parts: tools.<connector>.<tool>(args).",
    r"EvalError: ": "Code cannot be made from strings. Write it in the program, and read data with JSON.parse.",
    r"TypeError: .*\bBigInt\b": "Integers past 2^53 arrive as BigInt. Convert with String(x) or Number(x).",
    r"SyntaxError: await is only valid": "Make the enclosing function async, or use a for...of loop.",
    r"RangeError: Maximum call stack": "Look for a recursion with no end, or use a loop.",
}


class CodeLines:
    """The code of one run, by lines."""

    def __init__(self, code: str) -> None:
        self._code = code

    def sent_line(self, engine_line: int) -> int:
        """The engine also breaks lines at two Unicode separators, and counts the line that ends the wrapper."""
        return self._sent_lines[min(max(engine_line, 1), len(self._sent_lines)) - 1]

    def explained(self, code: FailureCode, thrown: Thrown) -> Thrown:
        if code == "stalled":
            return replace(thrown, hint="Look for a `new Promise` whose resolve is never called.")
        message, hints = thrown.message, []
        if thrown.line is not None:
            text = _SENT_BREAK.split(self._code)[thrown.line - 1].strip()
            hints.append(f"Line {thrown.line}: {text[:_MAX_SHOWN_LENGTH]}{'…' * (len(text) > _MAX_SHOWN_LENGTH)}")
        hints += [fix for pattern, fix in _FIXES.items() if re.match(pattern, message)]
        return replace(thrown, hint="\n".join(hints) or None)

    @cached_property
    def _sent_lines(self) -> list[int]:
        lines = [1]
        for found in _ENGINE_BREAK.findall(self._code.rstrip()):
            lines.append(lines[-1] + (found in "\r\n"))
        return lines


def out_of_memory(limits: PoolLimits, line: int | None = None) -> Failed:
    message = f"The program used more than {limits.memory_mb} MB of memory (limits.memoryMb)."
    hint = "Look for a loop that never stops adding. Work page by page, and keep only the fields that you need."
    return Failed("memory_exceeded", Thrown(message, line, hint=hint))
