"""Compiles one program. It is read, its types are erased, its form is completed, and its promises are traced."""

import zlib
from collections.abc import Callable

from callsheet_sandbox.compile.forms import completed, unwrapped
from callsheet_sandbox.compile.numbers import check_integers
from callsheet_sandbox.compile.reading import read, syntax_error
from callsheet_sandbox.compile.syntax.edits import Edit, applied
from callsheet_sandbox.compile.tracing import traced
from callsheet_sandbox.mentions import may_retry


def candidates(code: str, parses: Callable[[str], bool], *, is_saved: bool = False) -> list[str]:
    """Texts of a function from the runtime to the program's async function. Raises Unsupported.

    Run the first that the engine accepts. If it accepts none, the first has the error that the author needs to see.
    For a saved program, a function that takes its own globals comes in between.
    """
    plain = unwrapped(code)
    data = plain.encode("utf-8", "backslashreplace")  # In a literal, the escape means what the lone surrogate did.
    runtime = f"${zlib.crc32(data):x}"
    while runtime in plain:
        runtime += "_"

    reader = read(data.decode())
    form_edits, tail = completed(reader, runtime)

    def wrapped(edits: list[Edit], tail: str = "") -> str:
        body = applied(reader.text, reader.edits + edits)
        return f"{runtime} => {'(inputs, tools, globalThis) => ' * is_saved}async () => {{{body}\n{tail}}}"

    if not reader.is_finished:
        # What could not be read is never run, so the engine gets it only if it is sure to refuse it.
        malformed = wrapped(form_edits, tail)
        if parses(malformed):
            raise syntax_error(reader)
        return [malformed, malformed]
    check_integers(reader)
    tracing_edits = traced(reader, runtime, follows_awaits=is_saved or may_retry(code))
    return [wrapped([*tracing_edits, *form_edits], tail), wrapped([])]
