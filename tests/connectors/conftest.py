import contextlib
from pathlib import Path

import pytest

from callsheet.config.entries import connector_of
from callsheet_connectors.fleet import make_connector


class NoTokens:
    async def get(self, key):
        return None


@pytest.fixture
async def connect(stage):
    """Opens a connector with no gateway around it, from a server's entry. It connects on first use."""
    async with contextlib.AsyncExitStack() as closing:

        async def connect(entry, call_timeout_ms=20_000):
            connector = make_connector(
                connector_of("s", entry | {"lazy": True}, Path(stage.folder, "config.json")),
                tokens=NoTokens(),
                known=None,
                on_listing=lambda name, listing: None,
                max_result_bytes=2**24,
                call_timeout_ms=call_timeout_ms,
            )
            closing.push_async_callback(connector.close)
            return connector

        yield connect
