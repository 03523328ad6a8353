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
    return _distinctive([*own_secrets(config.settings), *of_entries])


def secrets_of_callers(settings: Settings, caller: str | None) -> set[str]:
    """With no caller, those of all. No work of one caller can have met the values of another."""
    return _distinctive(values_of_callers(settings, caller))


def own_secrets(settings: Settings) -> tuple[str, ...]:
    store_password = urlsplit(settings.store or "").password
    http = settings.http
    return tuple(filter(None, (http.operator_token, http.metrics_token, settings.store_key, store_password)))


def values_of_callers(settings: Settings, caller: str | None) -> Iterator[str]:
    http = settings.http
    for name in {*http.secrets, *http.tokens} if caller is None else [secrets_key(http, caller) or ""]:
        yield from http.secrets.get(name, {}).values()
        yield from filter(None, [http.tokens.get(name)])


def _distinctive(secrets: Iterable[str]) -> set[str]:
    bare = (re.sub(r"(?i)^(?:bearer|basic|token) +", "", secret) for secret in secrets)
    return {secret for secret in bare if not _ORDINARY.fullmatch(secret) or _is_a_key_with_a_slash(secret)}


def _is_a_key_with_a_slash(secret: str) -> bool:
    """One key in 64 that is written in base64 begins as a path does."""
    return re.fullmatch(r"/(?=.*\d)(?=.*[A-Z])[A-Za-z\d+/]{23,}=*", secret) is not None and secret.count("/") <= 3
