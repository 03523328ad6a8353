"""What the parser notes of a program, for the choice of its language and for the edits that follow."""

from enum import Enum, auto
from typing import NamedTuple


class Role(Enum):
    """What a span of text was to the parser."""

    VARIABLE = auto()  # It is the whole target of a declaration of variables.
    BOUND = auto()  # It is a parameter or a name in a pattern, or is assigned to.
    FUNCTION = auto()  # It is the name of a function.
    CLASS = auto()  # It is the name of a class.
    REFERENCE = auto()  # It is a name in an expression.
    TYPE_NAME = auto()  # It is a name without dots in a type, or the `typeof` of a type.
    TYPE_ARGUMENTS = auto()  # It is a whole `<...>` in an expression.
    GENERIC = auto()  # It is the expression before such a `<...>`, with its `new` if it has one.
    POSSIBLE_CLOSER = auto()  # It is an operator that TypeScript could take for the end of such a `<...>`.
    NUMBER = auto()
    IMPORT = auto()  # It is the keyword of `import(...)`.
    THROW = auto()  # It is the keyword of a `throw` statement.
    THROWN = auto()  # It is the operand of that keyword, and is noted straight after it.
    AWAITED = auto()  # It is the operand of `await`, and is a literal, a name, an access, a call or an operation.
    PROMISE_OF_CHECK = auto()  # It is the `Promise` that a `constructor` is compared with.
    EXPORT = auto()  # It is an `export` at the top level, with its `default` if it has one.
    VALUE = auto()  # It is empty, and starts an expression at the top level that could be taken for a declaration.


class Function(NamedTuple):
    """A function, an arrow or a method that is not a generator. If it is async, it starts with that keyword."""

    start: int
    end: int
    is_async: bool
    required: list[str]  # These are the first tokens of the parameters that count towards its `length`.
    parameters: tuple[int, int] | None = None  # This is the span of the list, unless it is an arrow.
    leads_member: bool = False  # Its `async` is the first word of a member of a class.


class Statement(NamedTuple):
    """A statement, as far as it can give a program its answer."""

    name: str = ""  # of the one function or variable that it declares
    function: Function | None = None  # that it declares, or that is its whole expression
    expression: tuple[int, int] | None = None
    is_default_export: bool = False
