"""Compiles one program. It is read, its types are erased, its form is completed, and its promises are traced."""

import zlib
from collections.abc import Callable

from callsheet_sandbox.compile import doubts
from callsheet_sandbox.compile.erase import MalformedJavaScript, erase
from callsheet_sandbox.compile.forms import complete, unwrapped
from callsheet_sandbox.compile.numbers import check_integers
from callsheet_sandbox.compile.source import Source
from callsheet_sandbox.compile.tracing import trace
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

    def wrapped(body: str, tail: str = "") -> str:
        return f"{runtime} => {'(inputs, tools, globalThis) => ' * is_saved}async () => {{{body}\n{tail}}}"

    try:
        source = read(data)
    except MalformedJavaScript:
        # What could not be read is never run, so the engine gets it only if it is sure to refuse it.
        source = Source(data)
        tail = complete(source, runtime)
        malformed = wrapped(source.edited(), tail)
        if parses(malformed):
            raise
        return [malformed, malformed]
    check_integers(source)
    tail = complete(source, runtime)
    trace(source, runtime, follows_awaits=is_saved or may_retry(code))
    return [wrapped(source.edited(), tail), wrapped(source.data.decode())]


def read(data: bytes) -> Source:
    """Give the program as JavaScript, with its tree. Raises Unsupported."""
    source = Source(data)
    is_plain = doubts.is_plain_javascript(source)
    may_have_generic_call = doubts.may_have_generic_call(source) if is_plain else b"<" in data
    if is_plain and not may_have_generic_call:
        return source
    erased = erase(data.decode(), may_have_generic_call=may_have_generic_call)
    return Source(erased.javascript, erased.outline)
