"""The statements of JavaScript."""

from collections.abc import Callable

from callsheet_sandbox.compile.syntax import classes, declarations, expressions, functions, tokens, types
from callsheet_sandbox.compile.syntax.reader import Mismatch, Reader

Enums = dict[str, list[str]]  # These are the enums that one block has declared so far, with their members' names.


def program(reader: Reader) -> None:
    enums: Enums = {}
    reader.advance()
    while reader.kind != tokens.END:
        if reader.token != "{" or not reader.attempt("last object", _last_object):
            statement(reader, enums)


def _last_object(reader: Reader) -> None:
    """A program may end with an object as its answer, where JavaScript would see a block."""
    if reader.peek(2).token == "(":
        raise Mismatch  # `{ if (a) {} }` is a block, though it could be an object with a method.
    reader.insert(reader.start, "(")
    reader.take_list("}", _property_without_default)
    reader.insert(reader.previous_end, ")")
    reader.end_statement()
    if reader.kind != tokens.END:
        raise Mismatch


def _property_without_default(reader: Reader) -> None:
    if reader.peek().token == "=":
        raise Mismatch  # `{ a = 1 }` is a block.
    expressions.object_property(reader)


def block(reader: Reader) -> None:
    reader.expect("{")
    enums: Enums = {}
    while not reader.take("}"):
        statement(reader, enums)


def statement(reader: Reader, enums: Enums, *, is_exported: bool = False) -> None:
    word = reader.token
    if reader.is_typescript and word in declarations.FIRST_WORDS and declarations.typescript_statement(reader, enums):
        return
    if word in _BY_FIRST_TOKEN:
        _BY_FIRST_TOKEN[word](reader)
    elif _take_variable_keyword(reader):
        _declarators(reader, allows_in=True)
        reader.end_statement()
    elif _is_at_function(reader) and (is_exported or _is_function_named(reader)):
        _function_declaration(reader)
    elif word == "class":
        classes.class_(reader)
    elif word == "export":
        declarations.export(reader, enums)
    elif word == "import" and reader.peek().token not in ("(", "."):
        declarations.import_(reader)
    elif reader.at_identifier and reader.peek().token == ":":
        reader.take_identifier()
        reader.advance()
        statement(reader, enums)
    else:
        expressions.sequence(reader)  # A function with no name is read here, since it is one of the accepted forms.
        reader.end_statement()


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


def _is_function_named(reader: Reader) -> bool:
    return reader.peek(2 if reader.token == "async" else 1).token not in ("(", "<")


def _function_declaration(reader: Reader) -> None:
    place = reader.place()
    if not functions.function(reader, may_be_overload=True):
        reader.end_statement()
        reader.erase_since(place, ";")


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
        reader.mask(reader.start, reader.end, " ")
        reader.advance()
    reader.mask_token_as("const")  # The tree's grammar has no such declaration.
    reader.advance()
    return True


def _declarators(reader: Reader, *, allows_in: bool) -> None:
    while True:
        functions.pattern(reader)
        if reader.token == "!" and reader.is_typescript and not reader.on_new_line:
            reader.erase_token()
        types.erase_annotation(reader)
        if reader.take("="):
            expressions.assignment(reader, allows_in=allows_in)
        if not reader.take(","):
            return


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
        reader.insert(reader.previous_end, ";")  # This one is implied even in the middle of a line.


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
    reader.advance()
    if not reader.at_end_of_statement:
        expressions.sequence(reader)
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
