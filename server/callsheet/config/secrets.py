"""The secrets of a config that can be told from ordinary text, and so can be looked for in anything."""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import urlsplit

from callsheet.config.model import Config, Settings
from callsheet.config.per_caller import secrets_key
from callsheet_connectors.redact import secrets_in

# A short text, a number, a word, a path or an address would turn up in honest data. A key in an address is listed too.
_ORDINARY = re.compile(r".{0,7}|[-+.\deE]+|[a-z]{8,15}|(?:[~.]*|[A-Za-z]:)[/\\].*|[a-z][a-z\d+]*://.*|.*\$\{caller:.*")


def secrets_of(config: Config) -> set[str]:
    """Those that all callers have in common."""
    of_entries = (secret for spec in config.connectors for secret in secrets_in(spec))
    return distinctive([*own_secrets(config.settings), *of_entries])


def own_secrets(settings: Settings) -> tuple[str, ...]:
    http, store_password = settings.http, urlsplit(settings.store or "").password
    return tuple(filter(None, (*http.tokens.values(), http.operator_token, settings.store_key, store_password)))


def callers_secrets(settings: Settings, caller: str | None) -> Iterator[str]:
    """With no caller, those of all."""
    http = settings.http
    tables = http.secrets.values() if caller is None else [http.secrets.get(secrets_key(http, caller) or "", {})]
    return (value for table in tables for value in table.values())


def distinctive(secrets: Iterable[str]) -> set[str]:
    return {secret for secret in secrets if not _ORDINARY.fullmatch(secret) or _is_a_key_with_a_slash(secret)}


def _is_a_key_with_a_slash(secret: str) -> bool:
    """One key in 64 that is written in base64 begins as a path does."""
    return re.fullmatch(r"/(?=.*\d)(?=.*[A-Z])[A-Za-z\d+/]{23,}=*", secret) is not None and secret.count("/") <= 3
