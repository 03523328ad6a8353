"""Opens the store and the connectors, which is all that the commands that run no program need."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Collection

from msgspec import Struct

from callsheet.config.folders import state_folder
from callsheet.config.live import LiveConfig
from callsheet.config.model import Config
from callsheet.config.per_caller import LOCAL
from callsheet.core.tasks import ErrorLog
from callsheet.directory.directories import Directories
from callsheet.directory.directory import Directory
from callsheet.directory.member import MakeConnector
from callsheet.programs.shelf import Shelf
from callsheet.store.base import Store, StoreError
from callsheet.store.files import FileStore
from callsheet.store.opening import open_store
from callsheet.store.secret_references import with_secret_references
from callsheet_connectors import fleet
from callsheet_connectors.auth.credentials import finish_renewals
from callsheet_connectors.tasks import TaskOwner
from callsheet_sandbox.sandbox import SandboxPool

_SWEEP_EVERY_S = 60
_CLOSE_WAIT_S = 1.5


class Parts(Struct, frozen=True):
    """What a simulator puts in the place of a gateway's own store, workers and connectors."""

    store: Store
    pool: SandboxPool
    make_connector: MakeConnector


class Resources(Struct, frozen=True):
    live: LiveConfig
    store: Store
    directories: Directories
    background: TaskOwner
    files: FileStore

    @property
    def directory(self) -> Directory:
        """That of the person who runs Callsheet, as it is now."""
        return self.directories.of(LOCAL)

    async def connected(self, timeout_s: float = 5) -> tuple[Directory, Shelf]:
        """All that person's tools and saved programs, for a command that shows them and ends."""
        self.directories.hold(directory := self.directory)
        await directory.recall()
        await directory.connect_all(timeout_s)
        return directory, await self.directories.shelves.of(LOCAL)


@contextlib.asynccontextmanager
async def open_resources(
    config: Config,
    own_url: str | None = None,
    *,
    is_lazy: bool = False,
    may_wait: Collection[str] = (),
    parts: Parts | None = None,
) -> AsyncIterator[Resources]:
    """Waits for no connector. Raises ConfigError."""
    background = TaskOwner(ErrorLog())
    make_connector = parts.make_connector if parts else fleet.make_connector
    async with contextlib.nullcontext(parts.store) if parts else open_store(config.settings) as bare_store:
        store = with_secret_references(bare_store, live := LiveConfig(config))
        try:
            files = FileStore(state_folder() / "files", lambda: live.settings.limits)
            background.spawn(_sweep_forever(store), is_optional=True)
            if parts is None:
                background.spawn(files.sweep_forever(), is_optional=True)
            directories = Directories(
                live, store, background, own_url, make_connector=make_connector, is_lazy=is_lazy, may_wait=may_wait
            )
            async with directories.opened():
                yield Resources(live, store, directories, background, files)
        finally:
            await finish_renewals()
            background.spawn(_sweep(store))
            await background.close(_CLOSE_WAIT_S)


@contextlib.asynccontextmanager
async def open_directory(config: Config, caller: str = LOCAL) -> AsyncIterator[Directory]:
    """Raises ConfigError."""
    async with open_resources(config) as resources:
        directory = resources.directories.of(caller)
        resources.directories.hold(directory)
        await directory.recall()
        yield directory


async def _sweep_forever(store: Store) -> None:
    while True:
        await asyncio.sleep(_SWEEP_EVERY_S)
        await _sweep(store)


async def _sweep(store: Store) -> None:
    with contextlib.suppress(StoreError):
        await store.sweep()
