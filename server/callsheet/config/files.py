"""Reads a config file, in whatever encoding and syntax it was saved."""

import codecs
import json
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from callsheet.config.model import ConfigError
from callsheet.config.policy_rules import holds_a_rule

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_STRING = r'"(?:[^"\\\n]|\\.)*"'
_COMMENT = re.compile(rf"{_STRING}|(//[^\n]*|/\*.*?\*/|[\xa0\ufeff\u200b\x1a])", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*[\]}}])")
_TOML_START = re.compile(r"(?:\s|#[^\n]*)*+(?:\[\[?[A-Za-z_][^\n]*\]|[\w.\"-]+\s*=)")
_TOML_POSITION = re.compile(r"(.*) \(at (?:line (\d+), column (\d+)|end of document)\)", re.DOTALL)


Files = dict[Path, bytes | None]  # None for a file that could not be read

_remembered: ContextVar[Files | None] = ContextVar("remembered", default=None)


@contextmanager
def remembering(files: Files) -> Iterator[None]:
    """Inside, each file that is read is noted in `files`, and one that is already there is taken from there."""
    token = _remembered.set(files)
    try:
        yield
    finally:
        _remembered.reset(token)


def read_text(path: Path) -> str:
    """Raises OSError or UnicodeDecodeError."""
    if (files := _remembered.get()) is None:
        return decode_text(path.read_bytes())
    if (data := files.setdefault(path, None)) is None:
        data = files[path] = path.read_bytes()
    return decode_text(data)


def decode_text(data: bytes) -> str:
    """With every line end as a newline. Raises UnicodeDecodeError."""
    text = data.decode(encoding_of(data)).lstrip("\ufeff")
    return re.sub(r"\r+\n?" if b"\r\r\n" in data else r"\r\n?", "\n", text)


def encoding_of(data: bytes) -> str:
    """One that keeps a byte order mark as a character."""
    unmarked = "utf-16-be" if data[:1] == b"\0" else "utf-16-le" if data[1:2] == b"\0" else "utf-8"
    return next((name for mark, name in _MARKS if data.startswith(mark)), unmarked)


def read_document(path: Path) -> dict[str, Any]:
    """Raises ConfigError."""
    try:
        text = read_text(path)
    except FileNotFoundError:
        raise ConfigError(
            f"There is no config at {path}. Run `callsheet init` to write one, or name another with --config."
        ) from None
    except OSError as error:
        raise ConfigError(f"The config {path} cannot be read ({error.strerror}). Check the path.") from None
    except UnicodeDecodeError as error:
        lines = error.object[: error.start].split(b"\n")
        raise _at(path, len(lines), len(lines[-1]) + 1, "this is not UTF-8 or UTF-16. Save the file as UTF-8") from None
    return parse_document(path, text)


def is_toml(path: Path, text: str) -> bool:
    return bool(_TOML_START.match(text)) or (path.suffix.lower() == ".toml" and not text.lstrip().startswith("{"))


def parse_document(path: Path, text: str) -> dict[str, Any]:
    """Raises ConfigError."""
    if not text.strip():
        raise ConfigError(f'The config {path} is empty. Run `callsheet init`, or start it with {{"mcpServers": {{}}}}.')
    try:
        document = _parse_toml(path, text) if is_toml(path, text) else _parse_json(path, text)
    except RecursionError:
        raise ConfigError(f"The config {path} is nested too deeply to read.") from None
    if not isinstance(document, dict):
        raise ConfigError(f'The config {path} must be an object, such as {{"mcpServers": {{}}}}.')
    return document


def _parse_toml(path: Path, text: str) -> Any:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        found = _TOML_POSITION.fullmatch(str(error))
        if found and found[2]:
            raise _at(path, int(found[2]), int(found[3]), found[1] + _advice(text, int(found[2]))) from None
        raise _at(path, text.count("\n") + 1, 1, found[1] if found else str(error)) from None


def without_comments(text: str) -> str:
    """JSON whose comments have become spaces, so that everything else keeps its place."""
    return _COMMENT.sub(_blank, text)


def _blank(found: re.Match[str]) -> str:
    return re.sub(r"[^\n]", " ", found[0]) if found[1] else found[0]


def _parse_json(path: Path, text: str) -> Any:
    def object_of(members: list[tuple[str, Any]]) -> dict[str, Any]:
        kept = dict(members)
        for name, value in members if len(kept) < len(members) else ():
            if kept[name] is not value and holds_a_rule(value):
                raise ConfigError(
                    f'{path}: "{name}" stands twice, so the rules in the first would do nothing. Join them.'
                )
        return kept

    try:
        return json.loads(_TRAILING_COMMA.sub(_blank, without_comments(text)), object_pairs_hook=object_of)
    except json.JSONDecodeError as error:
        message = error.msg.removesuffix(" at").removesuffix(" starting") + _advice(text, error.lineno)
        raise _at(path, error.lineno, error.colno, message) from None


def _advice(text: str, line: int) -> str:
    """The line itself is never shown, since it may hold a secret."""
    written = text.split("\n")[line - 1]
    if written.lstrip().startswith("```"):
        return ". Remove the Markdown fence around the config"
    if unseen := next((char for char in written if not char.isprintable() and char != "\t"), None):
        return f". The line has an invisible character (U+{ord(unseen):04X}); remove it"
    if re.search("[“”‘’]", written):
        return ". The line has curly quotes; use straight ones"
    if re.search(r"[A-Za-z]:\\(?!\\)", written):
        return ". In a Windows path, write each backslash twice"
    return ""


def _at(path: Path, line: int, column: int, message: str) -> ConfigError:
    return ConfigError(f"{path}:{line}:{column}: {message} (line {line}, column {column}).")
