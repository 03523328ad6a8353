"""The prompts of a caller's servers, each passed on under the name `CONNECTOR_NAME`."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

from callsheet.core.policy import Caller
from callsheet.core.problems import CallRefused, Problem, quoted
from callsheet.gateway.opening import Resources
from callsheet_connectors.connector import Connector
from callsheet_connectors.outcomes import Failure

_LISTING_WAIT_S = 5


class ServerPrompts:
    def __init__(self, resources: Resources) -> None:
        self._directories = resources.directories

    async def listed_for(self, caller: Caller) -> list[dict[str, Any]]:
        """A client asks as it starts, so a lazy connector is not started for this, and a slow one is left out."""
        async with self._connectors_of(caller) as connectors:
            awake = [each for each in connectors if not (each.spec.lazy and each.status.state == "idle")]
            lists = await asyncio.gather(*map(_prompts_of, awake))
        named: dict[str, dict[str, Any]] = {}
        for connector, prompts in zip(awake, lists, strict=True):
            for prompt in prompts:
                named.setdefault(name := f"{connector.name}_{prompt['name']}", prompt | {"name": name})
        return list(named.values())

    async def get(self, caller: Caller, name: str, arguments: Mapping[str, str]) -> dict[str, Any]:
        """Raises CallRefused."""
        async with self._connectors_of(caller) as connectors:
            for connector in (each for each in connectors if name.startswith(f"{each.name}_")):
                own = name.removeprefix(f"{connector.name}_")
                if connector.offers and any(each["name"] == own for each in await _prompts_of(connector)):
                    if isinstance(outcome := await connector.offers.get_prompt(own, arguments), Failure):
                        raise CallRefused(Problem.from_failure(outcome, None))
                    return outcome
        raise CallRefused(Problem("not_found", f"There is no prompt {quoted(name)}, or its server cannot be reached."))

    @asynccontextmanager
    async def _connectors_of(self, caller: Caller) -> AsyncIterator[list[Connector]]:
        release = self._directories.hold(directory := self._directories.of(caller.name))
        try:
            yield [each for name, each in directory.connectors.items() if not caller.policy.denies_all_of(name)]
        finally:
            release()


async def _prompts_of(connector: Connector) -> list[dict[str, Any]]:
    with suppress(TimeoutError):
        async with asyncio.timeout(_LISTING_WAIT_S):
            if connector.offers and not isinstance(listed := await connector.offers.list_prompts(), Failure):
                return listed
    return []
