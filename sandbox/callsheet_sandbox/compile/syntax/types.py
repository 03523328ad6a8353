"""Types. Where a type ends, and whether `<...>` holds types at all, changes a program, so they are read exactly."""

from callsheet_sandbox.compile.syntax import expressions, functions, tokens
from callsheet_sandbox.compile.syntax.findings import Role
from callsheet_sandbox.compile.syntax.reader import Mismatch, Reader


def erase_annotation(reader: Reader) -> None:
    """Erase `: T`, if it is here."""
    if reader.token == ":" and reader.is_typescript:
        place = reader.place()
        reader.advance()
        read_type(reader)
        reader.erase_since(place)


def erase_return_type(reader: Reader) -> None:
    if reader.token == ":" and reader.is_typescript:
        place = reader.place()
        reader.advance()
        _return_type(reader)
        reader.erase_since(place)


def erase_type_parameters(reader: Reader, replacement: str = " ") -> None:
    if reader.token == "<" and reader.is_typescript:
        place = reader.place()
        reader.take_list(">", _type_parameter)
        reader.erase_since(place, replacement)


def erase_type_arguments_in_expression(reader: Reader) -> bool:
    """Erase the `<...>` here if TypeScript takes it for type arguments. If not, its `<` is an operator."""
    place = reader.place()
    if not reader.is_typescript or not reader.attempt("type arguments", _type_arguments_in_expression):
        return False
    reader.note_since(place.start, Role.TYPE_ARGUMENTS)
    reader.erase_since(place)
    return True


def _type_arguments_in_expression(reader: Reader) -> None:
    type_arguments(reader)
    closes_with_longer_operator = reader.text.startswith((">", "="), reader.previous_end)  # as in `a < b >= c`
    if closes_with_longer_operator or not _may_follow_type_arguments(reader):
        raise Mismatch


def _may_follow_type_arguments(reader: Reader) -> bool:
    if reader.token in ("(", "`"):
        return True
    if reader.token in ("+", "-", "<", ">"):
        return False
    return reader.on_new_line or reader.token in tokens.PRECEDENCE or not expressions.is_at_start(reader)


def type_arguments(reader: Reader) -> None:
    reader.retake(reader.start + 1)  # `<<` opens the list and a generic function type.
    if reader.peek().token == ">":
        raise Mismatch
    reader.take_list(">", read_type)


def _type_parameter(reader: Reader) -> None:
    while reader.token in ("const", "in", "out") and reader.peek().is_identifier:
        reader.advance()
    reader.take_identifier()
    if reader.take("extends"):
        read_type(reader)
    if reader.take("="):
        read_type(reader)


def read_type(reader: Reader, *, allows_conditional: bool = True) -> None:
    if _function_type(reader):
        return
    reader.take("|")
    reader.take("&")
    _operand(reader, allows_conditional)
    while reader.take("|") or reader.take("&"):
        reader.take("&")
        _operand(reader, allows_conditional)
    if allows_conditional and reader.token == "extends" and not reader.on_new_line:
        reader.advance()
        read_type(reader, allows_conditional=False)
        reader.expect("?")
        read_type(reader)
        reader.expect(":")
        read_type(reader)


def _function_type(reader: Reader) -> bool:
    if reader.token == "abstract" and reader.peek().token == "new":
        reader.advance()
    if reader.take("new") or reader.token == "<":
        _function_type_head(reader)
    elif reader.token != "(" or not reader.attempt("function type", _function_type_head):
        return False
    _return_type(reader)
    return True


def _function_type_head(reader: Reader) -> None:
    erase_type_parameters(reader)
    functions.parameters(reader)
    reader.expect("=>")


def _return_type(reader: Reader) -> None:
    """A return type may also be a predicate: `x is T`, `asserts x` or `asserts x is T`."""
    if reader.kind == tokens.NAME:
        following = reader.peek()
        if following.is_on_same_line and following.token == "is":
            reader.advance()
            reader.advance()
        elif following.is_on_same_line and reader.token == "asserts" and following.kind == tokens.NAME:
            reader.advance()
            reader.advance()
            if not reader.take("is"):
                return
    read_type(reader)


