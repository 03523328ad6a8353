"""The statements that only TypeScript has, and imports and exports."""

from callsheet_sandbox.compile.syntax import enums, expressions, statements, tokens, types
from callsheet_sandbox.compile.syntax.findings import Role, Statement
from callsheet_sandbox.compile.syntax.reader import Mismatch, Place, Reader
from callsheet_sandbox.compile.unsupported import NO_MODULES

FIRST_WORDS = tokens.words("type interface declare namespace module global abstract enum const")
_DECLARABLE = FIRST_WORDS | tokens.words("var let function async class")
_EXPORTABLE = FIRST_WORDS | tokens.words("var let import")  # and functions and classes


def typescript_statement(reader: Reader, known_enums: "statements.Enums") -> bool:
    """Read a statement of TypeScript's own, if one is here. Most of their first words can also be variables."""
    place, word, following = reader.place(), reader.token, reader.peek()
    if word == "enum" or (word, following.token) == ("const", "enum"):
        enums.enum(reader, known_enums)
        return True
    if not following.is_on_same_line:
        return False
    if (word, following.token) == ("abstract", "class"):
        reader.erase_token()
        statements.statement(reader, known_enums)
        return True
    is_named = following.is_identifier and not _is_cast(reader)
    if word == "type" and is_named:
        _alias(reader)
    elif word == "interface" and is_named:
        _interface(reader)
    elif word == "declare" and following.token in _DECLARABLE:
        _ambient(reader)
    elif word in ("namespace", "module") and (is_named or following.kind == tokens.STRING):
        _namespace(reader)
    elif (word, following.token) == ("global", "{") and reader.is_ambient:
        reader.advance()
        statements.block(reader)
    else:
        return False
    reader.erase_since(place, ";")
    return True


def _is_cast(reader: Reader) -> bool:
    """`type as T` casts a variable, and `type as = T` declares a type."""
    return reader.peek().token in ("as", "satisfies") and reader.peek(2).token not in ("=", "<")


def _alias(reader: Reader) -> None:
    reader.expect("type")
    reader.take_identifier()
    types.erase_type_parameters(reader)
    reader.expect("=")
    types.read_type(reader)
    reader.end_statement()


def _interface(reader: Reader) -> None:
    reader.expect("interface")
    reader.take_identifier()
    types.erase_type_parameters(reader)
    if reader.take("extends"):
        types.reference(reader)
        while reader.take(","):
            types.reference(reader)
    types.object_type(reader)


def _ambient(reader: Reader) -> None:
    reader.expect("declare")
    was_ambient, reader.is_ambient = reader.is_ambient, True
    statements.statement(reader, {})
    reader.is_ambient = was_ambient


def _namespace(reader: Reader) -> None:
    """A namespace is accepted only if nothing in it would run."""
    start = reader.start
    reader.advance()
    reader.advance()
    while reader.take("."):
        reader.take_word()
    if reader.is_ambient and reader.token != "{":
        reader.end_statement()
        return
    reader.expect("{")
    while not reader.take("}"):
        place = reader.place()
        statements.statement(reader, {})
        if not reader.is_ambient and not _was_erased(reader, place):
            reader.refuse("TypeScript namespaces are not supported. Use a plain object.", start)


def _was_erased(reader: Reader, place: Place) -> bool:
    """Whether all that has been taken since this place was replaced by an empty statement."""
    spans = [(edit.start, edit.end, edit.text.rstrip()) for edit in reader.edits[place.edits :]]
    return spans == [(place.start, reader.previous_end, ";")]


def import_(reader: Reader) -> None:
    place, following = reader.place(), reader.peek()
    imports_types = following.token == "type" and reader.peek(2).token not in ("from", ",", "=")
    if not imports_types and not reader.is_ambient:
        reader.refuse(NO_MODULES)
    if not reader.is_typescript:
        raise Mismatch
    while reader.kind != tokens.STRING and reader.token != "=":
        if reader.token == "{":
            _names_in_braces(reader)
        elif reader.kind == tokens.NAME or reader.token in ("*", ","):
            reader.advance()
        else:
            raise Mismatch
    if reader.take("="):
        expressions.assignment(reader)
    else:
        _module_name(reader)
    reader.end_statement()
    reader.erase_since(place, ";")


def export(reader: Reader, known_enums: "statements.Enums") -> Statement | None:
    """An export of a value stays, since it can say which function the program is."""
    place = reader.place()
    reader.expect("export")
    is_type_list = reader.is_typescript and reader.token == "type" and reader.peek().token in ("{", "*")
    if is_type_list:
        reader.advance()
    if reader.token in ("{", "*"):
        _export_list(reader, place, may_name_module=is_type_list or reader.is_ambient)
        return None
    if reader.token == "=" and not reader.is_ambient:
        reader.refuse("`export =` is not supported. Use `return` or `export default`.")
    is_default = reader.take("default") or reader.take("=")
    inner, enum_count = reader.place(), len(known_enums)
    is_enum = reader.token == "enum" or (reader.token, reader.peek().token) == ("const", "enum")
    if not (is_default or reader.token in _EXPORTABLE or statements.is_at_declaration(reader)):
        raise Mismatch
    if place.start == reader.top_start:
        reader.notes.append((Role.EXPORT, place.start, inner.start))
        if is_default:
            reader.notes.append((Role.VALUE, inner.start, inner.start))
    if is_default and not statements.is_at_declaration(reader):
        expressions.assignment(reader)
        return statements.end_expression(reader, inner.start)._replace(is_default_export=True)
    is_nameless = is_default and statements.is_at_nameless(reader)
    found = statements.statement(reader, known_enums, is_exported=True)
    if _was_erased(reader, inner):
        reader.erase_since(place, ";")
    elif is_enum and len(known_enums) == enum_count:
        reader.replace(place.start, inner.start, " ")  # The second part of an enum declares nothing.
    elif is_default and (reader.is_typescript or (is_nameless and not reader.at_end_of_statement)):
        reader.insert(reader.previous_end, ";")  # A function or a class with no name becomes a value.
    elif is_nameless:
        reader.imply_semicolon()
    expression = (inner.start, reader.previous_end) if is_nameless else None
    return found and found._replace(expression=expression, is_default_export=is_default)


def _export_list(reader: Reader, place: Place, *, may_name_module: bool) -> None:
    if not reader.take("*"):
        _names_in_braces(reader)
    elif reader.take("as"):
        reader.advance()
    if reader.take("from"):
        if not may_name_module:
            reader.refuse(NO_MODULES, place.start)
        _module_name(reader)
    reader.end_statement()
    reader.erase_since(place, ";")


def _names_in_braces(reader: Reader) -> None:
    reader.expect("{")
    while reader.kind in (tokens.NAME, tokens.STRING) or reader.token == ",":
        reader.advance()
    reader.expect("}")


def _module_name(reader: Reader) -> None:
    if reader.kind != tokens.STRING:
        raise Mismatch
    reader.advance()
    if reader.token == "with" and reader.peek().token == "{":
        reader.advance()
        types.object_type(reader)
