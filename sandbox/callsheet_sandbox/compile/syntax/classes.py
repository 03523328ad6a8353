"""Classes. Members that are only types are erased, and parameter properties become fields."""

from callsheet_sandbox.compile.syntax import expressions, functions, statements, tokens, types
from callsheet_sandbox.compile.syntax.findings import Role
from callsheet_sandbox.compile.syntax.reader import Mismatch, Reader

_MODIFIERS = tokens.words("public private protected readonly override declare abstract")
_CONSTRUCTOR_NAMES = ("constructor", '"constructor"', "'constructor'")


def refuse_decorator(reader: Reader) -> None:
    if reader.token == "@" and reader.peek().is_identifier:
        reader.refuse("Decorators are not supported. Call the function on the class or the method instead.")


def class_(reader: Reader) -> None:
    reader.expect("class")
    if reader.at_identifier and not (reader.token == "implements" and reader.peek().is_identifier):
        reader.take_identifier(Role.CLASS)
    types.erase_type_parameters(reader)
    is_derived = reader.take("extends")
    if is_derived:
        expressions.heritage(reader)
    if reader.token == "implements" and reader.is_typescript:
        place = reader.place()
        reader.advance()
        types.reference(reader)
        while reader.take(","):
            types.reference(reader)
        reader.erase_since(place)
    reader.expect("{")
    body_start = reader.previous_end
    while not reader.take("}"):
        if not reader.take(";"):
            _member(reader, body_start, is_derived)


def _member(reader: Reader, body_start: int, is_derived: bool) -> None:
    refuse_decorator(reader)
    if reader.token == "static" and reader.peek().token == "{":
        reader.advance()
        _outside_async(reader, is_block=True)
        return
    place = reader.place()
    modifiers = _modifiers(reader)
    if reader.is_typescript and types.is_at_index_signature(reader):
        types.index_signature(reader)
        reader.end_statement()
        has_code = False
    elif reader.token in _CONSTRUCTOR_NAMES and "static" not in modifiers and reader.peek().token == "(":
        has_code = _constructor(reader, body_start, is_derived)
    else:
        has_code = _method_or_field(reader, leads_member=not modifiers)
    if not has_code or "declare" in modifiers or "abstract" in modifiers:
        reader.erase_since(place)


def _modifiers(reader: Reader) -> set[str]:
    found: set[str] = set()
    while reader.token not in found:
        is_erased = reader.is_typescript and reader.token in _MODIFIERS
        if not (is_erased or reader.token in ("static", "accessor")) or not functions.is_before_member_name(reader):
            break
        found.add(reader.token)
        if is_erased:
            reader.erase_token()
        else:
            reader.advance()
    return found


def _method_or_field(reader: Reader, *, leads_member: bool) -> bool:
    """Say whether the member exists when the program runs. A method without a body does not."""
    start = reader.start
    is_async, is_generator = functions.method_prefix(reader)
    functions.member_name(reader)
    if reader.is_typescript and reader.token in ("?", "!"):
        reader.erase_token()
    if reader.token in ("(", "<"):
        if functions.signature_and_body(reader, start, is_async, is_generator, leads_member=leads_member):
            return True
        reader.end_statement()
        return False
    types.erase_annotation(reader)
    if reader.take("="):
        _outside_async(reader, is_block=False)
    reader.end_statement()
    return True


def _outside_async(reader: Reader, *, is_block: bool) -> None:
    """Read a static block or a field's value. Each is run like the body of an ordinary function."""
    outer = reader.in_async, reader.in_generator
    reader.in_async = reader.in_generator = False
    if is_block:
        statements.block(reader)
    else:
        expressions.assignment(reader)
    reader.in_async, reader.in_generator = outer


def _constructor(reader: Reader, class_body_start: int, is_derived: bool) -> bool:
    """Say whether the constructor has a body."""
    outer = reader.in_async, reader.in_generator
    reader.in_async = reader.in_generator = False
    properties: list[str] = []
    reader.advance()
    functions.parameters(reader, properties)
    has_body = reader.token == "{"
    if has_body:
        _constructor_body(reader, properties, is_derived)
        reader.insert(class_body_start, "".join(f'"{name}";' for name in properties))
    elif reader.is_typescript:
        reader.end_statement()
    else:
        raise Mismatch
    reader.in_async, reader.in_generator = outer
    return has_body


def _constructor_body(reader: Reader, properties: list[str], is_derived: bool) -> None:
    """Assign the parameter properties as soon as `this` exists."""
    reader.expect("{")
    this_exists_at = None if is_derived else reader.previous_end
    enums: statements.Enums = {}
    while reader.token != "}":
        calls_super = reader.token == "super" and reader.peek().token == "("
        statements.statement(reader, enums)
        if calls_super and this_exists_at is None:
            this_exists_at = reader.previous_end
    if properties:
        if this_exists_at is None:
            reader.refuse("A constructor with parameter properties must call super(...) in a statement of its own.")
        reader.insert(this_exists_at, "".join(f'this["{name}"] = {name};' for name in properties))
    reader.advance()
