"""Keeps one session with a server open, and its list of tools current.

Only one attempt to open a session runs at a time, and every caller who needs a session waits for that attempt. When a
session ends or an attempt fails, another attempt is scheduled, so that search and the connector's state recover without
a call. A session that should be used no more is retired: new calls get a new session, and the old one is closed once
its calls have finished.
"""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from callsheet_connectors.faults import Fault
from callsheet_connectors.mcp.backoff import Backoff
from callsheet_connectors.mcp.opener import SessionOpener
from callsheet_connectors.mcp.session import Session
from callsheet_connectors.mcp.transports.base import Transport
from callsheet_connectors.outcomes import Listing
from callsheet_connectors.spec import Command, ConnectorSpec
from callsheet_connectors.tasks import TaskOwner, log_error_type

logger = logging.getLogger(__name__)

_HEALTHY_SESSION_S = 60  # A session that lasted this long was not part of a loop of crashes.
_RELIST_INTERVAL_S = 0.5
_RENEWAL_WAIT_S = 5
_PING_TIMEOUT_S = 5
_CANCEL_TIMEOUT_S = 0.1
_CLOSE_TIMEOUT_S = 2


class Reconnector:
    def __init__(
        self,
        spec: ConnectorSpec,
        opener: SessionOpener,
        *,
        on_listing: Callable[[Listing], None],
        on_fault: Callable[[Fault | None], None],
        call_timeout_s: float,
    ) -> None:
        self._spec, self._opener = spec, opener
        self._on_listing, self._on_fault = on_listing, on_fault
        self.call_timeout_s = call_timeout_s
        self._backoff = Backoff(is_process=isinstance(spec.target, Command))
        self._session: Session | None = None
        self._open_transports: set[Transport] = set()  # These are not yet being closed. Some may be retired.
        self._next_attempt: asyncio.TimerHandle | None = None
        self._is_closed = False

        self._tasks = TaskOwner(log_error_type(logger, f"Keeping {spec.name} connected"))
        self._closing_tasks = TaskOwner(log_error_type(logger, f"Closing {spec.name}"))
        self._opening: asyncio.Task[Fault | None] | None = None
        self._checking_session: asyncio.Task[None] | None = None
        self._relisting: asyncio.Task[Fault | None] | None = None
        self._following_changes: asyncio.Task[None] | None = None
        self._tools_may_have_changed = False
        opener.on_tools_changed = self.note_tools_changed

    @property
    def is_opening(self) -> bool:
        return self._opening is not None and not self._opening.done()

    @property
    def live_session(self) -> Session | None:
        if self._session is None or self._session.transport.ended.done():
            return None
        return self._session

    def start(self) -> asyncio.Task[Fault | None]:
        """Begin an attempt to open a session, unless one is under way."""
        if self._opening is None or self._opening.done():
            self._cancel_next_attempt()
            self._opening = self._tasks.spawn(self._open())
        return self._opening

    async def connected(self) -> Session:
        """The open session, or a new one. Raises a Fault. A caller that gives up leaves the attempt running."""
        if session := self.live_session:
            return session
        if self._is_closed:
            raise _closed()
        self._backoff.reset_background_tries()  # Somebody wants this server, so it is worth trying again.
        if not self.is_opening and (refusal := self._backoff.refusal(_now())):
            raise refusal
        await _join(self.start())
        if self._session is None:
            raise _closed()
        return self._session

    async def relist(self, session: Session) -> None:
        """List the tools again, or join the listing that is under way. Raises a Fault."""
        if self._relisting is None or self._relisting.done():
            self._relisting = self._tasks.spawn(self._list_tools(session))
        await _join(self._relisting)

    async def renew_listing(self, session: Session) -> None:
        """If the server cannot list its tools just now, the old list serves for a while longer."""
        try:
            async with asyncio.timeout(_RENEWAL_WAIT_S):
                await self.relist(session)
        except (Fault, TimeoutError):
            session.keep_listing_for(_RENEWAL_WAIT_S)

    def retire(self, session: Session) -> None:
        """Use this session no more. Calls that it still carries may finish."""
        if self._session is session:
            self._session = None
            self._tasks.spawn(self._close_when_idle(session))
            self._schedule_next_attempt()

    def retire_if_stuck(self, session: Session) -> asyncio.Task[None]:
        """Ping in the background. A server that answers is only slow, and keeps its session and its state."""
        return self._tasks.spawn(self._ping_or_retire(session))

    def retire_if_forgotten(self, session: Session, refusal: Fault) -> None:
        """Servers refuse a session that they have forgotten with any status, 200 too. The call is not repeated."""

        async def check() -> None:
            with suppress(TimeoutError):
                async with asyncio.timeout(_PING_TIMEOUT_S):
                    if await session.refuses_everything_with(refusal):
                        self.retire(session)

        if self._checking_session is None or self._checking_session.done():
            self._checking_session = self._tasks.spawn(check())

    def forget_backoff(self) -> None:
        self._backoff.stop_refusing()

    def note_tools_changed(self) -> None:
        """The server's tools may have changed."""
        self._tools_may_have_changed = True
        is_following = self._following_changes is not None and not self._following_changes.done()
        if not is_following and not self._is_closed:
            self._following_changes = self._tasks.spawn(self._follow_changes())

    async def close(self) -> None:
        self._is_closed, self._session = True, None
        self._cancel_next_attempt()
        for transport in list(self._open_transports):
            self._close_once(transport)
        self._tasks.cancel()
        await self._tasks.wait(_CANCEL_TIMEOUT_S)  # A cancelled attempt starts closing its transport as it ends.
        await self._closing_tasks.wait(_CLOSE_TIMEOUT_S)
        self._closing_tasks.cancel()

    async def _open(self) -> Fault | None:
        if self._is_closed:
            return _closed()
        try:
            session, listing = await self._opener.open(discard=self._start_closing)
        except Fault as fault:
            return self._attempt_failed(fault)
        except Exception as error:
            return self._attempt_failed(Fault("garbled", f"could not be opened (an unexpected {type(error).__name__})"))
        self._session = session
        self._backoff.note_success()
        self._open_transports.add(session.transport)
        opened_at = _now()
        session.transport.ended.add_done_callback(lambda _: self._session_ended(session, opened_at))
        self._on_fault(None)
        self._on_listing(listing)
        return None

    def _attempt_failed(self, fault: Fault) -> Fault:
        fault = self._backoff.note_failure(fault, _now())
        self._on_fault(fault)
        self._schedule_next_attempt()
        return fault

    def _session_ended(self, session: Session, opened_at: float) -> None:
        self._close_once(session.transport)
        is_being_replaced = self._session is not session or self.is_opening
        if is_being_replaced:
            return
        if _now() - opened_at > _HEALTHY_SESSION_S:
            self._backoff.reset_background_tries()
        self._on_fault(session.transport.ended.result())
        self._schedule_next_attempt()

    def _schedule_next_attempt(self) -> None:
        if self._is_closed or self._spec.lazy:
            return
        delay_s = self._backoff.next_background_delay_s(_now())
        if delay_s is not None:
            self._cancel_next_attempt()
            self._next_attempt = asyncio.get_running_loop().call_later(delay_s, self._start_unless_connected)

    def _start_unless_connected(self) -> None:
        if self.live_session is None:
            self.start()

    def _cancel_next_attempt(self) -> None:
        if self._next_attempt:
            self._next_attempt.cancel()

    async def _ping_or_retire(self, session: Session) -> None:
        try:
            async with asyncio.timeout(min(self.call_timeout_s, _PING_TIMEOUT_S)):
                await session.ping()
        except (Fault, TimeoutError):
            logger.warning("%s stopped answering, and will be reconnected.", self._spec.name)
            self.retire(session)

    async def _list_tools(self, session: Session) -> Fault | None:
        try:
            async with asyncio.timeout(self.call_timeout_s):
                listing = await session.list_tools()
        except TimeoutError:
            return Fault("timeout", "did not list its tools in time (limits.callTimeoutMs)")
        except Fault as fault:
            return fault
        if self._session is session:
            self._on_listing(listing)
        return None

    async def _follow_changes(self) -> None:
        while self._tools_may_have_changed:
            # A listing that began before the notice may not have the change, so it cannot be joined.
            earlier_listings = [task for task in (self._opening, self._relisting) if task and not task.done()]
            if earlier_listings:
                await asyncio.wait(earlier_listings)
            self._tools_may_have_changed = False
            if session := self.live_session:
                try:
                    await self.relist(session)
                except Fault as fault:  # The tools stay as they were last listed.
                    if fault.stale:
                        self.retire(session)
            await asyncio.sleep(_RELIST_INTERVAL_S)  # Some servers send a notice after every listing.

    async def _close_when_idle(self, session: Session) -> None:
        await session.idle()
        self._close_once(session.transport)

    def _close_once(self, transport: Transport) -> None:
        if transport in self._open_transports:
            self._open_transports.remove(transport)
            self._start_closing(transport)

    def _start_closing(self, transport: Transport) -> None:
        self._closing_tasks.spawn(transport.close())


async def _join(shared: asyncio.Task[Fault | None]) -> None:
    """Wait for a task that others may also be waiting for, and raise a copy of its fault. A cancel spares the task."""
    await asyncio.wait([shared])
    if shared.cancelled():
        raise _closed()
    if fault := shared.result():
        raise replace(fault)


def _closed() -> Fault:
    return Fault("unreached", "was closed")


def _now() -> float:
    return asyncio.get_running_loop().time()
