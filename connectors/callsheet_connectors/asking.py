"""A server's question, and the way to the person who can answer it."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, Protocol

from msgspec import Struct


class ServerQuestion(Struct, frozen=True):
    """What a server asks a person in the course of a call: to fill in a form, or to open an address."""

    message: str
    form: Mapping[str, Any] | None = None  # a JSON schema
    url: str | None = None


class NotAsked(Exception):
    """The person could have been asked, but for a bound. The message says what to do."""


class Asker(Protocol):
    """The way to the person behind some calls."""

    @property
    def caller(self) -> str: ...

    @property
    def is_in_a_request(self) -> bool:
        """A job is not, and its questions are seen only while a request waits for it."""

    def can_ask(self, question: ServerQuestion) -> bool: ...

    def clock_stopped(self) -> AbstractContextManager[None]: ...

    async def ask(self, connector: str, tool: str | None, question: ServerQuestion) -> Mapping[str, Any] | None:
        """Gives the `action` and any `content`, or None if nobody has answered, in a bounded time. Raises NotAsked."""
