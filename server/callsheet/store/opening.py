"""Picks the store that the settings name."""

import contextlib
from collections.abc import AsyncIterator
from importlib.util import find_spec

from callsheet.config.folders import state_folder
from callsheet.config.model import ConfigError, Settings
from callsheet.store.base import Store
from callsheet.store.sqlite import SqliteStore

_FORM = 'Write it like "redis://127.0.0.1:6379/0" (rediss:// for TLS), or leave it out to use SQLite.'


@contextlib.asynccontextmanager
async def open_store(settings: Settings) -> AsyncIterator[Store]:
    """Nothing is touched until the first use, so a store that is down does not stop Callsheet from starting."""
    store = (
        SqliteStore(state_folder(), settings.limits.max_store_mb) if settings.store is None else _redis(settings.store)
    )
    try:
        yield store
    finally:
        await store.close()


def _redis(url: str) -> Store:
    if find_spec("redis") is None:
        raise ConfigError("callsheet.store needs the `redis` extra. In Callsheet's checkout: pip install '.[redis]'")
    from callsheet.store.redis import RedisStore

    try:
        return RedisStore("redis" + url.removeprefix("valkey") if url.startswith("valkey") else url)
    except (ValueError, TypeError):
        raise ConfigError(f"callsheet.store is not a Redis or Valkey address. {_FORM}") from None
