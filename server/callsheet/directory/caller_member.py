"""A member that one caller has for itself, and the cap on such members' processes."""

from collections.abc import Awaitable, Callable
from functools import cached_property

from callsheet.config.per_caller import OwnEntry, has_caller_placeholder
from callsheet.directory.caller_connector import CallerConnector
from callsheet.directory.member import Member, Supplies
from callsheet.directory.sign_in_links import LINK_LASTS_S, Invitation, new_link
from callsheet_connectors import clock
from callsheet_connectors.auth.store import TokenStore, TokenStoreError
from callsheet_connectors.connector import Connector
from callsheet_connectors.outcomes import Failure
from callsheet_connectors.spec import Command, is_exchange, oauth_of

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
    def __init__(self, caller: str, entry: OwnEntry, supplies: Supplies, processes: CallerProcesses) -> None:
        super().__init__(entry.spec, supplies)
        self.entry, self._caller, self._processes = entry, caller, processes
        self._latest_link, self._link_made_at = "", float("-inf")

    @cached_property
    def connector(self) -> CallerConnector:
        return CallerConnector(self.entry, self)

    def start(self) -> None:
        """Nothing reconnects it in the background, so each new interest in its tools is a reason to try again."""
        is_old = self.started_at is not None and clock.monotonic() - self.started_at > _START_AGAIN_AFTER_S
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

    @property
    def signs_in_by_link(self) -> bool:
        spec = self.spec
        return spec.owner is not None and spec.target.signs_in and oauth_of(spec).grant == "authorization_code"

    @property
    def has_own_values(self) -> bool:
        return has_caller_placeholder(self._supplies.live.config.per_caller.get(self.spec.name))

    async def how_to_authenticate(self, connector: Connector) -> str | None:
        spec, has_own_values = self.spec, self.has_own_values
        if spec.owner is None or is_exchange(spec):
            return None
        check = f"ask whoever runs Callsheet to check {'your `http.secrets`' if has_own_values else 'its entry'}."
        if not self.signs_in_by_link:
            return f"Tell the person, who can {check}"
        try:
            link = await self._link(spec.owner.id)
        except TokenStoreError as error:
            return f"No link to sign in at can be made just now. {error}"
        return (
            f"Have the person sign in at {link} and tell you the code that it then shows. Pass that to search_tools as "
            f"`sign_in`. The link is for them alone.{f' If it takes a key instead, {check}' * has_own_values}"
        )

    def connector_apart(self, tokens: TokenStore) -> Connector:
        """Another connector for this entry, which keeps its sign-in elsewhere. It must be closed."""
        return self._make_connector(tokens)

    async def take_up_sign_in(self) -> None:
        """A session of the account before must not go on under the new one, but no call is cut short for that."""
        if not self.connector.is_in_use:
            self.connector.put_away()
        await self.connector.refresh()

    async def _link(self, owner_id: str) -> str:
        """A loop of refused calls is given one link. Raises TokenStoreError."""
        if clock.monotonic() - self._link_made_at > LINK_LASTS_S / 4:
            supplies = self._supplies
            base_url = supplies.live.settings.http.base_url or supplies.own_url or ""
            self._latest_link = await new_link(
                self.tokens, base_url, Invitation(self._caller, owner_id, self.spec.name)
            )
            self._link_made_at = clock.monotonic()
        return self._latest_link
