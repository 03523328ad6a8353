"""Fills in the placeholders of every client's dialect."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from msgspec import Struct, field

from callsheet.config.files import read_text

_NAME = r"[A-Za-z_]\w*"
_PLACEHOLDER = re.compile(
    rf"""\$(?P<escaped>\$\{{)
    | \$\{{(?:env:)?(?P<variable>{_NAME}|/)(?::-(?P<default>(?:[^{{}}]|\{{[^{{}}]*\}})*))?\}}
    | (?:\$\{{|\{{(?=env:|file:))(?P<kind>[A-Za-z]+):(?P<subject>[^{{}}]+)\}}
    | \$(?P<bare>{_NAME})""",
    re.VERBOSE | re.ASCII,
)
# python-dotenv would read the \t of "C:\tools" as a tab, and halve the backslashes of a quoted network path.
_ASSIGNMENT = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*=[ \t]*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([^\n]*))""", re.MULTILINE
)
_CLIENT_FOLDERS = (".vscode", ".cursor", ".gemini", ".codex", ".zed", ".windsurf")

_caller_values: ContextVar[Mapping[str, str] | None] = ContextVar("caller_values", default=None)


class Unusable(Exception):
    """Something in the config that cannot be used as it stands."""

    def __init__(self, problem: str, fix: str) -> None:
        super().__init__(f"{problem} {fix}")
        self.problem, self.fix = problem, fix


class NoCallerValue(Exception):
    """The caller has no value for a `${caller:NAME}`."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.name = name


@contextmanager
def for_a_caller(values: Mapping[str, str]) -> Iterator[None]:
    """Inside, `${caller:NAME}` is filled from these, or raises NoCallerValue. Outside, it stays as it is."""
    token = _caller_values.set(values)
    try:
        yield
    finally:
        _caller_values.reset(token)


def workspace_of(config: Path) -> Path:
    """The project that a client's file belongs to; for a user-wide file, wherever Callsheet was started."""
    is_in_project = config.parent.name in _CLIENT_FOLDERS and config.parent.parent != Path.home()
    return config.parent.parent if is_in_project else Path.cwd()


class Filler(Struct):
    config: Path
    variables: dict[str, str] = field(default_factory=dict)  # from an env file; the environment wins
    secrets: list[str] = field(default_factory=list)  # what it has filled in

    def fill(self, text: str, *, bare: bool = False) -> str:
        """`bare` expands `$NAME` too, if it is set. Raises Unusable."""
        return _PLACEHOLDER.sub(lambda found: self._value(found, bare), text)

    def variable(self, name: str) -> str:
        """Raises Unusable."""
        if (value := self.optional(name)) is None:
            raise Unusable(
                f"The environment variable {name} is not set.",
                f"Set {name} where Callsheet is started (in a client, under its entry's `env`), and restart it.",
            )
        return value

    def optional(self, name: str) -> str | None:
        value = os.environ.get(name, self.variables.get(name))
        if value and name not in ("HOME", "PATH", "PWD", "USER", "USERPROFILE"):
            self.secrets.append(value)
        return value

    def load_env_file(self, name: str) -> dict[str, str]:
        """Raises Unusable."""
        loaded = {}
        for key, double, single, plain in _ASSIGNMENT.findall(self._read(self.fill(name), "envFile")):
            unescaped = re.sub(r'\\([n"\\])', lambda found: found[1].replace("n", "\n"), double)
            loaded[key] = unescaped or single or re.sub(r"(?:^|\s)#.*", "", plain).strip()
        self.variables |= loaded
        return loaded

    def locate(self, name: str) -> Path:
        """A relative path is looked for beside the config, and then in the workspace."""
        path = Path(os.path.expanduser(name))  # noqa: PTH111 (Path's raises for an unknown user)
        beside = self.config.parent / path
        return beside if beside.exists() else workspace_of(self.config) / path

    def _value(self, found: re.Match[str], bare: bool) -> str:
        if found["escaped"]:
            return "${"
        if name := found["bare"]:
            return found[0] if not bare or (value := self.optional(name)) is None else value
        if name := found["variable"]:
            if (built_in := self._built_in(name)) is not None:
                return built_in
            if found["default"] is None:
                return self.variable(name)
            return self.optional(name) or self.fill(found["default"])
        kind, subject = found["kind"], found["subject"].strip()
        if kind == "env":
            return self.variable(subject)
        if kind == "caller":
            return found[0] if (values := _caller_values.get()) is None else self._of_caller(values, subject)
        if kind == "input":
            return self.variable(subject.upper().replace("-", "_"))
        if kind == "file":
            self.secrets.append(self._read(subject, "file").strip())
            return self.secrets[-1]
        raise Unusable(f"Only its own client can fill in {found[0][:80]}.", "Write the value, or use ${NAME}.")

    def _of_caller(self, values: Mapping[str, str], name: str) -> str:
        """An empty value is none, since a server could take it to mean its default user."""
        if not (value := values.get(name)):
            raise NoCallerValue(name)
        self.secrets.append(value)
        return value

    def _built_in(self, name: str) -> str | None:
        match name:
            case "userHome":
                return str(Path.home())
            case "workspaceFolder" | "workspaceRoot":
                return str(workspace_of(self.config))
            case "workspaceFolderBasename":
                return workspace_of(self.config).name
            case "pathSeparator" | "/":
                return os.sep
            case "CLAUDE_PLUGIN_ROOT" | "extensionPath" | "__dirname" if name not in os.environ:
                folder = self.config.absolute().parent
                return str(folder.parent if folder.name == ".claude-plugin" else folder)
            case "CLAUDE_PROJECT_DIR" | "workspacePath" | "projectRoot" if name not in os.environ:
                return str(workspace_of(self.config))
        return None

    def _read(self, name: str, what: str) -> str:
        try:
            return read_text(self.locate(name))
        except (OSError, ValueError) as error:
            with suppress(OSError, ValueError):  # Whatever was tried is watched, and it may appear beside the config.
                read_text(self.config.parent / name)
            reason = getattr(error, "strerror", "it is not UTF-8")
            raise Unusable(f"The {what} {name} cannot be read ({reason}).", "Correct the path, or the file.") from None