def _operand(reader: Reader, allows_conditional: bool) -> None:
    while reader.token in ("keyof", "readonly", "unique"):
        reader.advance()
    if reader.take("infer"):
        reader.take_identifier()
        if reader.token == "extends":
            reader.attempt("constraint", lambda reader: _infer_constraint(reader, allows_conditional))
        return
    _primary(reader)
    while reader.token == "[" and not reader.on_new_line:
        reader.advance()
        if reader.token != "]":
            read_type(reader)
        reader.expect("]")


def _infer_constraint(reader: Reader, allows_conditional: bool) -> None:
    reader.expect("extends")
    read_type(reader, allows_conditional=False)
    if allows_conditional and reader.token == "?":
        raise Mismatch  # The `extends` belongs to a conditional type.


def _primary(reader: Reader) -> None:
    token = reader.token
    if reader.kind in (tokens.STRING, tokens.NUMBER) or token in ("true", "false", "null", "void", "this"):
        reader.advance()
    elif token == "-" and reader.peek().kind == tokens.NUMBER:
        reader.advance()
        reader.advance()
    elif token in tokens.KEYWORD_TYPES and reader.peek().token != ".":
        reader.take_identifier(Role.TYPE_NAME)  # It takes no arguments, so `n as number < 3` is a comparison.
    elif token == "`":
        reader.take_template(read_type)
    elif token == "{":
        object_type(reader)
    elif token == "[":
        reader.take_list("]", _tuple_element)
    elif reader.take("("):
        read_type(reader)
        reader.expect(")")
    else:
        reference(reader)


def reference(reader: Reader) -> None:
    """Read a name such as `A.B<C>`, `typeof a.b` or `import("a").B`."""
    start = reader.start
    is_query = reader.take("typeof")
    if is_query:
        reader.note_since(start, Role.TYPE_NAME)
    if reader.take("import"):
        if reader.token != "(":
            raise Mismatch
        reader.take_list(")", read_type)
    elif not (is_query and reader.take("this")):
        start = reader.start
        reader.take_identifier()
        if reader.token != ".":
            reader.note_since(start, Role.TYPE_NAME)
    while reader.take("."):
        if reader.kind == tokens.PRIVATE_NAME and not is_query:
            raise Mismatch
        reader.take_word()
    if reader.token in ("<", "<<") and not reader.on_new_line:
        type_arguments(reader)


def _tuple_element(reader: Reader) -> None:
    reader.take("...")
    if reader.kind == tokens.NAME:
        reader.attempt("label", _tuple_label)
    reader.take("...")
    read_type(reader)
    reader.take("?")


def _tuple_label(reader: Reader) -> None:
    reader.advance()
    reader.take("?")
    reader.expect(":")


def object_type(reader: Reader) -> None:
    reader.expect("{")
    while not reader.take("}"):
        _member(reader)
        if not reader.take(","):
            reader.end_statement()


def _member(reader: Reader) -> None:
    if reader.take("+") or reader.take("-"):
        reader.expect("readonly")
    while reader.token in ("readonly", "get", "set") and functions.is_before_member_name(reader):
        reader.advance()
    if is_at_index_signature(reader):
        index_signature(reader)
        return
    if reader.token == "[" and reader.peek(2).token == "in":
        _mapped_key(reader)
    elif reader.token not in ("(", "<"):
        functions.member_name(reader)
    reader.take("?")
    if reader.token in ("(", "<"):
        erase_type_parameters(reader)
        functions.parameters(reader)
        erase_return_type(reader)
    else:
        erase_annotation(reader)


def _mapped_key(reader: Reader) -> None:
    reader.expect("[")
    reader.take_identifier()
    reader.expect("in")
    read_type(reader)
    if reader.take("as"):
        read_type(reader)
    reader.expect("]")
    if reader.take("+") or reader.take("-"):
        reader.expect("?")


def is_at_index_signature(reader: Reader) -> bool:
    return reader.token == "[" and reader.peek().is_identifier and reader.peek(2).token == ":"


def index_signature(reader: Reader) -> None:
    reader.expect("[")
    reader.take_identifier()
    erase_annotation(reader)
    reader.take(",")
    reader.expect("]")
    erase_annotation(reader)
