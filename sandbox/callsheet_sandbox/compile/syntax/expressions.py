"""Expressions, and the type syntax that can stand among their operators: `as`, `satisfies`, `!` and `<...>`."""

from callsheet_sandbox.compile.syntax import classes, functions, tokens, types
from callsheet_sandbox.compile.syntax.reader import Mismatch, Reader, Role

_WORD_VALUES = tokens.words("this super null true false import")
_STARTERS = _WORD_VALUES | tokens.PREFIX_OPERATORS | tokens.words("( [ { ` / /= < @ function class new")


def is_at_start(reader: Reader) -> bool:
    """Whether an expression can begin with the current token."""
    is_literal = reader.kind in (tokens.NUMBER, tokens.STRING, tokens.PRIVATE_NAME)
    return is_literal or reader.at_identifier or reader.token in _STARTERS


def sequence(reader: Reader, *, allows_in: bool = True, before_colon: bool = False) -> None:
    assignment(reader, allows_in=allows_in, before_colon=before_colon)
    while reader.take(","):
        assignment(reader, allows_in=allows_in, before_colon=before_colon)


def assignment(reader: Reader, *, allows_in: bool = True, before_colon: bool = False) -> None:
    """Read an expression without a comma. `before_colon` says that a conditional is waiting for its `:`."""
    while True:
        first, first_end = reader.token, reader.end
        if first == "yield" and reader.in_generator:
            reader.advance()
            if not reader.on_new_line and (reader.take("*") or is_at_start(reader)):
                continue
            return
        if first in ("(", "<", "async") and functions.arrow(reader, allows_in, before_colon):
            return
        is_identifier = reader.at_identifier
        _binary(reader, 0, allows_in)
        is_lone_name = is_identifier and reader.previous_end == first_end
        if reader.token in tokens.ASSIGNMENT_OPERATORS:
            if is_lone_name:
                reader.notes.append((Role.VARIABLE, first))
            reader.advance()
        elif reader.take("?"):
            assignment(reader, before_colon=True)
            reader.expect(":")
        else:
            if is_lone_name and reader.take("=>"):
                reader.notes.append((Role.VARIABLE, first))
                functions.arrow_body(reader, False, allows_in, before_colon)
            return


def _binary(reader: Reader, floor: int, allows_in: bool) -> None:
    """Read operands for as long as the operators between them bind more tightly than `floor`."""
    start = reader.start
    _unary(reader)
    while (level := _precedence(reader)) > floor:
        if reader.token == "in" and not allows_in:
            return
        if reader.token in ("as", "satisfies"):
            _erase_cast(reader, start)
        else:
            reader.advance()
            _binary(reader, level, allows_in)


def _precedence(reader: Reader) -> int:
    """Gives zero unless the current token is a binary operator."""
    if reader.token == ">" and (operator := tokens.GREATER_THAN_OPERATOR.match(reader.text, reader.start)):
        reader.retake(operator.end())
    elif reader.token in ("as", "satisfies") and (reader.on_new_line or not reader.is_typescript):
        return 0
    return tokens.PRECEDENCE.get(reader.token, 0)


def _erase_cast(reader: Reader, operand_start: int) -> None:
    place = reader.place()
    reader.advance()
    if not reader.take("const"):
        types.read_type(reader)
    # `a + b as T * c` means `(a + b) * c`.
    needs_parentheses = _precedence(reader) > tokens.PRECEDENCE["as"]
    reader.erase_since(place, ")" if needs_parentheses else " ")
    if needs_parentheses:
        reader.insert(operand_start, "(")


def _unary(reader: Reader) -> None:
    while reader.token in tokens.PREFIX_OPERATORS or (reader.token == "await" and _is_await_operator(reader)):
        reader.advance()
    if reader.token == "<" and reader.is_typescript:
        _erase_assertion(reader)
        return
    _chain(reader)
    if reader.token in ("++", "--") and not reader.on_new_line:
        reader.advance()


def _is_await_operator(reader: Reader) -> bool:
    """Outside an async function `await` is a name. Before another name it is a mistake, which the engine explains."""
    if reader.in_async:
        return True
    following = reader.peek()
    return following.is_on_same_line and following.kind == tokens.NAME and following.token not in tokens.PRECEDENCE


