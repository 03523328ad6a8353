import asyncio
import contextlib
from random import Random

import pytest

from callsheet.config.model import Settings
from callsheet.store.opening import open_store
from checker.simulated.store import MemoryStore, StoreServer


@pytest.fixture(params=["sqlite", "redis"])
def chosen(request):
    """The settings that choose a store."""
    return {"store": request.getfixturevalue("redis").url} if request.param == "redis" else {}


@pytest.fixture(params=["sqlite", "redis", "simulated"])
def open_user(request):
    """Opens one more user of a store. The simulator's store is among them, since it must keep the same contract."""
    if request.param == "simulated":
        server = StoreServer(Random(0), is_remote=True)
        return lambda: closing(MemoryStore(server))
    settings = Settings(store=request.getfixturevalue("redis").url) if request.param == "redis" else Settings()
    return lambda: open_store(settings)


@contextlib.asynccontextmanager
async def closing(store):
    yield store
    await store.close()


@pytest.fixture
async def stores(open_user):
    """Two users of one store."""
    async with open_user() as one, open_user() as other:
        yield one, other


@pytest.fixture
def in_store():
    """Gives what `work` gives for the store that these settings choose."""

    async def opened(settings, work):
        async with open_store(Settings(**settings)) as store:
            return await work(store)

    return lambda settings, work: asyncio.run(opened(settings, work))
