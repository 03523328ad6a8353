"""Keeps every member, and gives each caller its directory under the config that is in force.

A directory never gains or loses a member. When a config is saved, new directories are made, and they take over every
member whose entry is unchanged. The others are retired, and closed once no run holds a directory that has them.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator
from functools import partial

import anyio
from msgspec import Struct, field
from msgspec.structs import replace

from callsheet.catalog.meanings import Meanings
from callsheet.config.folders import state_folder
from callsheet.config.live import LiveConfig
from callsheet.config.model import Config
from callsheet.config.per_caller import LOCAL, own_entry, owner_id
from callsheet.core.policy import is_admitted
from callsheet.core.tasks import ErrorLog
from callsheet.directory.caller_member import CallerMember, CallerProcesses
from callsheet.directory.directory import Directory
from callsheet.directory.member import MakeConnector, Member, Supplies
from callsheet.directory.pacing import Pace
from callsheet.programs.shelf import Shelves
from callsheet.store.base import Store
from callsheet.store.scoped_tokens import ScopedTokens
from callsheet.store.tokens import StoredTokens
from callsheet_connectors import clock
from callsheet_connectors.fleet import prepare_for
from callsheet_connectors.spec import Owner, is_exchange
from callsheet_connectors.tasks import TaskOwner

_CLOSE_WAIT_S = 3
_LONGEST_SWEEP_GAP_S = 15


class _Own(Struct, eq=False):
    """What one caller has for itself."""

    directory: Directory
    members: dict[str, CallerMember]
    used_at: float = field(default_factory=clock.monotonic)
    jwt: tuple[str, float] | None = None  # its latest, and when that expires; only ever in memory


class Directories:
    def __init__(
        self,
        live: LiveConfig,
        store: Store,
        background: TaskOwner,
        own_url: str | None,
        *,
        make_connector: MakeConnector,
        is_lazy: bool = False,
        may_wait: Collection[str] = (),
    ) -> None:
        """With `is_lazy`, no connector starts before it is needed, whatever its entry says.

        Nor does one that `may_wait`, if its tools are stored, until `start_those_that_wait`.
        """
        settings = live.settings
        is_hybrid = settings.search == "hybrid"
        self._meanings = Meanings(settings.search_model, state_folder() / "vectors") if is_hybrid else None
        self.tokens = StoredTokens(store, settings.store_key, must_encrypt=settings.store is not None)
        self.callers_tokens = ScopedTokens(self.tokens, live.config.scope)
        self._live, self._is_lazy, self._may_wait = live, is_lazy, may_wait
        self._supplies = Supplies(
            live,
            store,
            self.tokens,
            self.callers_tokens,
            background,
            TaskOwner(ErrorLog()),
            self._meanings,
            own_url,
            make_connector,
        )
        self.shelves = Shelves(live, store, self._meanings)
        self._processes = CallerProcesses()
        self._exchanges_tokens = False
        self._paces: dict[str, Pace] = {}  # An entry's pace binds all callers together.
        self._shared = Directory({}, {}, self._meanings)
        self._own: dict[str, _Own] = {}  # by caller
        self._retired: list[Member] = []
        self._holds: dict[object, tuple[Directory, float]] = {}  # with when each began
        self._sweep: asyncio.TimerHandle | None = None

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Waits for no connector. At the end all are closed side by side, under cancellation too."""
        await self.put_into_force(self._live.config)
        if self._meanings is not None:
            self._meanings.start()
        try:
            yield
        finally:
            if self._sweep is not None:
                self._sweep.cancel()
            if self._meanings is not None:
                self._meanings.close()
            self._close(self._all_members())
            with anyio.CancelScope(shield=True):
                await asyncio.shield(self._supplies.closing.close(_CLOSE_WAIT_S))

    @property
    def shared(self) -> Directory:
        """The members that all callers have."""
        return self._shared

    def of(self, caller: str) -> Directory:
        """It starts nothing. To keep it through a wait, `hold` it."""
        if not self._live.config.per_caller:
            return self._shared
        if (own := self._own.get(caller)) is None:
            own = self._own[caller] = self._own_of(caller, self._live.config, self._shared)
            self._sweep_soon()
        own.used_at = clock.monotonic()
        return own.directory

    def note_jwt(self, caller: str, token: str, expires_at: float) -> None:
        """It is kept only if some entry exchanges it."""
        if self._exchanges_tokens:
            self.of(caller)
            self._own[caller].jwt = token, expires_at

    def in_use(self) -> dict[str, Directory]:
        """The directories of the callers who have lately used connectors of their own in this process."""
        return {caller: own.directory for caller, own in self._own.items()}

    def hold(self, directory: Directory) -> Callable[[], None]:
        """Keep its connectors open, whatever is saved meanwhile, until the function that this gives is called."""

        def release() -> None:
            del self._holds[release]
            if self._retired:
                self._close_retired()

        self._holds[release] = directory, clock.monotonic()
        return release

    async def put_into_force(self, config: Config) -> None:
        """All that can wait or fail comes first, and then everything changes in one step."""
        await prepare_for(config.connectors)
        before = self._shared.members
        shared = {
            spec.name: old if (old := before.get(spec.name)) and old.spec == spec else Member(spec, self._supplies)
            for spec in config.connectors
            if spec.name not in config.per_caller
        }
        if shared:
            await asyncio.wait([member.recall() for member in shared.values()])
        paces = {spec.name: Pace(rate) for spec in config.connectors if (rate := spec.max_calls_per_second)}
        lasting_paces = {name: self._paces.get(name, pace) for name, pace in paces.items()}
        common = Directory(shared, lasting_paces, self._meanings)
        own = {
            caller: self._own_of(caller, config, common)
            for caller in self._own
            if config.per_caller and (caller == LOCAL or is_admitted(config.settings.http, caller))
        }

        earlier_members = list(self._all_members())
        self._shared, self._own, self._paces = common, own, lasting_paces
        for name, pace in paces.items():  # The runs that have a pace are bound by its new rate too.
            lasting_paces[name].gap_s = pace.gap_s
        self._exchanges_tokens = any(map(is_exchange, config.connectors))
        self._retired = []
        kept = set(self._all_members())
        self._retired = [member for member in earlier_members if member not in kept]
        self._live.replace(config)
        result_bytes, timeout_ms = config.settings.limits.max_result_bytes, config.settings.limits.call_timeout_ms
        for member in kept:
            member.connector.set_limits(max_result_bytes=result_bytes, call_timeout_ms=timeout_ms)
        wanted = (each for name, each in shared.items() if each.listing is None or name not in self._may_wait)
        self._start_eager(() if self._is_lazy else wanted, after=self._close_retired())
        self._sweep_soon(is_restart=True)

    def start_those_that_wait(self) -> None:
        waiting, self._may_wait = self._may_wait, ()
        self._start_eager((member for name, member in self._shared.members.items() if name in waiting), after=[])

    def _start_eager(self, members: Iterable[Member], *, after: list[asyncio.Task[None]]) -> None:
        """A server's new process may need a port or a lock that its old one has."""
        eager = [member for member in members if not member.spec.lazy and member.started_at is None]

        async def start_once_closed() -> None:
            await asyncio.wait(after)
            for member in eager:
                member.start()

        if after and eager:
            self._supplies.background.spawn(start_once_closed(), is_optional=True)
        else:
            for member in eager:
                member.start()

    def _own_of(self, caller: str, config: Config, common: Directory) -> _Own:
        """It takes over those of the caller's members whose entries are unchanged."""
        owner = None  # The person who runs Callsheet has the sign-in that `callsheet login` makes.
        if caller != LOCAL:
            owner = Owner(owner_id(config.settings.http, caller), partial(self._jwt_of, caller))
        earlier, own = self._own.get(caller), {}
        for name in config.per_caller:
            entry, member = own_entry(config, name, caller, owner), earlier.members.get(name) if earlier else None
            if member is None or member.entry != entry:
                member = CallerMember(caller, entry, self._supplies, self._processes)
            own[name] = member
        members = {spec.name: own.get(spec.name) or common.members[spec.name] for spec in config.connectors}
        directory = Directory(members, common.paces, self._meanings)
        if earlier is None or config.settings.http.jwt != self._live.settings.http.jwt:
            return _Own(directory, own)
        return replace(earlier, directory=directory, members=own)

    def _jwt_of(self, caller: str) -> str | None:
        jwt = self._own[caller].jwt if caller in self._own else None
        return jwt[0] if jwt and jwt[1] > clock.now() else None

    def _all_members(self) -> Iterator[Member]:
        yield from self._shared.members.values()
        yield from (member for own in self._own.values() for member in own.members.values())
        yield from self._retired

    def _close_retired(self) -> list[asyncio.Task[None]]:
        held = {member for directory, _ in self._holds.values() for member in directory.members.values()}
        free = [member for member in self._retired if member not in held]
        self._retired = [member for member in self._retired if member in held]
        return self._close(free)

    def _close(self, members: Iterable[Member]) -> list[asyncio.Task[None]]:
        return [self._supplies.closing.spawn(member.close()) for member in members]

    def _sweep_soon(self, *, is_restart: bool = False) -> None:
        if self._sweep is not None and is_restart:  # The idle time may have been shortened.
            self._sweep.cancel()
            self._put_away_idle()
        elif self._sweep is None and self._own:
            gap_s = min(self._live.settings.limits.caller_idle_ms / 4000, _LONGEST_SWEEP_GAP_S)
            self._sweep = asyncio.get_running_loop().call_later(max(gap_s, 0.05), self._put_away_idle)

    def _put_away_idle(self) -> None:
        """A connector that a run has used stays open until that run ends, since the run may rely on its state."""
        self._sweep, now = None, clock.monotonic()
        idle_before = now - self._live.settings.limits.caller_idle_ms / 1000
        held_since: dict[Member, float] = {}
        for directory, began_at in self._holds.values():  # The oldest comes first.
            for member in directory.members.values():
                held_since.setdefault(member, began_at)
        for caller, own in list(self._own.items()):
            for member in own.members.values():
                connector = member.connector
                if connector.is_in_use or (connector.is_open and connector.used_at >= held_since.get(member, now)):
                    connector.used_at = now
                elif connector.used_at < idle_before:
                    connector.put_away()
            is_needed = any(member.connector.is_open or member in held_since for member in own.members.values())
            if not is_needed and own.used_at < idle_before:
                self._close(self._own.pop(caller).members.values())
        self._sweep_soon()
