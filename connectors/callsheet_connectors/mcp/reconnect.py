"""Keeps one session with a server open: one attempt at a time, with backoff, and every old session closed."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from callsheet_connectors.faults import Fault
from callsheet_connectors.mcp.opener import Dialer
from callsheet_connectors.mcp.session import Session
from callsheet_connectors.mcp.transports.base import Link
from callsheet_connectors.outcomes import Listing
from callsheet_connectors.spec import Command, ConnectorSpec

T = TypeVar("T")

_FREE_STARTS = 2
_START_BACKOFF_S = (0.25, 10)
_BACKGROUND_BACKOFF_S = (1, 60)
_BACKGROUND_STARTS = 3  # A program that keeps failing may be opening windows or downloading each time.
_SETTLED_S = 60
_MAX_RETRY_AFTER_S = 300
_NOTICE_INTERVAL_S = 0.5
_CLOSE_TIMEOUT_S = 2


class Keeper:
    def __init__(
        self,
        spec: ConnectorSpec,
        dialer: Dialer,
        *,
        on_listing: Callable[[Listing], None],
        on_fault: Callable[[Fault | None], None],
        call_timeout_s: float,
    ) -> None:
        self.session: Session | None = None
        self._spec, self._dialer = spec, dialer
        self._on_listing, self._on_fault = on_listing, on_fault
        self._call_timeout_s = call_timeout_s
        self._opening: asyncio.Task[Fault | None] | None = None
        self._listing: asyncio.Task[Fault | None] | None = None
        self._retry: asyncio.TimerHandle | None = None
        self._refusal: tuple[float, Fault] | None = None  # no attempt before this time, and why
        self._failures = 0
        self._background_tries = 0
        self._notice_pending = self._following_notices = self._closed = False
        self._links: set[Link] = set()  # open, and not yet being closed
        self._tasks: set[asyncio.Task[Any]] = set()
        self._closers: set[asyncio.Task[None]] = set()

    @property
    def opening(self) -> bool:
        return self._opening is not None and not self._opening.done()

    @property
    def live(self) -> Session | None:
        return self.session if self.session and not self.session.link.ended.done() else None

    def start(self) -> asyncio.Task[Fault | None]:
        """Begin an attempt, unless one is under way."""
        if self._opening is None or self._opening.done():
            if self._retry:
                self._retry.cancel()
            self._opening = self.spawn(self._open())
        return self._opening

    async def connected(self) -> Session:
        """The open session, or a new one. Raises a Fault. A caller that gives up leaves the attempt running."""
        if session := self.live:
            return session
        if not self._closed:
            self._background_tries = 0
            if not self.opening:
                self._check_backoff()
            await asyncio.wait([opening := self.start()])
            if not opening.cancelled():
                if fault := opening.result():
                    raise replace(fault)
                if self.session:
                    return self.session
        raise Fault("unreached", "was closed")

    async def relist(self, session: Session) -> None:
        """List the tools again, or join the listing that is under way. Raises a Fault."""
        if self._listing is None or self._listing.done():
            self._listing = self.spawn(self._list(session))
        await asyncio.wait([listing := self._listing])
        if fault := Fault("unreached", "was closed") if listing.cancelled() else listing.result():
            raise replace(fault)

    def retire(self, session: Session) -> None:
        """Use this session no more. Calls that it still carries may finish."""
        if self.session is session:
            self.session = None
            self.spawn(self._close_when_idle(session.link))
            self._retry_later()

    def forget_backoff(self) -> None:
        self._refusal = None

    def notice(self) -> None:
        """The server's tools may have changed."""
        self._notice_pending = True
        if not self._following_notices and not self._closed:
            self._following_notices = True
            self.spawn(self._follow_notices())

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def close(self) -> None:
        self._closed, self.session = True, None
        if self._retry:
            self._retry.cancel()
        for link in list(self._links):
            self._discard(link)
        if tasks := list(self._tasks):
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=0.1)  # An attempt hands over its link as it ends.
        if self._closers:
            _, late = await asyncio.wait(self._closers, timeout=_CLOSE_TIMEOUT_S)
            for task in late:
                task.cancel()

    async def _open(self) -> Fault | None:
        try:
            session, listing = await self._dialer.dial(self.notice, self._close_link)
        except Fault as fault:
            return self._failed(fault)
        except Exception as error:
            return self._failed(Fault("garbled", f"could not be opened (an unexpected {type(error).__name__})"))
        self.session, self._failures, self._refusal = session, 0, None
        self._links.add(session.link)
        opened_at = asyncio.get_running_loop().time()
        session.link.ended.add_done_callback(lambda _: self._ended(session, opened_at))
        self._on_fault(None)
        self._on_listing(listing)
        return None

    def _failed(self, fault: Fault) -> Fault:
        self._failures += 1
        wait_s = min((fault.retry_after_ms or 0) / 1000, _MAX_RETRY_AFTER_S)
        # Asking a URL again costs one request, so a server that is back is used at once. A process costs far more.
        if isinstance(self._spec.target, Command) and fault.kind != "unreached" and self._failures > _FREE_STARTS:
            wait_s = _backoff_s(_START_BACKOFF_S, self._failures - _FREE_STARTS - 1)
            fault = replace(fault, retry_after_ms=round(wait_s * 1000))
        self._refusal = asyncio.get_running_loop().time() + wait_s, fault
        self._on_fault(fault)
        self._retry_later(wait_s)
        return fault

    def _check_backoff(self) -> None:
        if self._refusal:
            until, fault = self._refusal
            if (left_ms := round((until - asyncio.get_running_loop().time()) * 1000)) > 5:
                raise replace(fault, retry_after_ms=left_ms)

    def _ended(self, session: Session, opened_at: float) -> None:
        self._discard(session.link)
        if self.session is session and not self.opening:
            if asyncio.get_running_loop().time() - opened_at > _SETTLED_S:
                self._background_tries = 0
            self._on_fault(session.link.ended.result())
            self._retry_later()

    def _retry_later(self, at_least_s: float = 0) -> None:
        """Try again unasked, so that search and the connector's state recover without a call."""
        given_up = isinstance(self._spec.target, Command) and self._background_tries >= _BACKGROUND_STARTS
        if self._closed or self._spec.lazy or given_up:
            return
        if self._retry:
            self._retry.cancel()
        delay_s = max(at_least_s, _backoff_s(_BACKGROUND_BACKOFF_S, self._background_tries))
        self._background_tries += 1
        self._retry = asyncio.get_running_loop().call_later(delay_s, lambda: self.live or self.start())

    async def _list(self, session: Session) -> Fault | None:
        try:
            async with asyncio.timeout(self._call_timeout_s):
                listing = await session.list_tools()
        except TimeoutError:
            return Fault("timeout", "did not list its tools in time (limits.callTimeoutMs)")
        except Fault as fault:
            return fault
        if self.session is session:
            self._on_listing(listing)
        return None

    async def _follow_notices(self) -> None:
        try:
            while self._notice_pending:
                # A listing that began before the notice may not have the change.
                if earlier := [task for task in (self._opening, self._listing) if task and not task.done()]:
                    await asyncio.wait(earlier)
                self._notice_pending = False
                if session := self.live:
                    try:
                        await self.relist(session)
                    except Fault as fault:
                        if fault.stale:
                            self.retire(session)
                await asyncio.sleep(_NOTICE_INTERVAL_S)  # Some servers send a notice after every listing.
        finally:
            self._following_notices = False

    async def _close_when_idle(self, link: Link) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(self._call_timeout_s):
                await link.idle()
        self._discard(link)

    def _discard(self, link: Link) -> None:
        if link in self._links:
            self._links.remove(link)
            self._close_link(link)

    def _close_link(self, link: Link) -> None:
        closer = asyncio.create_task(link.close())
        self._closers.add(closer)
        closer.add_done_callback(self._closers.discard)


def _backoff_s(bounds_s: tuple[float, float], step: int) -> float:
    shortest_s, longest_s = bounds_s
    return min(shortest_s * 2.0 ** min(step, 16), longest_s)
