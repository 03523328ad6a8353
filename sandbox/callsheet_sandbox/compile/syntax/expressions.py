"""Expressions, and the type syntax that can stand among their operators: `as`, `satisfies`, `!` and `<...>`."""

import re

from callsheet_sandbox.compile.syntax import classes, functions, tokens, types
from callsheet_sandbox.compile.syntax.findings import Role
from callsheet_sandbox.compile.syntax.reader import Mismatch, Reader

_WORD_VALUES = tokens.words("this super null true false import")
_STARTERS = _WORD_VALUES | tokens.PREFIX_OPERATORS | tokens.words("( [ { ` / /= < @ function class new")
_REFERENCE = Role.REFERENCE  # It is slow to look a member up, and this one is needed for every name.
_LINKS = tokens.words(". ( [ ?. ` ! < <<")
_STARTERS_OF_OTHER_VALUES = tokens.words("this super import function class new / /=")
_CONSTRUCTOR_CHECK = re.compile(r"Promise\s*[!=]==?.*\.constructor|.*\.constructor\s*[!=]==?\s*Promise", re.DOTALL)


def is_at_start(reader: Reader) -> bool:
    """Whether an expression can begin with the current token."""
    is_literal = reader.kind in (tokens.NUMBER, tokens.STRING, tokens.PRIVATE_NAME)
    return is_literal or reader.at_identifier or reader.token in _STARTERS


def sequence(reader: Reader, *, allows_in: bool = True, before_colon: bool = False) -> None:
    assignment(reader, allows_in=allows_in, before_colon=before_colon)
    while reader.token == ",":
        reader.advance()
        assignment(reader, allows_in=allows_in, before_colon=before_colon)


def assignment(reader: Reader, *, allows_in: bool = True, before_colon: bool = False) -> None:
    """Read an expression without a comma. `before_colon` says that a conditional is waiting for its `:`."""
    while True:
        first, kind, start, first_end = reader.token, reader.kind, reader.start, reader.end
        if first == "yield" and reader.in_generator:
            reader.advance()
            if not reader.on_new_line and (reader.take("*") or is_at_start(reader)):
                continue
            return
        if first in ("(", "<", "async") and functions.arrow(reader, allows_in, before_colon):
            return
        _unary(reader)
        if reader.token in tokens.CLOSERS:
            return
        _operations(reader, start, 0, allows_in)
        is_lone_name = reader.previous_end == first_end and kind == tokens.NAME and first not in tokens.RESERVED
        if reader.token in tokens.ASSIGNMENT_OPERATORS:
            if is_lone_name:
                reader.note_since(start, Role.BOUND)
            reader.advance()
        elif reader.take("?"):
            assignment(reader, before_colon=True)
            reader.expect(":")
        else:
            if is_lone_name and reader.token == "=>":
                reader.note_since(start, Role.BOUND)
                reader.advance()
                functions.arrow_body(reader, start, False, [first], allows_in, before_colon)
            return


def _operations(reader: Reader, start: int, floor: int, allows_in: bool) -> None:
    """After an operand, read more for as long as the operators between them bind more tightly than `floor`."""
    while (level := _precedence(reader)) > floor:
        operator, operator_start = reader.token, reader.start
        if operator == "in" and not allows_in:
            return
        if operator in ("as", "satisfies"):
            _erase_cast(reader, start)
            continue
        left_end = reader.previous_end
        reader.advance()
        if operator[-1] == ">" and (reader.token in ("(", "`", "/", "/=") or reader.on_new_line):
            reader.note_since(operator_start, Role.POSSIBLE_CLOSER)
        right_start = reader.start
        _unary(reader)
        _operations(reader, right_start, level, allows_in)
        if level == tokens.PRECEDENCE["=="]:
            _note_constructor_check(reader, (start, left_end), (right_start, reader.previous_end))


def _note_constructor_check(reader: Reader, left: tuple[int, int], right: tuple[int, int]) -> None:
    for start, end in (left, right):
        is_promise = end - start == len("Promise") and reader.text.startswith("Promise", start)
        if is_promise and _CONSTRUCTOR_CHECK.fullmatch(reader.text, left[0], right[1]):
            reader.notes.append((Role.PROMISE_OF_CHECK, start, end))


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


