"""Finds a program as Windows users expect, and gives a batch file its arguments unharmed."""

import ntpath
import re
from collections.abc import Sequence
from pathlib import Path

# `npx` is npx.cmd, next to a shell script named npx that Windows cannot run.
_SUFFIXES = (".com", ".exe", ".bat", ".cmd")
_BATCH_SUFFIXES = (".bat", ".cmd")
_PLAIN_WORD = re.compile(r"[A-Za-z0-9@#$*+\-./:?\\_]+")
_PERCENT = "CALLSHEET_PERCENT"

# cmd.exe has no escape for a percent sign on its command line, but it does not expand what a variable gave.
BATCH_ENVIRONMENT = {_PERCENT: "%"}


def find_program(program: str, folders: Sequence[str], cwd: str | None) -> str | None:
    """The whole path. Windows itself would start from Callsheet's working folder, and not from the server's."""
    is_bare = ntpath.basename(program) == program
    searched = [*(folder.strip('"') for folder in folders if folder and is_bare), "."]
    names = [program] if program.lower().endswith(_SUFFIXES) else [program + suffix for suffix in _SUFFIXES]
    candidates = (Path(cwd or ".", folder, name) for folder in searched for name in names)
    return next((str(path.absolute()) for path in candidates if _is_file(path)), None)


def is_batch_file(program: str) -> bool:
    return program.rstrip(". ").lower().endswith(_BATCH_SUFFIXES)


def batch_command_line(shell: str, argv: Sequence[str]) -> str:
    """It must run with BATCH_ENVIRONMENT. Raises ValueError.

    cmd.exe reads the line, and reads the arguments again where the file says `%*`. Quotes last through both readings.
    """
    if any(character in word for word in argv for character in "\r\n"):
        raise ValueError("a .cmd or .bat file cannot be given an argument with a line break")
    words = [_quoted(argv[0]), *(word if _PLAIN_WORD.fullmatch(word) else _quoted(word) for word in argv[1:])]
    return f'"{shell}" /d /v:off /s /c "{" ".join(words)}"'


def _quoted(word: str) -> str:
    """A quote is doubled, since cmd.exe would take one after a backslash for the end of the quoted text."""
    escaped = re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '""').replace("%", f"%{_PERCENT}%")
    return f'"{escaped}"'


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # An app's alias, such as the Store's python.exe, can be run but not followed.
        return path.is_absolute() and ntpath.lexists(path)
