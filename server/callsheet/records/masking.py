"""Keeps every configured secret out of what is kept of a run, or shown of it."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from urllib.parse import urlsplit

from callsheet.config.model import Config, Settings
from callsheet_connectors.connector import Connector
from callsheet_connectors.redact import Redactor
from callsheet_connectors.spec import ConnectorSpec, Misconfigured

_LONGEST_SECRET = 8_192


class Mask:
    def __init__(self, settings: Settings, of_connectors: Iterable[Callable[[str], str]]) -> None:
        http, store_password = settings.http, urlsplit(settings.store or "").password
        own = (*http.tokens.values(), http.operator_token, settings.store_key, store_password)
        self._redactors: list[Callable[[str], str]] = [_redactor_of(tuple(filter(None, own))), *of_connectors]

    @classmethod
    def of_connectors(cls, settings: Settings, connectors: Iterable[Connector]) -> "Mask":
        """Open connectors also know the tokens that they have been given since they started."""
        return cls(settings, [connector.redact for connector in connectors])

    @classmethod
    def of_config(cls, config: Config) -> "Mask":
        return cls(config.settings, map(Redactor, config.connectors))

    def __call__(self, text: str) -> str:
        for redact in self._redactors:
            text = redact(text)
        return text

    def start_of(self, text: str, max_length: int) -> tuple[str, bool]:
        """The masked start of a text of any size, and whether that is all of it. No half of a secret is left."""
        if len(text) <= max_length + _LONGEST_SECRET:
            masked = self(text)
            return masked[:max_length], len(masked) <= max_length
        return self(text[: max_length + _LONGEST_SECRET])[:-_LONGEST_SECRET][:max_length], False


@lru_cache(maxsize=4)
def _redactor_of(secrets: tuple[str, ...]) -> Redactor:
    return Redactor(ConnectorSpec("callsheet", Misconfigured("", ""), secrets=secrets))
