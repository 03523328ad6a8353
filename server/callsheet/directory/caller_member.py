"""A member that one caller has for itself, and the cap on such members' processes."""

import time
from collections.abc import Awaitable, Callable
from functools import cached_property

from callsheet.config.per_caller import OwnEntry
from callsheet.directory.caller_connector import CallerConnector
from callsheet.directory.member import Member, Supplies
from callsheet_connectors.connector import Connector
from callsheet_connectors.outcomes import Failure
from callsheet_connectors.spec import Command

_START_AGAIN_AFTER_S = 2
_OVERLOADED_RETRY_MS = 30_000


class CallerProcesses:
    """Nobody's process is stopped to make room for another's, since it may hold state."""

    def __init__(self) -> None:
        self._holders: set[CallerConnector] = set()

    def admit(self, connector: CallerConnector, limit: int) -> bool:
        self._holders = {each for each in self._holders if each.is_open}
        if len(self._holders) >= limit:
            for dead in [each for each in self._holders if not each.is_in_use and each.status.state == "down"]:
                dead.put_away()
                self._holders.remove(dead)
        if len(self._holders) >= limit:
            return False
        self._holders.add(connector)
        return True


class CallerMember(Member):
    def __init__(self, entry: OwnEntry, supplies: Supplies, processes: CallerProcesses) -> None:
        super().__init__(entry.spec, supplies)
        self.entry, self._processes = entry, processes

    @cached_property
    def connector(self) -> CallerConnector:
        return CallerConnector(self.entry, self)

    def start(self) -> None:
        """Nothing reconnects it in the background, so each new interest in its tools is a reason to try again."""
        is_old = self.started_at is not None and time.monotonic() - self.started_at > _START_AGAIN_AFTER_S
        if is_old and not self.connector.is_in_use:
            self.started_at = None
        super().start()

    def open_connector(self) -> Connector | Failure:
        limit = self._supplies.live.settings.limits.max_caller_processes
        if isinstance(self.spec.target, Command) and not self._processes.admit(self.connector, limit):
            message = (
                f"{self.spec.name} needs a process of your own, and callers already have {limit} "
                "(limits.maxCallerProcesses). Nothing was sent."
            )
            hint = "Try again later: a process ends once it has been idle for limits.callerIdleMs."
            return Failure("overloaded", message, "unsent", hint, _OVERLOADED_RETRY_MS)
        return self._make_connector()

    def close_connector(self, connector: Connector) -> None:
        self._supplies.closing.spawn(connector.close())

    def in_background(self, work: Callable[[], Awaitable[object]]) -> None:
        async def perform() -> None:
            await work()

        self._supplies.background.spawn(perform(), is_optional=True)

    async def how_to_authenticate(self, connector: Connector) -> str | None:
        return None
