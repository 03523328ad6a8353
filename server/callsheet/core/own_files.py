"""The files on which Callsheet's own rules rest, and whether a call's arguments name one."""

import os
import re
import shutil
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from callsheet.config.folders import config_rivals, state_folder
from callsheet.config.model import Config
from callsheet.config.secrets import secrets_of, secrets_of_callers
from callsheet_connectors.mcp.client_roots import CLIENT_ROOTS
from callsheet_connectors.spec import CA_VARIABLES, Command, ConnectorSpec, Endpoint, Folder

_SCRIPT = re.compile(r"\.(?:[cm]?[jt]s|pyz?|sh|rb|php|pl|lua|go|jar|dll|exe|ps1|bat|cmd|env)$", re.IGNORECASE)
_MOVING = re.compile(
    r"move|rename|replace|delete|remove|copy|sync|link|trash|restore|extract|unzip|(?<![a-z])(?:mv|cp|rm|rmdir|ln)(?![a-z])",
    re.IGNORECASE,
)
_WHERE_TO_WORK = re.compile(r"repo|cwd|work|project|root|base", re.IGNORECASE)
_REFERRED_TO = re.compile(rb"""\$ref["']?\s*:\s*["']?([^\s"'#,}]+)""")
_ODD_PATH = re.compile(r"^(?:~|file:|[a-z]:)|\\|\.\.(?:/|$)", re.IGNORECASE)
_LONGEST_PATH = 4_096
_MANY_TEXTS = 100
_MAX_FOLDERS = 32


class OwnFiles:
    """For one config. It looks at the disk, since a link can be made at any time."""

    def __init__(self, config: Config) -> None:
        state = state_folder()
        loaded = [*config.files, *config_rivals(config.path), state]
        loaded += (Path(path) for name in CA_VARIABLES if (path := os.environ.get(name)))
        loaded += (Path(path) for spec in config.connectors for path in _loaded_for(spec))
        loaded += filter(None, [config.programs_folder])
        paths = [path.absolute() for path in loaded]
        secrets = [secret.encode() for secret in secrets_of(config) | secrets_of_callers(config.settings, None)]
        with_secrets = (path for path, data in config.files.items() if _holds_any(data or b"", secrets))
        tls = (spec.target.tls for spec in config.connectors if isinstance(spec.target, Endpoint))
        keys = filter(None, (each.key or each.cert for each in tls if each))
        self._written, self._read = _Places(paths), _Places([state, *with_secrets, *map(Path, keys)])
        self._paths = paths
        self._folders: dict[object, set[str]] = {}

    def are_named_in(self, spec: ConnectorSpec, tool: str, args: Any, *, is_write: bool) -> bool:
        if not isinstance(args, dict) or not (texts := _texts_in(args)):
            return False
        folders = self._folders_of(spec).union(_resolved(_expanded(root)) for root in _roots_of(spec))
        if not (paths := self._that_could_be_paths(texts, folders)):
            return False
        own = islice((text for text in args.values() if type(text) is str and text in paths), _MAX_FOLDERS)
        if len(texts) > 1 and (given := {p for text in own for p in _readings_of(text, folders) if os.path.isdir(p)}):
            paths = self._that_could_be_paths(texts, folders := folders | given)
        places, moves = (
            self._written if is_write else self._read,
            is_write and spec.target.is_on_this_machine and _MOVING.search(tool),
        )
        return any(
            places.has(path) or (moves and path in self._above and not _WHERE_TO_WORK.search(name))
            for text, name in paths.items()
            for path in _readings_of(text, folders)
        )

    @cached_property
    def _above(self) -> set[str]:
        return {_resolved(str(each)) for path in self._paths for each in (*path.parents, *path.resolve().parents)}

    def _that_could_be_paths(self, texts: dict[str, str], folders: Collection[str]) -> dict[str, str]:
        """Most texts begin with no name that is in a folder. For a table's many cells, each folder is listed once."""
        if any(f"{folder}{os.sep}".startswith(self._written.insides) for folder in folders):
            return texts
        firsts, to_look_in = self._written.names, folders
        if len(texts) > _MANY_TEXTS:
            with suppress(OSError):
                firsts, to_look_in = firsts.union(*(map(_folded, os.listdir(folder)) for folder in folders)), ()
        return {
            text: name
            for text, name in texts.items()
            if _folded(first := text.partition("/")[0]) in firsts
            or _ODD_PATH.search(text)
            or any(os.access(f"{folder}{os.sep}{first}", os.F_OK) for folder in to_look_in)
        }

    def _folders_of(self, spec: ConnectorSpec) -> set[str]:
        """Those from which a folder, or a server that Callsheet starts, could take a relative path."""
        if not isinstance(target := spec.target, Command):
            return {_resolved(target.path)} if isinstance(target, Folder) else set()
        if (key := (target.cwd, target.command, target.args)) not in self._folders:
            paths = (_from_its_folder(target, word) for word in (".", *_words_of(target)))
            self._folders[key] = {_resolved(path) for path in paths if os.path.isdir(path)}
        return self._folders[key]