def _erase_assertion(reader: Reader) -> None:
    """`<T>x` becomes `(x)`. Without parentheses, `<T>{}` could become a block, and `return <T>` could end its line."""
    place = reader.place()
    reader.advance()
    if not reader.take("const"):
        types.read_type(reader)
    reader.expect(">")
    reader.erase_since(place, "(")
    _unary(reader)
    reader.insert(reader.previous_end, ")")


def _chain(reader: Reader) -> None:
    """Read a value and the accesses and calls after it. Nothing is erased differently for what a `new` applies to."""
    start = reader.start
    while reader.token == "new" and reader.peek().token != ".":
        reader.advance()
    _primary(reader)
    while True:
        token = reader.token
        if token == ".":
            reader.advance()
            reader.take_word()
        elif token == "(":
            reader.take_list(")", _element)
        elif token == "[":
            reader.advance()
            sequence(reader)
            reader.expect("]")
        elif token == "?.":
            _optional_link(reader)
        elif token == "`":
            reader.take_template(sequence)
        elif token == "!" and reader.is_typescript and not reader.on_new_line:
            reader.erase_token()
        elif token in ("<", "<<"):
            end = reader.previous_end
            if not types.erase_type_arguments_in_expression(reader):
                return
            reader.notes.append((Role.GENERIC, reader.text[start:end]))
        else:
            return


def heritage(reader: Reader) -> None:
    """Read what a class extends. Its type arguments may be followed by `{` or `implements`, unlike any others."""
    _chain(reader)
    if reader.token in ("<", "<<") and reader.is_typescript:
        place = reader.place()
        types.type_arguments(reader)
        reader.erase_since(place)


def _optional_link(reader: Reader) -> None:
    reader.advance()
    if reader.token in ("<", "<<"):
        if not types.erase_type_arguments_in_expression(reader) or reader.token != "(":
            raise Mismatch
    elif reader.token not in ("(", "["):
        reader.take_word()


def _primary(reader: Reader) -> None:
    token = reader.token
    if token == "function" or (token == "async" and functions.is_at_async_function(reader)):
        functions.function(reader)
    elif reader.at_identifier:
        reader.take_identifier(Role.REFERENCE)
    elif reader.kind in (tokens.STRING, tokens.NUMBER):
        reader.take_literal()
    elif reader.take("("):
        sequence(reader)
        reader.expect(")")
    elif token == "{":
        reader.take_list("}", object_property)
    elif token == "[":
        reader.take_list("]", _element_or_hole)
    elif token == "`":
        reader.take_template(sequence)
    elif token == "import":
        reader.advance()
    elif token in _WORD_VALUES or token == "new" or reader.kind == tokens.PRIVATE_NAME:
        reader.take_word()  # This `new` is that of `new.target`, and the private name is that of `#name in x`.
    elif token in ("/", "/=") and (found := tokens.REGULAR_EXPRESSION.match(reader.text, reader.start)):
        reader.retake(found.end())
        reader.take_literal()
    elif token == "class":
        classes.class_(reader)
    else:
        classes.refuse_decorator(reader)
        raise Mismatch


def _element(reader: Reader) -> None:
    reader.take("...")
    assignment(reader)


def _element_or_hole(reader: Reader) -> None:
    if reader.token != ",":
        _element(reader)


def object_property(reader: Reader) -> None:
    if reader.token == "...":
        _element(reader)
        return
    is_async, is_generator = functions.method_prefix(reader)
    name, may_be_shorthand = reader.token, reader.at_identifier
    functions.member_name(reader)
    if reader.token in ("(", "<"):
        if not functions.signature_and_body(reader, is_async, is_generator):
            raise Mismatch
    elif reader.take(":"):
        assignment(reader)
    elif not may_be_shorthand:
        raise Mismatch
    else:
        reader.notes.append((Role.REFERENCE, name))
        if reader.take("="):  # The object is the target of an assignment, and this is a default.
            assignment(reader)
