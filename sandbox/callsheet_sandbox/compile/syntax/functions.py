"""Functions, arrows and methods, with their parameters and the patterns in those."""

from callsheet_sandbox.compile.syntax import classes, expressions, statements, tokens, types
from callsheet_sandbox.compile.syntax.findings import Function, Role
from callsheet_sandbox.compile.syntax.reader import Mismatch, Reader

_PARAMETER_MODIFIERS = tokens.words("public private protected readonly override")


def is_at_async_function(reader: Reader) -> bool:
    following = reader.peek()
    return reader.token == "async" and following.token == "function" and following.is_on_same_line


def function(reader: Reader, *, may_be_overload: bool = False) -> str | None:
    """Read a function from its first keyword. Gives its name, which may be empty, or None if it had no body."""
    start = reader.start
    is_async = reader.take("async")
    reader.expect("function")
    is_generator = reader.take("*")
    name = reader.take_identifier(Role.FUNCTION) if reader.at_identifier else ""
    if signature_and_body(reader, start, is_async, is_generator):
        return name
    if not may_be_overload:
        raise Mismatch
    return None


def signature_and_body(
    reader: Reader, start: int, is_async: bool, is_generator: bool, *, leads_member: bool = False
) -> bool:
    """Read from the end of a function's name, and say whether it had a body. Only TypeScript can leave that out."""
    outer = reader.in_async, reader.in_generator
    reader.in_async, reader.in_generator = is_async, is_generator
    types.erase_type_parameters(reader)
    list_start = reader.start
    required = parameters(reader)
    list_span = list_start, reader.previous_end
    types.erase_return_type(reader)
    has_body = reader.token == "{" or not reader.is_typescript
    if has_body:
        statements.block(reader)
        if not is_generator:
            reader.note_function(Function(start, reader.previous_end, is_async, required, list_span, leads_member))
    reader.in_async, reader.in_generator = outer
    return has_body


def arrow(reader: Reader, allows_in: bool, before_colon: bool) -> bool:
    """Read an arrow function that begins with `(`, `<` or `async`, if one is here."""
    start, is_async = reader.start, reader.token == "async"
    required: list[str] = []
    has_read_body = False

    def head(reader: Reader) -> None:
        nonlocal required, has_read_body
        required, has_return_type = _arrow_head(reader)
        # In `a ? (b) : c => d`, the `: c` is a return type only if another colon is left for the conditional.
        if has_read_body := has_return_type and before_colon:
            arrow_body(reader, start, is_async, required, allows_in, before_colon)
            if reader.token != ":":
                raise Mismatch

    if not reader.attempt("arrow before a colon" if before_colon else "arrow", head):
        return False
    if not has_read_body:
        arrow_body(reader, start, is_async, required, allows_in, before_colon)
    return True


def _arrow_head(reader: Reader) -> tuple[list[str], bool]:
    """Read through the `=>`. Gives what `parameters` gives, and whether there was a return type.

    No line break may come after `async` or `return`, or before `=>`. So the parentheses move outwards, and take in the
    line breaks of the erased types.
    """
    if reader.take("async"):
        if reader.on_new_line:
            raise Mismatch
        if reader.at_identifier:
            name = reader.take_identifier(Role.BOUND)
            reader.expect("=>")
            return [name], False
    if reader.token == "<":
        types.erase_type_parameters(reader, "(")
        reader.replace(reader.start, reader.end, " ")
    required = parameters(reader)
    closer = reader.previous_end - 1
    has_return_type = reader.token == ":"
    if has_return_type:
        types.erase_return_type(reader)
        reader.replace(closer, closer + 1, " ")
        reader.insert(reader.start, ")")
    reader.expect("=>")
    return required, has_return_type


def arrow_body(
    reader: Reader, start: int, is_async: bool, required: list[str], allows_in: bool, before_colon: bool
) -> None:
    outer = reader.in_async, reader.in_generator
    reader.in_async, reader.in_generator = is_async, False
    if reader.token == "{":
        statements.block(reader)
    else:
        expressions.assignment(reader, allows_in=allows_in, before_colon=before_colon)
    reader.in_async, reader.in_generator = outer
    reader.note_function(Function(start, reader.previous_end, is_async, required))


def parameters(reader: Reader, properties: list[str] | None = None) -> list[str]:
    """Read a list in parentheses, and give `Function.required`.

    A constructor passes `properties`, to get the names of its parameter properties.
    """
    reader.expect("(")
    if reader.token == "this" and reader.is_typescript:
        place = reader.place()
        reader.advance()
        types.erase_annotation(reader)
        if reader.token != ")":
            reader.expect(",")
        reader.erase_since(place)
    required, are_all_required = [], True
    while reader.token != ")":
        first = reader.token
        has_default = _parameter(reader, properties)
        if are_all_required := are_all_required and not has_default and first != "...":
            required.append(first)
        if not reader.take(","):
            break
    reader.expect(")")
    return required


def _parameter(reader: Reader, properties: list[str] | None) -> bool:
    """Say whether it has a default."""
    classes.refuse_decorator(reader)
    if properties is not None and _erase_parameter_modifiers(reader):
        properties.append(reader.token)
    reader.take("...")
    pattern(reader)
    if reader.token == "?" and reader.is_typescript:
        reader.erase_token()
    types.erase_annotation(reader)
    if has_default := reader.take("="):
        expressions.assignment(reader)
    return has_default


def _erase_parameter_modifiers(reader: Reader) -> bool:
    start = reader.start
    while reader.is_typescript and reader.token in _PARAMETER_MODIFIERS and reader.peek().is_identifier:
        reader.erase_token()
    return reader.start != start


def pattern(reader: Reader, role: Role = Role.BOUND) -> None:
    """Read what a declaration or a parameter binds. The role is that of a name that stands alone."""
    if reader.token == "[":
        reader.take_list("]", _pattern_element)
    elif reader.token == "{":
        reader.take_list("}", _pattern_property)
    else:
        reader.take_identifier(role)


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
    if reader.kind == tokens.NAME:
        reader.advance()
    elif reader.take("["):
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
