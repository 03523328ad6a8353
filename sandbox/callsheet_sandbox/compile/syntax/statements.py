"""The statements of JavaScript."""

from collections.abc import Callable

from callsheet_sandbox.compile.syntax import classes, declarations, expressions, functions, tokens, types
from callsheet_sandbox.compile.syntax.edits import Edit
from callsheet_sandbox.compile.syntax.findings import Role, Statement
from callsheet_sandbox.compile.syntax.reader import Mismatch, Reader

Enums = dict[str, list[str]]  # These are the enums that one block has declared so far, with their members' names.

OTHER = Statement()


def program(reader: Reader) -> None:
    enums: Enums = {}
    reader.advance()
    while reader.kind != tokens.END:
        reader.top_start = reader.start
        is_last_object = reader.token == "{" and reader.attempt("last object", _last_object)
        if not is_last_object and (found := statement(reader, enums)):
            reader.statements.append(found)


def _last_object(reader: Reader) -> None:
    """A program may end with an object as its answer, where JavaScript would see a block."""
    if reader.peek(2).token == "(":
        raise Mismatch  # `{ if (a) {} }` is a block, though it could be an object with a method.
    start = reader.start
    reader.take_list("}", _property_without_default)
    end = reader.previous_end
    reader.edits.append(Edit(start, end, "(", ")"))
    reader.end_statement()
    if reader.kind != tokens.END:
        raise Mismatch
    reader.statements.append(Statement(expression=(start, end)))


def _property_without_default(reader: Reader) -> None:
    if reader.peek().token == "=":
        raise Mismatch  # `{ a = 1 }` is a block.
    expressions.object_property(reader)


def block(reader: Reader) -> None:
    reader.expect("{")
    enums: Enums = {}
    while not reader.take("}"):
        statement(reader, enums)


def statement(reader: Reader, enums: Enums, *, is_exported: bool = False) -> Statement | None:
    """Gives None for one that is empty. What it gives holds only for JavaScript."""
    word, start = reader.token, reader.start
    if reader.is_typescript and word in declarations.FIRST_WORDS and declarations.typescript_statement(reader, enums):
        return OTHER
    if word in _BY_FIRST_TOKEN:
        _BY_FIRST_TOKEN[word](reader)
        return None if word == ";" else OTHER
    if _take_variable_keyword(reader):
        found = _declarators(reader, allows_in=True)
        reader.end_statement()
        return found
    if _is_at_function(reader):
        if is_exported or not is_at_nameless(reader):
            return _function_declaration(reader)
        if start == reader.top_start:  # A function with no name is an expression, since it is an accepted form.
            reader.notes.append((Role.VALUE, start, start))
    elif word == "class":
        classes.class_(reader)
        return OTHER
    elif word == "export":
        return declarations.export(reader, enums)
    elif word == "import" and reader.peek().token not in ("(", "."):
        declarations.import_(reader)
        return OTHER
    is_identifier, first_end = reader.at_identifier, reader.end
    expressions.sequence(reader)
    if reader.token == ":" and is_identifier and reader.previous_end == first_end:
        reader.notes.pop()  # The name was a label.
        reader.advance()
        statement(reader, enums)
        return OTHER
    return end_expression(reader, start)


def end_expression(reader: Reader, start: int) -> Statement:
    """End a statement whose expression has been read."""
    found = Statement("", reader.function_since(start), (start, reader.previous_end))
    reader.end_statement()
    return found


def is_at_declaration(reader: Reader) -> bool:
    """Whether what follows an `export default` is a declaration, and not an expression."""
    following = reader.peek()
    is_typescript_declaration = following.is_on_same_line and (
        (reader.token == "interface" and following.is_identifier)
        or (reader.token == "abstract" and following.token == "class")
    )
    return is_typescript_declaration or reader.token == "class" or _is_at_function(reader)


def _is_at_function(reader: Reader) -> bool:
    return reader.token == "function" or (reader.token == "async" and functions.is_at_async_function(reader))


def is_at_nameless(reader: Reader) -> bool:
    """Whether the function or the class that starts here has no name."""
    distance = 2 if reader.token == "async" else 1
    if (following := reader.peek(distance).token) == "*":
        following = reader.peek(distance + 1).token
    return following in ("(", "<", "{", "extends")


def _function_declaration(reader: Reader) -> Statement:
    place = reader.place()
    if (name := functions.function(reader, may_be_overload=True)) is not None:
        return Statement(name, reader.function_since(place.start))
    reader.end_statement()
    reader.erase_since(place, ";")
    return OTHER


