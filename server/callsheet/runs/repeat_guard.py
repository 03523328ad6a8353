"""Stops a run from repeating the writes of an unfinished chain, unless it holds the token for that."""

import asyncio
from contextlib import suppress
from functools import cached_property

from callsheet.core.problems import RunEnded
from callsheet.records.record import request_key, request_keys
from callsheet.records.unfinished import UnfinishedChains
from callsheet.rules.entry import Entry
from callsheet.rules.repeats import Chain, standing_of
from callsheet.rules.stops import Repeat
from callsheet.runs.context import RunContext
from callsheet.store.base import StoreError
from callsheet_connectors import clock


class RepeatGuard:
    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._going_at_first: set[str] = set()
        self._has_checked_request = False
        self._one_at_a_time = asyncio.Lock()  # so that no write of a fan-out slips past one that is being stopped

    @cached_property
    def _chains(self) -> UnfinishedChains:
        context, journal, services = self._context, self._context.journal, self._context.services
        connectors = services.directory.connectors
        return UnfinishedChains(services.store, context.asked.caller, journal.chain, connectors, context.terms.stands)

    async def look_at_first(self) -> None:
        """An identical run that is going now may have ended by the time that this one makes its first write."""
        key = request_key(self._context.request_digest)
        with suppress(StoreError):
            for name in await self._chains.listed_under(key):
                chain = await self._chains.chain(name, key, waits=False)
                if chain is not None and standing_of(chain.latest) == "going" and self._stops_request(name, chain):
                    self._going_at_first.add(name)

    async def check(self, write: Entry, *, is_idempotent: bool) -> None:
        """Raises RunEnded or StoreError."""
        report = self._context.report
        async with self._one_at_a_time:
            if report.repeat is None and not self._has_checked_request:
                await self._context.services.live_runs.wait_for_notes(self._context.journal.head.caller)
                report.repeat = await self._of_request(write.name)
                self._has_checked_request = True
            if report.repeat is None and not is_idempotent:
                report.repeat = await self._of_write(write)
            if report.repeat is not None:
                raise RunEnded(report.repeat.problem())

    async def _of_request(self, tool: str) -> Repeat | None:
        """Its earlier requests count too: one that was sent again may have failed before it got this far."""
        context, own = self._context, request_key(self._context.request_digest)
        if any(map(context.terms.stands, context.journal.entries.values())):
            return None
        stopping, found = [], dict.fromkeys(self._going_at_first, own)
        for key in sorted({own, *request_keys(context.journal.fields)}):
            found |= dict.fromkeys(await self._chains.listed_under(key), key)
        for name, key in sorted(found.items()):
            if (chain := await self._chains.chain(name, key)) is not None and self._stops_request(name, chain):
                stopping.append(chain)
        if not all(map(context.overrides.allow_request_of, stopping)):
            return Repeat(tool, stopping)
        for chain in stopping:
            if not await self._chains.close(chain, context.journal.run):
                return await self._of_request(tool)
        return None

    async def _of_write(self, write: Entry) -> Repeat | None:
        context, found = self._context, list[tuple[Chain, Entry]]()
        for name in await self._chains.listed_under(write.key):
            chain = await self._chains.chain(name, write.key, needs_end=True)
            if chain is not None and (same := chain.write_that_stops(write.key)) is not None:
                found.append((chain, same))
        if not all(context.overrides.allow_write_of(chain, same) for chain, same in found):
            return Repeat(write.name, [chain for chain, _ in found], [same for _, same in found])
        for chain, _ in found:
            await self._chains.lift(chain, write.key, context.journal.run)
        return None

    def _stops_request(self, name: str, chain: Chain) -> bool:
        began_at = self._context.log.summary.began_at  # A job that has been taken up began with its first leg.
        return chain.stops_request(began_at, clock.now(), was_going_at_first=name in self._going_at_first)
