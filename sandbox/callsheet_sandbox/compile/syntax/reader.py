"""The parser's place in a program, and everything that it has noted up to there."""

from bisect import bisect_right
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, NoReturn

from callsheet_sandbox.compile.syntax import tokens
from callsheet_sandbox.compile.syntax.edits import Edit
from callsheet_sandbox.compile.syntax.findings import Function, Role, Statement
from callsheet_sandbox.compile.unsupported import Unsupported

TOO_DEEP = "The program is nested too deeply. Move its inner parts into variables."

# These could continue a line that an edit has ended with a parenthesis. An async arrow will start with one.
_COULD_CONTINUE = tokens.words("( [ ` + - * / /= async")


class Mismatch(Exception):
    """The token at the reader's place does not fit the reading that was being tried."""


class Place(NamedTuple):
    """The start of a token, and how many edits there were before it."""

    start: int
    edits: int


class Reader:
    def __init__(self, text: str, *, is_typescript: bool) -> None:
        self.text, self.is_typescript = text, is_typescript
        self.edits: list[Edit] = []  # These turn the program into JavaScript.
        self.notes: list[tuple[Role, int, int]] = []
        self.functions: list[Function] = []  # An inner one comes before the one around it.
        self.statements: list[Statement] = []  # These are of the top level, without the empty ones.
        self.top_start = 0  # This is where the latest statement of the top level starts.
        self.function_span = 0, 0  # This is that of the latest function, with any parentheses around it.
        self.token = self.kind = ""
        self.start = self.end = self.previous_end = 0
        self.in_async, self.in_generator = True, False
        self.is_ambient = False  # This is true inside `declare`, where nothing is run.
        self.is_finished = False  # This becomes true if the whole program fits.
        self._failed: set[tuple[str, int]] = set()
        self._may_reread = 5 * len(text) + 200_000  # Attempts that are nested deeply would take quadratic time.

    # Moving through tokens.

    def advance(self) -> None:
        self.previous_end = self.end
        found = tokens.TOKEN.match(self.text, self.end)
        assert found is not None
        self.kind = kind = found.lastgroup or ""
        self.token = found[kind]
        self.start, self.end = found.span(kind)
        if self.is_typescript and found["html"]:
            # TypeScript reads `<!--` as operators, but the engine would take it for a comment.
            self.token, self.start = found["html"].split()[0][:4], found.end("html")
            raise Mismatch

    def retake(self, end: int) -> None:
        """Make the current token end elsewhere."""
        self.end, self.token = end, self.text[self.start : end]

    def take(self, token: str) -> bool:
        if self.token != token:
            return False
        self.advance()
        return True

    def expect(self, token: str) -> None:
        if self.token != token:
            raise Mismatch
        self.advance()

    def take_word(self) -> None:
        """Take any word as a name, as after a dot."""
        if self.kind != tokens.NAME and self.kind != tokens.PRIVATE_NAME:
            raise Mismatch
        self.advance()

    def take_identifier(self, role: Role | None = None) -> str:
        name = self.token
        if self.kind != tokens.NAME or name in tokens.RESERVED:
            raise Mismatch
        if role is not None:
            self.notes.append((role, self.start, self.end))
        self.advance()
        return name

    def take_literal(self) -> None:
        if self.kind == tokens.NUMBER:
            self.notes.append((Role.NUMBER, self.start, self.end))
        self.advance()

    def take_template(self, read_substitution: Callable[["Reader"], object]) -> None:
        while True:
            found = tokens.TEMPLATE_TEXT.match(self.text, self.end)
            assert found is not None
            if self.text.startswith("`", found.end()):
                self.end = found.end() + 1
                self.advance()
                return
            if not self.text.startswith("${", found.end()):
                raise Mismatch
            self.end = found.end() + 2
            self.advance()
            read_substitution(self)
            if self.token != "}":
                raise Mismatch

    def take_list(self, closer: str, read_item: Callable[["Reader"], object]) -> None:
        """Take the current token as an opening bracket, then items with commas between them, then the closer."""
        self.advance()
        while self.token != closer:
            read_item(self)
            if not self.take(","):
                break
        self.expect(closer)

    def end_statement(self) -> None:
        if self.token == ";":
            self.advance()
        elif self.at_end_of_statement:
            self.imply_semicolon()
        else:
            raise Mismatch

    def imply_semicolon(self) -> None:
        """Write it out wherever an edit could join two statements. In TypeScript, that is everywhere."""
        if self.is_typescript or self.token in _COULD_CONTINUE:
            self.insert(self.previous_end, ";")

    # Looking without moving.

    @property
    def at_identifier(self) -> bool:
        return self.kind == tokens.NAME and self.token not in tokens.RESERVED

    @property
    def on_new_line(self) -> bool:
        return tokens.LINE_BREAK.search(self.text, self.previous_end, self.start) is not None

    @property
    def at_end_of_statement(self) -> bool:
        return self.token in (";", "}", "") or self.on_new_line

    def peek(self, distance: int = 1) -> "Upcoming":
        found = tokens.TOKEN.match(self.text, self.end)
        while found and (distance := distance - 1):
            found = tokens.TOKEN.match(self.text, found.end())
        assert found is not None
        kind = found.lastgroup or ""
        return Upcoming(found[kind], kind, not tokens.LINE_BREAK.search(self.text, found.start(), found.start(kind)))

    def function_since(self, start: int) -> Function | None:
        """The function that is all that has been taken since this offset, apart from parentheses around it."""
        return self.functions[-1] if self.function_span == (start, self.previous_end) else None

    # Trying a reading.

    def attempt(self, name: str, read: Callable[["Reader"], object]) -> bool:
        """Try a reading, and undo it if it fails. A failure is remembered, or nested attempts would multiply."""
        key = name, self.start
        if key in self._failed:
            return False
        position = self.token, self.kind, self.start, self.end, self.previous_end
        context = self.in_async, self.in_generator, self.is_ambient, self.function_span
        edits, notes, functions = len(self.edits), len(self.notes), len(self.functions)
        try:
            read(self)
        except Mismatch:
            self._may_reread -= self.start - key[1]
            if self._may_reread < 0:
                self.refuse(TOO_DEEP)
            self.token, self.kind, self.start, self.end, self.previous_end = position
            self.in_async, self.in_generator, self.is_ambient, self.function_span = context
            del self.edits[edits:], self.notes[notes:], self.functions[functions:]
            self._failed.add(key)
            return False
        return True

    def refuse(self, message: str, offset: int | None = None) -> NoReturn:
        raise Unsupported(message, self.line_of(self.start if offset is None else offset))

    # Noting.

    def line_of(self, offset: int) -> int:
        """As the engine counts."""
        return 1 + bisect_right(self._line_starts, offset)

    @cached_property
    def _line_starts(self) -> list[int]:
        return [found.end() for found in tokens.LINE_BREAK.finditer(self.text)]

    def note_since(self, start: int, role: Role) -> None:
        self.notes.append((role, start, self.previous_end))

    def note_function(self, function: Function) -> None:
        self.functions.append(function)
        self.function_span = function.start, function.end

    def spans(self, *roles: Role) -> list[tuple[int, int]]:
        return [(start, end) for role, start, end in self.notes if role in roles]

    def noted(self, *roles: Role) -> set[str]:
        return {self.text[start:end] for start, end in self.spans(*roles)}

    # Editing.

    def place(self) -> Place:
        return Place(self.start, len(self.edits))

    def erase_since(self, place: Place, replacement: str = " ") -> None:
        """Replace all that has been taken since this place, and forget the edits inside it."""
        del self.edits[place.edits :]
        self.replace(place.start, self.previous_end, replacement)

    def erase_token(self) -> None:
        self.replace(self.start, self.end, " ")
        self.advance()

    def replace(self, start: int, end: int, replacement: str) -> None:
        self.edits.append(self.replacing(start, end, replacement))

    def replacing(self, start: int, end: int, replacement: str) -> Edit:
        """The span's line breaks follow the replacement, so that every later line keeps its number."""
        return Edit(start, end, replacement + "\n" * len(tokens.LINE_BREAK.findall(self.text, start, end)))

    def insert(self, offset: int, text: str) -> None:
        self.edits.append(Edit(offset, offset, text))


class Upcoming(NamedTuple):
    """A token after the current one."""

    token: str
    kind: str
    is_on_same_line: bool

    @property
    def is_identifier(self) -> bool:
        return self.kind == tokens.NAME and self.token not in tokens.RESERVED