class _Places:
    """Files, and folders with all that is in them."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._paths = {_resolved(str(path)) for path in paths}
        self.names = {"", ".", ".."} | {name for path in self._paths for name in path.split(os.sep)}
        self.insides = tuple(path + os.sep for path in self._paths)

    def has(self, path: str) -> bool:
        if path in self._paths or path.startswith(self.insides):
            return True
        if not os.access(path, os.F_OK):
            return False
        with suppress(OSError):
            has_other_names = os.path.isfile(path) and os.stat(path).st_nlink > 1
            return has_other_names and any(os.path.exists(own) and os.path.samefile(own, path) for own in self._paths)
        return False


def _loaded_for(spec: ConnectorSpec) -> Iterator[str]:
    target = spec.target
    for path in target.files:
        yield from _parts_of_description(Path(path))
    if isinstance(target, Endpoint) and target.headers_helper:
        yield from _started_by(Command(target.headers_helper))
    if isinstance(target, Command):
        yield from _started_by(target)
        yield from (_from_its_folder(target, target.env[name]) for name in CA_VARIABLES if target.env.get(name))


def _parts_of_description(root: Path) -> Iterator[str]:
    parts = [root]
    for part in parts:
        yield str(part)
        with suppress(OSError, ValueError):
            names = {unquote(name.decode(errors="replace")) for name in _REFERRED_TO.findall(part.read_bytes())}
            parts += (
                path for name in names if (path := (part.parent / name).resolve()).is_file() and path not in parts
            )


def _started_by(command: Command) -> Iterator[str]:
    """A file that is only the server's data, such as its database, is not among them."""
    words = _words_of(command)
    yield from filter(None, (shutil.which(each, path=command.env.get("PATH")) for each in words[:2]))
    for before, word in zip(("", *words), words, strict=False):
        path = _from_its_folder(command, word)
        if before == "-m":
            module = _from_its_folder(command, word.replace(".", os.sep))
            yield from (f"{module}.py", os.path.join(module, "__main__.py"))
        elif os.path.isfile(path) and (_SCRIPT.search(word) or "." not in os.path.basename(word)):
            yield path


def _words_of(command: Command) -> list[str]:
    """Whole, and in their parts, since one can be a shell's line or `--root=FOLDER`."""
    words = (command.command, *command.args)
    parts = (part for word in words if re.search(r"[\s=]", word) for part in re.findall(r""""[^"]*"|[^\s=]+""", word))
    return [words[0], *(part.strip("\"'") for part in parts), *words[1:]]


def _from_its_folder(command: Command, word: str) -> str:
    return os.path.abspath(os.path.join(_expanded(command.cwd or ""), _expanded(word)))


def _holds_any(data: bytes, secrets: Iterable[bytes]) -> bool:
    """Without its zeros and backslashes, a file in UTF-16 or with JSON's escapes has the same bytes."""
    plain = data.translate(None, b"\0\\")
    return any(secret.translate(None, b"\\").partition(b"\n")[0] in plain for secret in secrets)


def _texts_in(args: dict[str, Any]) -> dict[str, str]:
    """Each string that could be a path, with the name of its argument. A name in an inner object can be one too."""
    texts: dict[str, str] = {}
    for name, argument in args.items():
        if not isinstance(argument, str | list | dict):
            continue
        found, pending = set[str](), [argument]
        for value in pending:
            if type(value) is str:
                found.add(value)
            elif type(value) is list:
                pending += value
            elif type(value) is dict:
                found.update(value)
                pending += value.values()
        own = dict.fromkeys(filter(None, map(_as_a_path, found)), name)
        texts = own | texts if texts and _WHERE_TO_WORK.search(name) else texts | own
    return texts


def _as_a_path(text: str) -> str:
    """Empty if it can be none. A server may tidy away the very part that makes it too long, or unfit for a name."""
    text = text.strip().strip("\"'")
    if len(text) <= _LONGEST_PATH and text.isprintable():
        return text
    text = os.path.normpath(text.replace("\0", " "))
    return text if len(text) <= _LONGEST_PATH and text.isprintable() else ""


def _roots_of(spec: ConnectorSpec) -> Iterable[str]:
    return [str(root.get("uri")) for root in CLIENT_ROOTS.roots] if spec.roots == "client" else spec.roots or ()


def _readings_of(text: str, folders: Iterable[str]) -> Iterator[str]:
    """Some servers follow a link before a `..`, and some tidy the path first."""
    text = _expanded(text)
    for path in [text] if os.path.isabs(text) else (os.path.join(folder, text) for folder in folders):
        yield from map(_resolved, {path, os.path.normpath(path)})


def _expanded(text: str) -> str:
    if text[:5].lower() == "file:":
        with suppress(ValueError):
            path = unquote(urlsplit(text).path).replace("\0", "")
            return path.removeprefix("/") if sys.platform == "win32" else path
    return os.path.expanduser(text) if text.startswith("~") else text


def _resolved(path: str) -> str:
    try:
        return _folded(os.path.realpath(path))
    except (OSError, ValueError):
        return _folded(path)


def _folded(path: str) -> str:
    return path if sys.platform == "linux" else os.path.normcase(path).lower()
