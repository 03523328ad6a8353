"""Decides whether a program's tree can be trusted as it is. If not, the parser in `syntax` reads the program first.

The tree is fast to make, and right for most plain JavaScript. But its grammar guesses where the language has rules.
A needless doubt costs only time.
"""

import re
from collections.abc import Iterator

from tree_sitter import Node

from callsheet_sandbox.compile.source import Source, field, token

_TYPESCRIPT_NODES = (
    "as_expression",
    "decorator",
    "enum_declaration",
    "function_signature",
    "implements_clause",
    "import_alias",
    "index_signature",
    "method_signature",
    "non_null_expression",
    "optional_parameter",
    "type_annotation",
)
_CLASS_MEMBERS = ("public_field_definition", "method_definition")
_FUNCTIONS = (
    "arrow_function",
    "function_declaration",
    "function_expression",
    "generator_function",
    "generator_function_declaration",
)

_CLOSER_OF_TYPE_ARGUMENTS = re.compile(rb">(?<!=>)[ \t]*[(`/\r\n]")
# The grammar does not take these for line breaks or comments everywhere that the engine does.
_UNUSUAL_BREAKS = (b"\r", "\u2028".encode(), "\u2029".encode(), b"<!--", b"-->")
# The grammar may end a statement at a line break after one of these words, or fail to.
_WORD_AT_END_OF_LINE = re.compile(
    rb"(?:async|await|break|continue|default|export|get|let|new|return|set|static|using|yield)[ \t]*(?:[\r\n]|/[/*])"
)
_BLOCK_COMMENT_WITH_BREAK = re.compile(rb"/\*[^\n]*\n.*\*/", re.DOTALL)
# After an arrow's body or `n++`, such a line is a new statement. It would not be after the parenthesis of an edit.
_LINE_THAT_COULD_CONTINUE = re.compile(rb"(?:\s|//[^\n]*\n|/\*(?:[^*]|\*(?!/))*\*/)*(?:[(\[`+-]|/(?![/*]))")
_START_OF_ANOTHER_STATEMENT = re.compile(rb"\{|class\b|let\b|(?:async\s+)?function\b(?!\s*\()")
_AWAIT_THAT_COULD_BE_A_NAME = re.compile(rb"await\s*[^\w\s$]")


def is_plain_javascript(source: Source) -> bool:
    """Whether the tree has no errors, no TypeScript, and nothing that its grammar is known to misread."""
    return not (
        source.root.has_error
        or _has_typescript(source)
        or _has_doubtful_line_break(source)
        or _takes_a_statement_for_an_expression(source)
        or _takes_a_name_for_await(source)
        or _starts_a_statement_with_an_async_arrow(source)
    )


def may_have_generic_call(source: Source) -> bool:
    """Whether a `>` that JavaScript reads as an operator could close a list of type arguments."""
    for closer in _tokens_at(source, _CLOSER_OF_TYPE_ARGUMENTS):
        if closer.type in (">", ">>", ">>>"):
            statement = closer
            while statement.parent is not None and not statement.type.endswith(("_statement", "_declaration")):
                statement = statement.parent
            if source.data.find(b"<", statement.start_byte, closer.start_byte) != -1:
                return True
    return False


def _has_typescript(source: Source) -> bool:
    return (
        bool(source.all(*_TYPESCRIPT_NODES))
        or any(token(node, "?") or token(node, "!") for node in source.all(*_CLASS_MEMBERS))
        or any(node.parent and node.parent.type == "required_parameter" for node in source.all("this"))
    )


def _has_doubtful_line_break(source: Source) -> bool:
    data = source.data
    without_windows_breaks = data.replace(b"\r\n", b"")
    if any(text in without_windows_breaks for text in _UNUSUAL_BREAKS):
        return True
    for word in _tokens_at(source, _WORD_AT_END_OF_LINE):
        if word.type not in ("comment", "string_fragment") and _WORD_AT_END_OF_LINE.match(data, word.start_byte):
            return True
    for node in source.all("arrow_function", "update_expression"):
        if _LINE_THAT_COULD_CONTINUE.match(data, node.end_byte):
            return True
    return any(_hides_a_line_break(source, comment) for comment in source.all("comment"))


def _hides_a_line_break(source: Source, comment: Node) -> bool:
    """Whether this is a comment of several lines with code straight after it. It may be all that ends a statement."""
    has_break = _BLOCK_COMMENT_WITH_BREAK.match(source.data, comment.start_byte, comment.end_byte) is not None
    return has_break and not source.data.startswith((b"\n", b"\r"), comment.end_byte)


def _takes_a_statement_for_an_expression(source: Source) -> bool:
    """The grammar may read a block as an object, or a declaration and the line after it as one call."""
    for arrow in source.all("arrow_function"):
        body = field(arrow, "body")
        if body is not None and body.type != "statement_block" and source.data.startswith(b"{", body.start_byte):
            return True
    statements = source.all("expression_statement")
    return any(_START_OF_ANOTHER_STATEMENT.match(source.data, node.start_byte) for node in statements)


def _starts_a_statement_with_an_async_arrow(source: Source) -> bool:
    """The arrow's rewritten form starts with a parenthesis, and could join a line before it that has no semicolon."""
    for statement in source.all("expression_statement"):
        if source.data.startswith(b"async", statement.start_byte) and statement.prev_named_sibling is not None:
            return True
    return False


def _takes_a_name_for_await(source: Source) -> bool:
    """Outside an async function, `await (x)` calls a function of that name."""
    for keyword in _tokens_at(source, _AWAIT_THAT_COULD_BE_A_NAME):
        if keyword.type == "await":
            scope = keyword.parent
            while scope is not None and scope.type not in (*_FUNCTIONS, *_CLASS_MEMBERS):
                scope = scope.parent
            if scope is not None and not token(scope, "async"):
                return True
    return False


def _tokens_at(source: Source, pattern: re.Pattern[bytes]) -> Iterator[Node]:
    for found in pattern.finditer(source.data):
        if (node := source.root.descendant_for_byte_range(found.start(), found.start() + 1)) is not None:
            yield node
