"""Compiles one program. The engine is the judge of syntax: valid JavaScript runs even where the grammar fails."""

import zlib
from collections.abc import Callable

from callsheet_sandbox.compile.erase import erase_types, names_a_type
from callsheet_sandbox.compile.forms import complete, unwrapped
from callsheet_sandbox.compile.source import Source
from callsheet_sandbox.compile.tracing import trace


def candidates(code: str, parses: Callable[[str], bool]) -> list[str]:
    """Texts of a function from the runtime to the program's async function. Raises Unsupported.

    Run the first that the engine accepts. If it accepts none, the first has the error that the author needs to see.
    """
    plain = unwrapped(code)
    data = plain.encode("utf-8", "backslashreplace")  # In a literal, the escape means what the lone surrogate did.
    runtime = f"${zlib.crc32(data):x}"
    while runtime in plain:
        runtime += "_"

    def wrapped(body: str, tail: str = "") -> str:
        return f"{runtime} => async () => {{{body}\n{tail}}}"

    untouched = wrapped(data.decode())
    source = Source(data, is_javascript=False)
    erase_types(source)
    if (source.is_edited or source.root.has_error) and not names_a_type(source) and parses(untouched):
        source = Source(data, is_javascript=True)
    tail = complete(source, runtime)
    trace(source, runtime)
    return [wrapped(source.edited(), tail), untouched]
