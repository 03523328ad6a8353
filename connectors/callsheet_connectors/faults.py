"""The facts of an exchange that went wrong. Every transport's errors become these, once, where they happen."""

import errno
import socket
import ssl
from dataclasses import dataclass, replace
from typing import Any, Literal

from callsheet_connectors.asking import ServerQuestion

Kind = Literal[
    "unreached",  # could not connect or start
    "lost",  # the connection or the process ended
    "timeout",
    "refused",  # an HTTP status other than 2xx, a JSON-RPC error, or both
    "garbled",  # what came is not a reply to this request
    "oversized",  # a result came, and is too large or too deep to take
    "needs_input",
    "needs_login",
    "misconfigured",
]


@dataclass(eq=False)
class Fault(Exception):
    kind: Kind
    summary: str  # in our words, so free of secrets
    reason: str = ""  # in the server's or the system's words, not yet redacted or cut
    stderr: str = ""
    hint: str | None = None
    status: int | None = None
    rpc_code: int | None = None
    rpc_data: Any = None  # not yet redacted or bounded
    retry_after_ms: int | None = None
    insufficient_scope: bool = False
    is_rate_limit: bool = False  # whatever its status
    host: str | None = None
    errno_name: str | None = None
    exit_code: int | None = None
    stale: bool = False  # the session was over before the server could act, so a new one may try again
    after_acceptance: bool = False  # the server had taken the call on, and a later request about it went wrong
    question: ServerQuestion | None = None  # that nobody answered

    @classmethod
    def of_question(cls, question: ServerQuestion, hint: str | None = None) -> "Fault":
        return cls("needs_input", "got no answer to a question", hint=hint, question=question)

    @property
    def is_outage(self) -> bool:
        """Whether the same request may well work later."""
        is_busy = self.is_rate_limit or self.status == 429 or (self.status or 0) >= 500
        return is_busy or self.kind in ("unreached", "lost", "timeout")

    def of_accepted_call(self) -> "Fault":
        """This fault, met while following up a call. It neither shows that the call did not run nor allows another."""
        return replace(self, after_acceptance=True, stale=False)


def errno_name(error: BaseException) -> str | None:
    """The system's name for a failure, such as ECONNREFUSED."""
    if isinstance(error, ssl.SSLError):
        return getattr(error, "reason", None) or "EPROTO"
    if isinstance(error, socket.gaierror):
        return "EAI_AGAIN" if error.errno == socket.EAI_AGAIN else "ENOTFOUND"
    if isinstance(error, ConnectionRefusedError):  # whose number on Windows has no name
        return "ECONNREFUSED"
    if isinstance(error, TimeoutError):
        return "ETIMEDOUT"
    name = errno.errorcode.get(error.errno or 0) if isinstance(error, OSError) else None
    return name and name.removeprefix("WSA")


def reason_in(body: Any) -> str:
    """The sentence in an error object, in the shapes that servers and their gateways use."""
    match body:
        case {"message": str(message), "data": str(data)} if data:
            return f"{message} ({data})"
        case {"error": {"message": str()} as error}:
            return reason_in(error)
        case {"error_description": str(text)} | {"message": str(text)} | {"detail": str(text)} | {"error": str(text)}:
            return text
        case str():
            return body
    return ""
