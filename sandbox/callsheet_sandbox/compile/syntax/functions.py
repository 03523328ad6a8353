"""Functions, arrows and methods, with their parameters and the patterns in those."""

from callsheet_sandbox.compile.syntax import classes, expressions, statements, tokens, types
from callsheet_sandbox.compile.syntax.reader import Mismatch, Reader, Role

_PARAMETER_MODIFIERS = tokens.words("public private protected readonly override")


def is_at_async_function(reader: Reader) -> bool:
    following = reader.peek()
    return reader.token == "async" and following.token == "function" and following.is_on_same_line


def function(reader: Reader, *, may_be_overload: bool = False) -> bool:
    """Read a function from its first keyword, and say whether it had a body."""
    is_async = reader.take("async")
    reader.expect("function")
    is_generator = reader.take("*")
    if reader.at_identifier:
        reader.take_identifier(Role.FUNCTION)
    has_body = signature_and_body(reader, is_async, is_generator)
    if not has_body and not may_be_overload:
        raise Mismatch
    return has_body


def signature_and_body(reader: Reader, is_async: bool, is_generator: bool) -> bool:
    """Read from the end of a function's name, and say whether it had a body. Only TypeScript can leave that out."""
    outer = reader.in_async, reader.in_generator
    reader.in_async, reader.in_generator = is_async, is_generator
    types.erase_type_parameters(reader)
    parameters(reader)
    types.erase_return_type(reader)
    has_body = reader.token == "{" or not reader.is_typescript
    if has_body:
        statements.block(reader)
    reader.in_async, reader.in_generator = outer
    return has_body


def arrow(reader: Reader, allows_in: bool, before_colon: bool) -> bool:
    """Read an arrow function that begins with `(`, `<` or `async`, if one is here."""
    is_async = reader.token == "async"
    has_return_type = False

    def head(reader: Reader) -> None:
        nonlocal has_return_type
        has_return_type = _arrow_head(reader)

    def head_and_doubtful_body(reader: Reader) -> None:
        head(reader)
        # In `a ? (b) : c => d`, the `: c` is a return type only if another colon is left for the conditional.
        if has_return_type:
            arrow_body(reader, is_async, allows_in, before_colon)
            if reader.token != ":":
                raise Mismatch

    if not reader.attempt(f"arrow {before_colon}", head_and_doubtful_body if before_colon else head):
        return False
    if not (before_colon and has_return_type):
        arrow_body(reader, is_async, allows_in, before_colon)
    return True


def _arrow_head(reader: Reader) -> bool:
    """Read through the `=>`, and say whether there was a return type.

    No line break may come after `async` or `return`, or before `=>`. So the parentheses move outwards, and take in the
    line breaks of the erased types.
    """
    if reader.take("async"):
        if reader.on_new_line:
            raise Mismatch
        if reader.at_identifier:
            reader.take_identifier(Role.VARIABLE)
            reader.expect("=>")
            return False
    if reader.token == "<":
        types.erase_type_parameters(reader, "(")
        reader.replace(reader.start, reader.end, " ")
    parameters(reader)
    closer = reader.previous_end - 1
    has_return_type = reader.token == ":"
    if has_return_type:
        types.erase_return_type(reader)
        reader.replace(closer, closer + 1, " ")
        reader.insert(reader.start, ")")
    reader.expect("=>")
    return has_return_type


def arrow_body(reader: Reader, is_async: bool, allows_in: bool, before_colon: bool) -> None:
    outer = reader.in_async, reader.in_generator
    reader.in_async, reader.in_generator = is_async, False
    if reader.token == "{":
        statements.block(reader)
    else:
        expressions.assignment(reader, allows_in=allows_in, before_colon=before_colon)
    reader.in_async, reader.in_generator = outer


def parameters(reader: Reader, properties: list[str] | None = None) -> None:
    """Read a list in parentheses. A constructor passes `properties`, to get the names of its parameter properties."""
    reader.expect("(")
    if reader.token == "this" and reader.is_typescript:
        place = reader.place()
        reader.advance()
        types.erase_annotation(reader)
        if reader.token != ")":
            reader.expect(",")
        reader.erase_since(place)
    while reader.token != ")":
        _parameter(reader, properties)
        if not reader.take(","):
            break
    reader.expect(")")


def _parameter(reader: Reader, properties: list[str] | None) -> None:
    classes.refuse_decorator(reader)
    if properties is not None and _erase_parameter_modifiers(reader):
        properties.append(reader.token)
    reader.take("...")
    pattern(reader)
    if reader.token == "?" and reader.is_typescript:
        reader.erase_token()
    types.erase_annotation(reader)
    if reader.take("="):
        expressions.assignment(reader)


def _erase_parameter_modifiers(reader: Reader) -> bool:
    start = reader.start
    while reader.is_typescript and reader.token in _PARAMETER_MODIFIERS and reader.peek().is_identifier:
        reader.erase_token()
    return reader.start != start


def pattern(reader: Reader) -> None:
    """Read what a declaration or a parameter binds."""
    if reader.token == "[":
        reader.take_list("]", _pattern_element)
    elif reader.token == "{":
        reader.take_list("}", _pattern_property)
    else:
        reader.take_identifier(Role.VARIABLE)


def _pattern_element(reader: Reader) -> None:
    if reader.token != ",":
        reader.take("...")
        pattern(reader)
        if reader.take("="):
            expressions.assignment(reader)


def _pattern_property(reader: Reader) -> None:
    is_shorthand = reader.token == "..." or (reader.at_identifier and reader.peek().token != ":")
    if not is_shorthand:
        member_name(reader)
        reader.expect(":")
    _pattern_element(reader)


def member_name(reader: Reader) -> None:
    if reader.take("["):
        expressions.assignment(reader)
        reader.expect("]")
    elif reader.kind in (tokens.STRING, tokens.NUMBER):
        reader.take_literal()
    else:
        reader.take_word()


def is_before_member_name(reader: Reader) -> bool:
    """Whether the current word modifies a member. If not, it is the member's name."""
    following = reader.peek()
    if not following.is_on_same_line and reader.token not in ("get", "set", "static"):
        return False
    if following.token == "*":
        return reader.token not in ("get", "set")
    return following.token == "[" or following.kind in (tokens.NAME, tokens.PRIVATE_NAME, tokens.STRING, tokens.NUMBER)


def method_prefix(reader: Reader) -> tuple[bool, bool]:
    """Take any `async`, `get`, `set` or `*`, and say whether the method is async and whether it is a generator."""
    is_async = False
    if reader.token in ("async", "get", "set") and is_before_member_name(reader):
        is_async = reader.token == "async"
        reader.advance()
    return is_async, reader.take("*")
