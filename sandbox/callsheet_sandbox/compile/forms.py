"""Makes each of the forms that models send return its answer."""

import re

from tree_sitter import Node

from callsheet_sandbox.compile.source import Source, Unsupported, field, parts, required_parameters, token

_FENCED = re.compile(
    r"\A(\s*)(`{3,}|~{3,})[\w+#.-]*[^\S\n\r]*(?:[^\n\r`]*(?=[\n\r]))?(.*?)(?:\2[`~]*\s*)?\Z", re.DOTALL
)
_FUNCTIONS = ("arrow_function", "function_expression")
_NO_EFFECT = ("empty_statement", "export_clause")
NO_MODULES = (
    "import is not available: a program has no modules or files. "
    "Call tools.<connector>.<tool>(args) instead; `tools` is a global."
)


def unwrapped(code: str) -> str:
    """The code without a byte order mark, a Markdown fence or a `#!` line."""
    code = code.removeprefix("\ufeff")
    if fenced := _FENCED.match(code):
        code = fenced[1] + fenced[3]
    return re.sub(r"\A(\s*)#!", r"\1//", code)


def complete(source: Source, runtime: str) -> str:
    """Edit the top level, and give what must follow its last line. Raises Unsupported."""
    for node in source.all("import_statement"):
        raise Unsupported(NO_MODULES, source.line(node))
    for node in source.all("import"):
        source.replace(node, f"{runtime}.import")

    statements = [inner for node in parts(source.root) if (inner := _unexported(source, node)).type not in _NO_EFFECT]
    functions = dict(filter(None, (_declared_function(source, statement) for statement in statements)))
    uncalled = [name for name, function in functions.items() if not _is_used(source, name, function)]
    entry = "main" if "main" in uncalled else None
    if entry is None and len(uncalled) == 1 and len(functions) == len(statements):
        entry = uncalled[0]

    for node in source.all("export_statement"):
        if token(node, "default") and (exported := field(node, "declaration") or field(node, "value")):
            name = source.text(field(exported, "name") or exported) if exported.type not in _FUNCTIONS else None
            if name in functions:
                entry = name if name in uncalled else entry
            elif field(node, "value"):
                result = f"{runtime}_default"
                source.wrap(exported, f"const {result} = ", "")
                function = _function_in(exported)
                return f";return {result}({_arguments(source, function)})" if function else f";return {result}"
    if entry is not None:
        return f";return {entry}({_arguments(source, functions[entry])})"

    if statements and statements[-1].type == "expression_statement":
        expression = parts(statements[-1])[0]
        function = _function_in(expression) or functions.get(source.text(expression))
        source.wrap(expression, ";return (", f")({_arguments(source, function)})" if function else ")")
    return ""


def _unexported(source: Source, node: Node) -> Node:
    if node.type != "export_statement":
        return node
    if field(node, "source"):
        raise Unsupported(NO_MODULES, source.line(node))
    inner = field(node, "declaration") or field(node, "value")
    end = inner.start_byte if inner else node.end_byte
    source.splice(node.start_byte, end, ";" + source.breaks(node.start_byte, end))
    return field(node, "declaration") or (node if inner else next(iter(parts(node)), node))


def _function_in(expression: Node | None) -> Node | None:
    while expression is not None and expression.type == "parenthesized_expression":
        expression = next(iter(parts(expression)), None)
    return expression if expression is not None and expression.type in _FUNCTIONS else None


def _declared_function(source: Source, statement: Node) -> tuple[str, Node] | None:
    named, function = statement, statement if statement.type == "function_declaration" else None
    if statement.type in ("lexical_declaration", "variable_declaration") and len(parts(statement)) == 1:
        named = parts(statement)[0]
        function = _function_in(field(named, "value"))
    name = field(named, "name")
    return (source.text(name), function) if function and name else None


def _is_used(source: Source, name: str, function: Node) -> bool:
    """Whether anything but the function itself, its declaration or an export mentions it."""
    declarations = ("export_statement", "export_specifier")
    return any(
        not function.start_byte <= node.start_byte < function.end_byte
        and node.parent is not None
        and node.parent.type not in declarations
        and not (node.parent.type == "variable_declarator" and node == field(node.parent, "name"))
        for node in source.mentions(name)
    )


def _arguments(source: Source, function: Node) -> str:
    """A parameter named after a global would otherwise hide it."""

    def argument(pattern: Node) -> str:
        if pattern.type == "object_pattern":
            return "{...globalThis.inputs, tools: globalThis.tools, inputs: globalThis.inputs}"
        return f"globalThis.{source.text(pattern)}" if source.text(pattern) in ("tools", "inputs") else "undefined"

    return ", ".join(map(argument, required_parameters(function)))
