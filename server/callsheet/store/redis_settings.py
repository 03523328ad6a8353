"""Reads a Redis server's own settings, and says by which of them it could lose records."""

from collections.abc import Iterator, Mapping
from typing import Any

from redis import exceptions

_CONSEQUENCE = "A lost record can mean a repeated write."


async def info_of(redis: Any, section: str) -> dict[str, Any]:
    """Empty if the server refuses the command."""
    try:
        return dict(await redis.info(section))
    except exceptions.ResponseError:
        return {}


async def risks_of(redis: Any, where: str) -> list[str]:
    """Raises the Redis library's errors, other than a refusal."""
    info = await info_of(redis, "persistence") | await info_of(redis, "memory")
    risks = _risks(info, await _sync_settings(redis))
    return [f"The Redis store at {where} {risk} {_CONSEQUENCE} {fix}" for risk, fix in risks]


async def life_of(redis: Any) -> str:
    """The id of the server's process, unless it syncs every commit and has never been a replica, which can lag."""
    info = await info_of(redis, "default")
    was_a_replica = str(info.get("master_replid2", "")).strip("0") != ""
    if info.get("aof_enabled") and not was_a_replica:
        config = await _sync_settings(redis)
        if config.get("appendfsync") == "always" and config.get("no-appendfsync-on-rewrite") != "yes":
            return "synced"
    return str(info.get("run_id", ""))


async def _sync_settings(redis: Any) -> dict[str, str]:
    try:
        return dict(await redis.config_get("*appendfsync*"))
    except exceptions.ResponseError:  # Hosted servers often have no CONFIG.
        return {}


def _risks(info: Mapping[str, Any], config: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    if not info:
        fix = "Check that it has `appendonly yes`, `appendfsync always` and `maxmemory-policy noeviction`."
        yield "refuses INFO, so its settings are not known, and callers' shares of it are not bounded.", fix
        return
    if not info.get("aof_enabled"):
        fix = "Set `appendonly yes` and `appendfsync always`."
        yield "has `appendonly no`, so a restart loses every record since its last snapshot.", fix
    elif "appendfsync" not in config:
        fix = "Check that it is `always`."
        yield "does not tell its `appendfsync`, so a power cut may lose its latest records.", fix
    elif config["appendfsync"] != "always":
        fix = "Set `appendfsync always`."
        yield f"has `appendfsync {config['appendfsync']}`, so a power cut loses its latest records.", fix
    elif config.get("no-appendfsync-on-rewrite") == "yes":
        fix = "Set `no-appendfsync-on-rewrite no`."
        yield "has `no-appendfsync-on-rewrite yes`, so a power cut during a rewrite loses its latest records.", fix
    # Every record has an expiry, so the `volatile` policies evict them too.
    if info.get("maxmemory") and (policy := info.get("maxmemory_policy", "noeviction")) != "noeviction":
        fix = "Set `maxmemory-policy noeviction`."
        yield f"has `maxmemory-policy {policy}`, so it evicts records when it reaches its maxmemory.", fix
