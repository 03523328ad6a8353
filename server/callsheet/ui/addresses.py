"""The page's own addresses, which a proxy may serve under a path prefix. Every link and redirect goes through `at`."""

import re
from contextvars import ContextVar
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import RedirectResponse

_PREFIX = re.compile(r"(?:/[\w~@-][\w.~@%-]*)+", re.ASCII)
_LOGIN_PATH = re.compile(r"/~[0-9a-f]{32}(?=/|$)")
_SAFE_IN_A_STEP = re.compile(r"[A-Za-z0-9_-]")
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]{0,6000}")

_prefix: ContextVar[str] = ContextVar("prefix", default="")
_login_path: ContextVar[str] = ContextVar("login_path", default="")


def take_prefix(request: Request, public_url: str | None) -> str:
    """Set the prefix for this request: the path of `http.publicUrl`, or else the one that a proxy names."""
    named = urlsplit(public_url or "").path or request.headers.get("x-forwarded-prefix", "").rstrip("/")
    _prefix.set(named if _PREFIX.fullmatch(named) else "")
    return _prefix.get()


def take_login_path(path: str) -> str:
    """Set this request's secret path, if this begins with one. Gives what follows it."""
    _login_path.set(found[0] if (found := _LOGIN_PATH.match(path)) else "")
    return path.removeprefix(_login_path.get()) or "/"


def at(path: str) -> str:
    return _prefix.get() + _login_path.get() + path


def for_anyone(path: str) -> str:
    """For an address that another site will see."""
    return _prefix.get() + path


def redirect_to(path: str) -> RedirectResponse:
    return RedirectResponse(at(path), 303)


def own_path(text: str) -> str:
    """The text, if it can only lead to this site, and otherwise the first screen."""
    return text if _OWN_PATH.fullmatch(text) else "/"


def connector_key(name: str) -> str:
    """A name as one step of a path that no proxy or browser rewrites."""
    return "".join(char if _SAFE_IN_A_STEP.fullmatch(char) else f"~{ord(char):x}~" for char in name)
