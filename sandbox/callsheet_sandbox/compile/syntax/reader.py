"""The parser's place in a program, and everything that it has noted up to there."""

import re
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple, NoReturn

from callsheet_sandbox.compile.source import Unsupported
from callsheet_sandbox.compile.syntax import tokens
from callsheet_sandbox.compile.syntax.edits import Edit


class Mismatch(Exception):
    """The token at the reader's place does not fit the reading that was being tried."""


class Role(Enum):
    """What a piece of text was to the parser."""

    VARIABLE = auto()  # It is declared as a variable or a parameter, or is assigned to.
    FUNCTION = auto()  # It is declared as a function or a class.
    REFERENCE = auto()  # It is a name in an expression.
    TYPE_NAME = auto()  # It is a name without dots in a type, or the `typeof` of a type.
    TYPE_ARGUMENTS = auto()  # It is a whole `<...>` in an expression.
    GENERIC = auto()  # It is the expression before such a `<...>`, with its `new` if it has one.


class Place(NamedTuple):
    """The start of a token, and how many edits there were before it."""

    start: int
    edits: int


class Reader:
    def __init__(self, text: str, *, is_typescript: bool) -> None:
        self.text, self.is_typescript = text, is_typescript
        self.edits: list[Edit] = []  # These turn the program into JavaScript.
        self.masks: list[Edit] = []  # These hide from the tree's grammar what it could misread.
        self.notes: list[tuple[Role, str]] = []
        self.token = self.kind = ""
        self.start = self.end = self.previous_end = 0
        self.in_async, self.in_generator = True, False
        self.is_ambient = False  # This is true inside `declare`, where nothing is run.
        self.is_finished = False  # This becomes true if the whole program fits.
        self._failed: set[tuple[str, int]] = set()

    # Moving through tokens.

    def advance(self) -> None:
        self.previous_end = gap_start = self.end
        found = self._scan(gap_start)
        self.kind = kind = found.lastgroup or ""
        self.token = found[kind]
        self.start, self.end = found.span(kind)
        if self.start > gap_start and self.text[gap_start : self.start].strip(" \n"):
            self.mask(gap_start, self.start, " ")
            if self.is_typescript and found["html"]:
                # TypeScript reads `<!--` as operators, but the engine would take it for a comment.
                self.token, self.start = found["html"].split()[0][:4], found.end("html")
                raise Mismatch

    def _scan(self, offset: int) -> re.Match[str]:
        found = tokens.TOKEN.match(self.text, offset)
        assert found is not None
        return found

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

    def take_word(self) -> str:
        """Take any word as a name, as after a dot."""
        word = self.token
        if self.kind not in (tokens.NAME, tokens.PRIVATE_NAME):
            raise Mismatch
        if word in tokens.KEYWORDS or not word.isascii() or "\\" in word:
            self.mask(self.start + (self.kind == tokens.PRIVATE_NAME), self.end, "Q")
        self.advance()
        return word

    def take_identifier(self, role: Role | None = None) -> str:
        if not self.at_identifier:
            raise Mismatch
        if role is not None:
            self.notes.append((role, self.token))
        return self.take_word()

    def take_literal(self) -> None:
        """Take a number, a string or a regular expression. The tree's grammar sees the last two as plain strings."""
        if self.kind != tokens.NUMBER:
            self.masks.append(Edit(self.start, self.end, '"' + "Q" * (len(self.token.encode()) - 2) + '"'))
        self.advance()

    def take_template(self, read_substitution: Callable[["Reader"], object]) -> None:
        while True:
            found = tokens.TEMPLATE_TEXT.match(self.text, self.end)
            assert found is not None
            self.mask(*found.span(), "Q")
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
        """Write out a semicolon that is only implied, so that no erasure can join two statements."""
        if not self.take(";"):
            if not self.at_end_of_statement:
                raise Mismatch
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
        end = self.end
        for _ in range(distance):
            found = self._scan(end)
            end = found.end()
        kind = found.lastgroup or ""
        return Upcoming(found[kind], kind, not tokens.LINE_BREAK.search(self.text, found.start(), found.start(kind)))

    # Trying a reading.

    def attempt(self, name: str, read: Callable[["Reader"], object]) -> bool:
        """Try a reading, and undo it if it fails. A failure is remembered, or nested attempts would multiply."""
        key = name, self.start
        if key in self._failed:
            return False
        position = self.token, self.kind, self.start, self.end, self.previous_end
        context = self.in_async, self.in_generator, self.is_ambient
        edits, masks, notes = len(self.edits), len(self.masks), len(self.notes)
        try:
            read(self)
        except Mismatch:
            self.token, self.kind, self.start, self.end, self.previous_end = position
            self.in_async, self.in_generator, self.is_ambient = context
            del self.edits[edits:], self.masks[masks:], self.notes[notes:]
            self._failed.add(key)
            return False
        return True

    def refuse(self, message: str, offset: int | None = None) -> NoReturn:
        raise Unsupported(message, self.line_of(self.start if offset is None else offset))

    def line_of(self, offset: int) -> int:
        return 1 + len(tokens.LINE_BREAK.findall(self.text, 0, offset))

    def noted(self, role: Role) -> set[str]:
        return {text for each, text in self.notes if each is role}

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
        """The span's line breaks follow the replacement, so that every later line keeps its number."""
        breaks = len(tokens.LINE_BREAK.findall(self.text, start, end))
        self.edits.append(Edit(start, end, replacement + "\n" * breaks))

    def insert(self, offset: int, text: str) -> None:
        self.edits.append(Edit(offset, offset, text))

    def mask(self, start: int, end: int, filler: str) -> None:
        self.masks.append(Edit(start, end, filler * len(self.text[start:end].encode())))

    def mask_token_as(self, word: str) -> None:
        self.masks.append(Edit(self.start, self.end, word))


class Upcoming(NamedTuple):
    """A token after the current one."""

    token: str
    kind: str
    is_on_same_line: bool

    @property
    def is_identifier(self) -> bool:
        return self.kind == tokens.NAME and self.token not in tokens.RESERVED
