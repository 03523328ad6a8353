import asyncio

import pytest

from callsheet.config.model import Settings
from callsheet.store.opening import open_store


@pytest.fixture(params=["sqlite", "redis"])
def chosen(request):
    """The settings that choose a store."""
    return {"store": request.getfixturevalue("redis").url} if request.param == "redis" else {}


@pytest.fixture
async def stores(chosen):
    """Two users of one store."""
    async with open_store(Settings(**chosen)) as one, open_store(Settings(**chosen)) as other:
        yield one, other


@pytest.fixture
def in_store():
    """Gives what `work` gives for the store that these settings choose."""

    async def opened(settings, work):
        async with open_store(Settings(**settings)) as store:
            return await work(store)

    return lambda settings, work: asyncio.run(opened(settings, work))
