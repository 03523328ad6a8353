"""Makes the connector for an entry. A new kind of connector is chosen here."""

import asyncio
import importlib
import logging
from collections.abc import Callable, Iterable
from functools import cache, partial

from callsheet_connectors.auth.store import TokenStore
from callsheet_connectors.connector import Connector
from callsheet_connectors.mcp.connector import McpConnector
from callsheet_connectors.outcomes import Listing
from callsheet_connectors.spec import ConnectorSpec, Folder, GraphqlApi, RestApi

# These log whole URLs, payloads and tracebacks. What matters of it reaches the caller, redacted, as a Failure.
_SILENCED_LOGGERS = ("client", "httpcore2", "httpx2", "mcp.client", "aiohttp")
_PACKAGES: dict[type, str] = {RestApi: "openapi", GraphqlApi: "graphql"}


async def prepare_for(specs: Iterable[ConnectorSpec]) -> None:
    """Load what `make_connector` will need. On the event loop, that would hold up every run."""
    for package in {_PACKAGES[kind] for spec in specs if (kind := type(spec.target)) in _PACKAGES}:
        await asyncio.to_thread(importlib.import_module, f"callsheet_connectors.{package}.connector")


def as_listed(spec: ConnectorSpec, listing: Listing | None) -> ConnectorSpec:
    """With what an entry leaves to its description filled in. Raises a Fault."""
    if not isinstance(spec.target, RestApi) or listing is None:
        return spec
    from callsheet_connectors.openapi.described_settings import as_described

    return as_described(spec, listing, spec.target.description)


def make_connector(
    spec: ConnectorSpec,
    *,
    tokens: TokenStore,
    known: Listing | None,
    on_listing: Callable[[str, Listing], Listing | None],
    max_result_bytes: int,
    call_timeout_ms: int,
    is_shared: Callable[[], bool] = lambda: False,
) -> Connector:
    """It has not started, and must be closed.

    `on_listing` may give an equal listing, to keep in place of its own. `is_shared` says if several callers use it.
    """
    _silence_libraries()
    kind: Callable[..., Connector] = partial(McpConnector, is_shared=is_shared)
    if isinstance(spec.target, RestApi):
        from callsheet_connectors.openapi.connector import RestConnector  # Most configs need not load it.

        kind = RestConnector
    elif isinstance(spec.target, GraphqlApi):
        from callsheet_connectors.graphql.connector import GraphqlConnector

        kind = GraphqlConnector
    elif isinstance(spec.target, Folder):
        from callsheet_connectors.folder.connector import FolderConnector

        kind = FolderConnector
    return kind(
        spec,
        tokens=tokens,
        known=known,
        on_listing=on_listing,
        max_result_bytes=max_result_bytes,
        call_timeout_ms=call_timeout_ms,
    )


@cache
def _silence_libraries() -> None:
    for name in _SILENCED_LOGGERS:
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