def _unary(reader: Reader) -> bool:
    """Say whether the operand is of a kind that `Role.AWAITED` names."""
    token = reader.token
    if token in tokens.PREFIX_OPERATORS or (token == "await" and _is_await_operator(reader)):
        reader.advance()
        start = reader.start
        if _unary(reader) and token == "await":
            reader.note_since(start, Role.AWAITED)
        return token not in ("++", "--")
    if token == "<" and reader.is_typescript:
        _erase_assertion(reader)
        return True
    is_plain = _chain(reader)
    if reader.token in ("++", "--") and not reader.on_new_line:
        reader.advance()
        return False
    return is_plain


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


def _chain(reader: Reader) -> bool:
    """Read a value and the accesses and calls after it, and say what `_unary` says."""
    start, open_news = reader.start, 0  # Each `new` ends at the first list of arguments that is left.
    while reader.token == "new" and reader.peek().token != ".":
        open_news += 1
        reader.advance()
    is_plain = _primary(reader)
    while (token := reader.token) in _LINKS:
        if token == ".":
            reader.advance()
            reader.take_word()
        elif token == "(":
            reader.take_list(")", _element)
            if open_news:
                open_news, is_plain = open_news - 1, False
                continue
        elif token == "[":
            reader.advance()
            sequence(reader)
            reader.expect("]")
        elif token == "?.":
            _optional_link(reader)
        elif token == "`":
            reader.take_template(sequence)
        elif token == "!":
            if not reader.is_typescript or reader.on_new_line:
                break
            reader.erase_token()
        else:
            end = reader.previous_end
            if not types.erase_type_arguments_in_expression(reader):
                break
            reader.notes.append((Role.GENERIC, start, end))
        is_plain = True
    return is_plain and not open_news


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


def _primary(reader: Reader) -> bool:
    """Say what `_unary` says."""
    token, kind, start = reader.token, reader.kind, reader.start
    if token == "function" or (token == "async" and functions.is_at_async_function(reader)):
        functions.function(reader)
        return False
    if kind == tokens.NAME and token not in tokens.RESERVED:
        reader.notes.append((_REFERENCE, start, reader.end))
        reader.advance()
    elif kind == tokens.STRING or kind == tokens.NUMBER:
        reader.take_literal()
    elif token == "(":
        _parenthesized(reader)
    elif token == "{":
        reader.take_list("}", object_property)
    elif token == "[":
        reader.take_list("]", _element_or_hole)
    elif token == "`":
        reader.take_template(sequence)
    elif token == "import":
        reader.advance()
        if reader.token != ".":
            reader.note_since(start, Role.IMPORT)
    elif token in _WORD_VALUES or token == "new" or kind == tokens.PRIVATE_NAME:
        reader.advance()  # This `new` is that of `new.target`, and the private name is that of `#name in x`.
    elif token in ("/", "/=") and (found := tokens.REGULAR_EXPRESSION.match(reader.text, reader.start)):
        reader.retake(found.end())
        reader.advance()
    elif token == "class":
        classes.class_(reader)
    else:
        classes.refuse_decorator(reader)
        raise Mismatch
    return token not in _STARTERS_OF_OTHER_VALUES


def _parenthesized(reader: Reader) -> None:
    start = reader.start
    reader.advance()
    inner_start = reader.start
    sequence(reader)
    if reader.function_since(inner_start):
        reader.function_span = start, reader.end
    reader.expect(")")


def _element(reader: Reader) -> None:
    if reader.token == "...":
        reader.advance()
    assignment(reader)


def _element_or_hole(reader: Reader) -> None:
    if reader.token != ",":
        _element(reader)


def object_property(reader: Reader) -> None:
    if reader.token == "...":
        _element(reader)
        return
    start = reader.start
    is_async, is_generator = functions.method_prefix(reader)
    may_be_shorthand = reader.at_identifier
    functions.member_name(reader)
    if reader.token == ":":
        reader.advance()
        assignment(reader)
    elif reader.token in ("(", "<"):
        if not functions.signature_and_body(reader, start, is_async, is_generator):
            raise Mismatch
    elif not may_be_shorthand:
        raise Mismatch
    else:
        reader.note_since(start, _REFERENCE)
        if reader.take("="):  # The object is the target of an assignment, and this is a default.
            assignment(reader)
