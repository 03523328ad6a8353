"""Routes async functions and `throw` through the guest's runtime, which numbers promises and notes lines.

In a program that may use `retry`, each `await` goes through it too, so that calls can be tied to their attempts.
"""

import re

from tree_sitter import Node

from callsheet_sandbox.compile.source import Source, field, parts, required_parameters, token

# The global `Promise` stands in front of the engine's, which is what a promise's `constructor` has to be.
_CONSTRUCTOR_CHECK = re.compile(r"Promise\s*[!=]==?.*\.constructor|.*\.constructor\s*[!=]==?\s*Promise", re.DOTALL)
_BIND_TIGHTER_THAN_AWAIT = (
    *("call_expression", "member_expression", "subscript_expression"),
    *("instantiation_expression", "non_null_expression"),
)
_PLAIN_OPERANDS = (
    *("call_expression", "member_expression", "subscript_expression", "parenthesized_expression", "identifier"),
    *("await_expression", "unary_expression", "array", "object", "string", "template_string", "number"),
    *("null", "undefined", "true", "false"),
)


def trace(source: Source, runtime: str, *, follows_awaits: bool) -> None:
    for node in source.all("throw_statement"):
        for thrown in parts(node)[:1]:
            source.wrap(thrown, f" {runtime}.threw((", f"), {source.line(node)})")
    if follows_awaits:
        for node in source.all("await_expression"):
            _follow_await(source, node, runtime)
    for node in source.mentions("Promise"):
        if (
            (check := node.parent)
            and check.type == "binary_expression"
            and _CONSTRUCTOR_CHECK.fullmatch(source.text(check))
        ):
            source.wrap(node, f"{runtime}.native(", ")")
    for node in source.all("arrow_function", "function_declaration", "function_expression", "method_definition"):
        if (keyword := token(node, "async")) and not token(node, "*"):
            _split(source, node, keyword, runtime)


def _follow_await(source: Source, node: Node, runtime: str) -> None:
    """The grammar reads `await f<T>(x)` as a call of `await f`. Such an await has a promise, and is left alone."""
    is_misread = node.parent is not None and node.parent.type in _BIND_TIGHTER_THAN_AWAIT
    for awaited in () if is_misread else parts(node)[:1]:
        if awaited.type in _PLAIN_OPERANDS:
            source.wrap(awaited, f" {runtime}.awaited(", ")")


def _split(source: Source, function: Node, keyword: Node, runtime: str) -> None:
    """An ordinary function of the same name and length hands an async arrow to the runtime.

    The arrow keeps the parameters, so that an error in them still rejects, and sees the same `this` and `super`.
    """
    names = [f"{runtime}_{number}" for number in range(len(required_parameters(function)))]
    if function.type == "arrow_function":
        listed = ", ".join([*names, f"...{runtime}_rest"])
        passed = f"[{listed}]" if names else f"{runtime}_rest"
        source.wrap(function, f"({listed}) => {runtime}.async(", f", {passed})")
        return
    parameters, body = field(function, "parameters"), field(function, "body")
    if parameters is None or body is None:
        return
    # In a class, the keyword may be all that parts this method from a field on the line before.
    leads_member = function.parent and function.parent.type == "class_body" and keyword == function.children[0]
    source.replace(keyword, ";" if leads_member else " ")
    before = f"({', '.join(names)}) {{ return {runtime}.async(async "
    source.wrap(parameters, before, ", arguments) }", through=body)
    source.wrap(parameters, "", " =>")
