"""How long a list of tools may be relied on, by its `ttlMs`."""

import math

from callsheet_connectors.mcp.transports.jsonrpc import finite_number

_SHORTEST_S = 0.5
_WITH_NOTICES_S = 30
_LISTING_SHARE = 0.05  # of a busy connector's time, at most


def lifetime_s(ttl_ms: object, *, took_s: float, announces_changes: bool) -> float:
    """The SDKs send 0 unless told otherwise. Taken at its word, that would put a listing before every call."""
    if (milliseconds := finite_number(ttl_ms)) is None:
        return math.inf
    if milliseconds > 0:
        return max(milliseconds / 1000, _SHORTEST_S)
    return max(_WITH_NOTICES_S if announces_changes else _SHORTEST_S, took_s / _LISTING_SHARE)
