"""Opens the store and the connectors, which is all that the commands that run no program need."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

from callsheet.config.model import Config
from callsheet.core.tasks import ErrorLog
from callsheet.directory.directory import Directory
from callsheet.store.base import Store, StoreError
from callsheet.store.opening import open_store
from callsheet_connectors.tasks import TaskOwner

_SWEEP_EVERY_S = 60
_CLOSE_WAIT_S = 1.5


@dataclass(frozen=True, slots=True)
class Resources:
    store: Store
    directory: Directory
    background: TaskOwner


@contextlib.asynccontextmanager
async def open_resources(config: Config) -> AsyncIterator[Resources]:
    """Waits for no connector. Raises ConfigError."""
    background = TaskOwner(ErrorLog())
    async with open_store(config.settings) as store:
        try:
            background.spawn(_sweep_forever(store), is_optional=True)
            directory = Directory(config, store, background)
            async with directory.opened():
                yield Resources(store, directory, background)
        finally:
            background.spawn(_sweep(store))
            await background.close(_CLOSE_WAIT_S)


@contextlib.asynccontextmanager
async def open_directory(config: Config) -> AsyncIterator[Directory]:
    """Raises ConfigError."""
    async with open_resources(config) as resources:
        yield resources.directory


async def _sweep_forever(store: Store) -> None:
    while True:
        await asyncio.sleep(_SWEEP_EVERY_S)
        await _sweep(store)


async def _sweep(store: Store) -> None:
    with contextlib.suppress(StoreError):
        await store.sweep()