def _take_variable_keyword(reader: Reader) -> bool:
    """Take the start of a declaration of variables, if one is here. `let` and `using` can also be names."""
    word = reader.token
    if word == "let":
        following = reader.peek()
        if not following.is_identifier and following.token not in ("[", "{"):
            return False
    elif word in ("using", "await"):
        return _take_using(reader)
    elif word not in ("const", "var"):
        return False
    reader.advance()
    return True


def _take_using(reader: Reader) -> bool:
    is_awaited = reader.token == "await"
    if is_awaited and reader.peek().token != "using":
        return False
    name = reader.peek(2 if is_awaited else 1)
    if not name.is_identifier or not name.is_on_same_line or name.token in ("of", "as", "satisfies"):
        return False
    if is_awaited:
        reader.advance()
    reader.advance()
    return True


def _declarators(reader: Reader, *, allows_in: bool) -> Statement:
    found = _declarator(reader, allows_in)
    while reader.take(","):
        _declarator(reader, allows_in)
        found = OTHER
    return found


def _declarator(reader: Reader, allows_in: bool) -> Statement:
    name = reader.token if reader.kind == tokens.NAME else ""
    functions.pattern(reader, Role.VARIABLE)
    if reader.token == "!" and reader.is_typescript and not reader.on_new_line:
        reader.erase_token()
    types.erase_annotation(reader)
    if reader.take("="):
        start = reader.start
        expressions.assignment(reader, allows_in=allows_in)
        if name and (function := reader.function_since(start)):
            return Statement(name, function)
    return OTHER


def _condition(reader: Reader) -> None:
    reader.expect("(")
    expressions.sequence(reader)
    reader.expect(")")


def _if(reader: Reader) -> None:
    while reader.take("if"):
        _condition(reader)
        statement(reader, {})
        if not reader.take("else"):
            return
    statement(reader, {})


def _while_or_with(reader: Reader) -> None:
    reader.advance()
    _condition(reader)
    statement(reader, {})


def _do(reader: Reader) -> None:
    reader.advance()
    statement(reader, {})
    reader.expect("while")
    _condition(reader)
    if not reader.take(";"):
        reader.imply_semicolon()  # This one is implied even in the middle of a line.


def _for(reader: Reader) -> None:
    reader.advance()
    reader.take("await")
    reader.expect("(")
    if _take_variable_keyword(reader):
        _declarators(reader, allows_in=False)
    elif reader.token != ";":
        expressions.sequence(reader, allows_in=False)
    if not reader.take("of") and not reader.take("in"):
        reader.expect(";")
        if reader.token != ";":
            expressions.sequence(reader)
        reader.expect(";")
    if reader.token != ")":
        expressions.sequence(reader)
    reader.expect(")")
    statement(reader, {})


def _switch(reader: Reader) -> None:
    reader.advance()
    _condition(reader)
    reader.expect("{")
    enums: Enums = {}
    while not reader.take("}"):
        if reader.take("case"):
            expressions.sequence(reader, before_colon=True)
            reader.expect(":")
        elif reader.take("default"):
            reader.expect(":")
        else:
            statement(reader, enums)


def _try(reader: Reader) -> None:
    reader.advance()
    block(reader)
    if reader.take("catch"):
        if reader.take("("):
            functions.pattern(reader)
            types.erase_annotation(reader)
            reader.expect(")")
        block(reader)
    if reader.take("finally"):
        block(reader)


def _return_or_throw(reader: Reader) -> None:
    is_throw, keyword = reader.token == "throw", (reader.start, reader.end)
    reader.advance()
    if not reader.at_end_of_statement:
        start = reader.start
        expressions.sequence(reader)
        if is_throw:
            reader.notes += [(Role.THROW, *keyword), (Role.THROWN, start, reader.previous_end)]
    reader.end_statement()


def _jump(reader: Reader) -> None:
    reader.advance()
    if not reader.at_end_of_statement:
        reader.take_identifier()
    reader.end_statement()


_BY_FIRST_TOKEN: dict[str, Callable[[Reader], None]] = {
    "{": block,
    ";": Reader.advance,
    "if": _if,
    "while": _while_or_with,
    "with": _while_or_with,
    "do": _do,
    "for": _for,
    "switch": _switch,
    "try": _try,
    "return": _return_or_throw,
    "throw": _return_or_throw,
    "break": _jump,
    "continue": _jump,
    "debugger": _jump,
}
