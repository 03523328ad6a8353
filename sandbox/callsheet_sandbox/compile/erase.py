"""Takes TypeScript's types out, and writes its enums and parameter properties as JavaScript."""

import json

from tree_sitter import Node

from callsheet_sandbox.compile.source import Source, Unsupported, field, parts, token

TYPE_STATEMENTS = ("interface_declaration", "type_alias_declaration", "ambient_declaration", "function_signature")

_ANNOTATIONS = ("type_annotation", "type_predicate_annotation", "asserts_annotation")
_MODIFIERS = ("accessibility_modifier", "override_modifier", "implements_clause")
_MEMBER_SIGNATURES = ("method_signature", "abstract_method_signature", "index_signature")
_MARKED = {
    "optional_parameter": ("?", "readonly"),
    "required_parameter": ("readonly",),
    "public_field_definition": ("?", "!", "readonly"),
    "method_definition": ("?",),
    "variable_declarator": ("!",),
    "non_null_expression": ("!",),
    "abstract_class_declaration": ("abstract",),
}
_VALUES = ("Infinity", "NaN", "inputs", "undefined")


def names_a_type(source: Source) -> bool:
    """Whether `f<T>(x)` is a generic call. It is also two comparisons, if `T` is a variable."""
    pending = list(source.all("type_arguments"))
    while pending:
        node = pending.pop()
        is_name = node.type in ("type_identifier", "predefined_type")
        if is_name and source.text(node) not in _VALUES and not source.mentions(source.text(node)):
            return True
        if node.type != "nested_type_identifier":  # `a < b.c > (d)`
            pending += node.named_children
    return False


def erase_types(source: Source) -> None:
    """Raises Unsupported."""
    for node in source.all("internal_module", "module"):
        if not _is_ambient(node):
            raise Unsupported("TypeScript namespaces are not supported. Use a plain object.", source.line(node))
    for node in source.all(*TYPE_STATEMENTS, *_MEMBER_SIGNATURES):
        source.replace(node, ";")
    for node in source.all(*_MODIFIERS, "type_arguments"):
        source.replace(node)
    for node in source.all(*_ANNOTATIONS, "type_parameters"):
        _erase_annotation(source, node)
    for node in source.all("as_expression", "satisfies_expression"):
        # Without its type, the expression could run on into a next line that starts with a bracket.
        ends_statement = (parent := _statement_of(node)) is not None and parent.end_byte == node.end_byte
        start = parts(node)[0].end_byte
        source.splice(start, node.end_byte, ";" * ends_statement + source.breaks(start, node.end_byte))
    for kind, marks in _MARKED.items():
        for node in source.all(kind):
            for mark in filter(None, (token(node, mark) for mark in marks)):
                source.replace(mark)
    for node in source.all("public_field_definition"):
        if token(node, "declare") or token(node, "abstract"):
            source.replace(node, ";")
    for node in source.all("required_parameter"):
        if (pattern := field(node, "pattern")) and pattern.type == "this":
            following = node.next_sibling
            source.replace(node, through=following if following and following.type == "," else None)
    for node in source.all("method_definition"):
        _assign_parameter_properties(source, node)
    for node in source.all("enum_declaration"):
        _write_enum(source, node)


def _is_ambient(node: Node | None) -> bool:
    while node is not None and node.type != "ambient_declaration":
        node = node.parent
    return node is not None


def _statement_of(node: Node | None) -> Node | None:
    while node is not None and not node.type.endswith(("_statement", "_declaration")):
        node = node.parent
    return node


def _erase_annotation(source: Source, node: Node) -> None:
    """No line break may come just before `=>` or after `async`, so those of a signature go inside its parentheses."""
    parameters = field(node.parent, "parameters") if node.parent else None
    if parameters is not None and (breaks := source.breaks(node.start_byte, node.end_byte)):
        source.splice(node.start_byte, node.end_byte, " ")
        if node.type == "type_parameters":
            source.replace(parameters.children[0], "(" + breaks)
        else:
            source.replace(parameters.children[-1], breaks + ")")
    else:
        ends_statement = (parent := _statement_of(node)) is not None and parent.end_byte == node.end_byte
        source.replace(node, ";" if ends_statement else " ")


def _assign_parameter_properties(source: Source, method: Node) -> None:
    names = [
        source.text(pattern)
        for parameter in parts(field(method, "parameters"))
        if any(child.type in (*_MODIFIERS, "readonly") for child in parameter.children)
        and (pattern := field(parameter, "pattern"))
    ]
    if names and (body := field(method, "body")):
        anchor = next(filter(_calls_super, parts(body)), body.children[0])
        source.wrap(anchor, "", ";" + "".join(f"this.{name} = {name};" for name in names))


def _calls_super(statement: Node) -> bool:
    return any((callee := field(call, "function")) and callee.type == "super" for call in parts(statement)[:1])


def _write_enum(source: Source, node: Node) -> None:
    name_node, body = field(node, "name"), field(node, "body")
    if name_node is None or body is None:
        return
    name = source.text(name_node)
    source.replace(node.children[0], f"var {name} = (({name}) => {{", through=body.children[0])
    following = "0"
    for member in parts(body):
        label = source.text(field(member, "name") or member)
        key = label if label[0] in "'\"" else json.dumps(label)
        slot = f"{name}[{key}]"
        is_mentioned = any(body.start_byte < each.start_byte < body.end_byte for each in source.mentions(label))
        declared = f"const {label} = " if is_mentioned and label != name else ""
        reverse = f'; if (typeof {slot} === "number") {name}[{slot}] = {key};'
        if value := field(member, "value"):
            source.splice(
                member.start_byte,
                value.start_byte,
                f"{declared}{slot} = " + source.breaks(member.start_byte, value.start_byte),
            )
            source.wrap(member, "", reverse)
        else:
            source.replace(member, f"{declared}{slot} = {following}{reverse}")
        following = f"{slot} + 1"
    for comma in (child for child in body.children if child.type == ","):
        source.replace(comma)
    source.replace(body.children[-1], f"return {name} }})({name} ?? {{}});")
