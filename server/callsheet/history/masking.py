"""Keeps every configured secret out of what is kept of a run, or shown of it."""

from collections.abc import Callable, Iterable
from functools import lru_cache

from callsheet.config.live import LiveConfig
from callsheet.config.model import Config, Settings
from callsheet.config.secrets import own_secrets, secrets_of, secrets_of_callers, values_of_callers
from callsheet.store.secret_references import REFERENCE
from callsheet_connectors.connector import Connector
from callsheet_connectors.redact import MASK, Redactor
from callsheet_connectors.spec import ConnectorSpec, Misconfigured

_LONGEST_SECRET = 8_192


class Mask:
    def __init__(
        self, settings: Settings, of_connectors: Iterable[Callable[[str], str]], caller: str | None = None
    ) -> None:
        """Given a caller, it leaves out the values of other callers, which no work of this one can have met."""
        own = (*settings.http.tokens.values(), *own_secrets(settings))
        self._redactors: list[Callable[[str], str]] = [_redactor_of(own), *of_connectors]
        if values := tuple(sorted(values_of_callers(settings, caller))):
            self._redactors.append(_redactor_of(values))

    @classmethod
    def of_connectors(cls, settings: Settings, connectors: Iterable[Connector], caller: str | None = None) -> "Mask":
        """Open connectors also know the tokens that they have been given since they started."""
        return cls(settings, [connector.redact for connector in connectors], caller)

    @classmethod
    def of_config(cls, config: Config) -> "Mask":
        return cls(config.settings, map(Redactor, config.connectors))

    def __call__(self, text: str) -> str:
        text = REFERENCE.sub(MASK, text)
        for redact in self._redactors:
            text = redact(text)
        return text

    def start_of(self, text: str, max_length: int) -> tuple[str, bool]:
        """The masked start of a text of any size, and whether that is all of it. No half of a secret is left."""
        if len(text) <= max_length + _LONGEST_SECRET:
            masked = self(text)
            return masked[:max_length], len(masked) <= max_length
        return self(text[: max_length + _LONGEST_SECRET])[:-_LONGEST_SECRET][:max_length], False


def mask_of_keys(live: LiveConfig, caller: str) -> Callable[[str], str]:
    """It leaves alone the secrets that look like ordinary text, such as a folder, so it can be put to any text."""
    shared, own = live.derived(_shared_mask), _redactor_of(tuple(sorted(secrets_of_callers(live.settings, caller))))
    return lambda text: own(shared(text))


def _shared_mask(config: Config) -> Redactor:
    return _redactor_of(tuple(sorted(secrets_of(config))))


@lru_cache(maxsize=64)
def _redactor_of(secrets: tuple[str, ...]) -> Redactor:
    return Redactor(ConnectorSpec("callsheet", Misconfigured("", ""), secrets=secrets))
