"""Reads a program as JavaScript or as TypeScript, and gives it as JavaScript with every semicolon written out."""

import sys
from contextlib import suppress
from typing import NamedTuple

from callsheet_sandbox.compile.source import Unsupported
from callsheet_sandbox.compile.syntax import statements, tokens
from callsheet_sandbox.compile.syntax.edits import applied
from callsheet_sandbox.compile.syntax.reader import Mismatch, Reader, Role

_MAX_FRAMES = 20_000  # A bracket costs about ten. They are all Python's own frames, which take no native stack.
_GLOBAL_VALUES = frozenset({"Infinity", "NaN", "arguments", "inputs", "undefined"})


class Erased(NamedTuple):
    javascript: bytes
    outline: bytes  # This is as long as `javascript`, with whatever the tree's grammar could misread masked.


class MalformedJavaScript(Unsupported):
    """The program has an error before any TypeScript, so the engine can describe that error better."""


def erase(code: str, *, may_have_generic_call: bool) -> Erased:
    """It is TypeScript if it is not JavaScript, or if a `<...>` in it plainly holds types. Raises Unsupported."""
    reader = _read(code, is_typescript=False)
    if not reader.is_finished or may_have_generic_call:
        as_javascript, as_typescript = reader, _read(code, is_typescript=True)
        if as_javascript.is_finished:
            reader = as_typescript if _holds_types(as_typescript, as_javascript) else as_javascript
        elif as_typescript.is_finished or as_typescript.start > as_javascript.start:
            reader = as_typescript
    if not reader.is_finished:
        raise _syntax_error(reader)
    # Since every semicolon is written, the grammar needs no line breaks, and without them it cannot imply a wrong one.
    outline = applied(code, reader.edits + reader.masks).replace("\n", " ")
    return Erased(applied(code, reader.edits).encode(), outline.encode())


def _read(code: str, *, is_typescript: bool) -> Reader:
    """The reader stops at the first token that does not fit. Raises Unsupported."""
    reader = Reader(code, is_typescript=is_typescript)
    usual_limit = sys.getrecursionlimit()
    sys.setrecursionlimit(_MAX_FRAMES)
    try:
        with suppress(Mismatch):
            statements.program(reader)
            reader.is_finished = True
    except RecursionError:
        reader.refuse("The program is nested too deeply. Move its inner parts into variables.")
    finally:
        sys.setrecursionlimit(usual_limit)
    return reader


def _syntax_error(reader: Reader) -> Unsupported:
    found = f"token '{reader.token[:40]}'" if reader.token else "end of input"
    message, line = f"SyntaxError: Unexpected {found}.", reader.line_of(reader.start)
    if not reader.is_typescript:
        return MalformedJavaScript(message, line)
    fix = "Correct it, or write the statement without types. If a `<` is a comparison, put that in parentheses."
    return Unsupported(f"{message} {fix}", line)


def _holds_types(as_typescript: Reader, as_javascript: Reader) -> bool:
    """Decide for a program that is valid JavaScript, in which `f<T>(x)` is also two comparisons.

    They stay comparisons if they could be meant so, which is when they compare the program's own values.
    """
    variables = as_javascript.noted(Role.VARIABLE) | _GLOBAL_VALUES
    functions = as_javascript.noted(Role.FUNCTION) - variables
    # A name that is used and never declared is either a built-in class such as `Date`, or an implicit global.
    implicit_globals = {name for name in as_typescript.noted(Role.REFERENCE) - functions if not name[0].isupper()}
    names_a_type = bool(as_typescript.noted(Role.TYPE_NAME) - variables - implicit_globals)

    generics = as_typescript.noted(Role.GENERIC)
    follows_a_function = bool(generics & functions)
    follows_a_constructor = any(text.startswith("new ") and text != "new Date" for text in generics)
    # A program may well have a variable named `number`, but it would not write a comparison with it as `<number>`.
    is_a_keyword_type = any(text[1:-1] in tokens.KEYWORD_TYPES for text in as_typescript.noted(Role.TYPE_ARGUMENTS))
    return names_a_type or follows_a_function or follows_a_constructor or is_a_keyword_type
