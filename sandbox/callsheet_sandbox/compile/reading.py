"""Reads a program as JavaScript. If it is TypeScript, its types are erased first."""

import sys
from contextlib import suppress

from callsheet_sandbox.compile.syntax import statements, tokens
from callsheet_sandbox.compile.syntax.edits import applied
from callsheet_sandbox.compile.syntax.findings import Role
from callsheet_sandbox.compile.syntax.reader import TOO_DEEP, Mismatch, Reader
from callsheet_sandbox.compile.unsupported import Unsupported

_MAX_FRAMES = 20_000  # A bracket costs about ten. They are all Python's own frames, which take no native stack.
_GLOBAL_VALUES = frozenset({"Infinity", "NaN", "arguments", "inputs", "undefined"})


def read(code: str) -> Reader:
    """It is TypeScript if it is not JavaScript, or if a `<...>` in it plainly holds types. Raises Unsupported.

    The reader is unfinished if there is an error before any TypeScript, since the engine can describe that better.
    """
    as_javascript = _read(code, is_typescript=False)
    if as_javascript.is_finished and not ("<" in code and as_javascript.spans(Role.POSSIBLE_CLOSER)):
        return as_javascript
    as_typescript = _read(code, is_typescript=True)
    if as_javascript.is_finished:
        is_typescript = _holds_types(as_typescript, as_javascript)
    else:
        is_typescript = as_typescript.is_finished or as_typescript.start > as_javascript.start
    if not is_typescript:
        return as_javascript
    if not as_typescript.is_finished:
        raise syntax_error(as_typescript)
    return _read(applied(code, as_typescript.edits), is_typescript=False)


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
        reader.refuse(TOO_DEEP)
    finally:
        sys.setrecursionlimit(usual_limit)
    return reader


def syntax_error(reader: Reader) -> Unsupported:
    found = f"token '{reader.token[:40]}'" if reader.token else "end of input"
    fix = " Correct it, or write the statement without types. If a `<` is a comparison, put that in parentheses."
    return Unsupported(f"SyntaxError: Unexpected {found}.{fix * reader.is_typescript}", reader.line_of(reader.start))


def _holds_types(as_typescript: Reader, as_javascript: Reader) -> bool:
    """Decide for a program that is valid JavaScript, in which `f<T>(x)` is also two comparisons.

    They stay comparisons if they could be meant so, which is when they compare the program's own values.
    """
    variables = as_javascript.noted(Role.VARIABLE, Role.BOUND) | _GLOBAL_VALUES
    functions = as_javascript.noted(Role.FUNCTION, Role.CLASS) - variables
    # A name that is used and never declared is either a built-in class such as `Date`, or an implicit global.
    implicit_globals = {name for name in as_typescript.noted(Role.REFERENCE) - functions if not name[0].isupper()}
    names_a_type = bool(as_typescript.noted(Role.TYPE_NAME) - variables - implicit_globals)

    generics = as_typescript.noted(Role.GENERIC)
    follows_a_function = bool(generics & functions)
    follows_a_constructor = any(text.startswith("new ") and text != "new Date" for text in generics)
    # A program may well have a variable named `number`, but it would not write a comparison with it as `<number>`.
    is_a_keyword_type = any(text[1:-1] in tokens.KEYWORD_TYPES for text in as_typescript.noted(Role.TYPE_ARGUMENTS))
    return names_a_type or follows_a_function or follows_a_constructor or is_a_keyword_type
