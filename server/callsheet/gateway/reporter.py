"""Keeps what this gateway sees of its connectors in the store, and checks one when the operator page asks."""

import asyncio
import os
import socket
from contextlib import suppress
from itertools import islice

from msgspec.structs import replace

from callsheet.config.per_caller import LOCAL
from callsheet.directory.caller_member import CallerMember
from callsheet.directory.member import Member
from callsheet.gateway.caller_sightings import sighting_of_callers
from callsheet.gateway.doctor import ConnectorFinding, check_connector, finding_of
from callsheet.gateway.opening import Resources
from callsheet.history import connector_status
from callsheet.history.connector_status import EVERYONE, Report, Sighting
from callsheet.store.base import StoreError
from callsheet_connectors import clock

_LOOK_EVERY_S = 1
_STORE_AGAIN_AFTER_S = 60  # The store may have lost the report, or have taken this process for gone.
_TIME_STEP_S = 5  # A busy connector is heard from all the time, which is no reason for a commit each second.
_MAX_CALLERS = 500


def report_connectors(resources: Resources, kind: str) -> None:
    """For a process that serves agents. It ends when the resources close."""
    name = f"{kind} gateway {os.getpid()}" + (f" on {socket.gethostname()}" if resources.live.settings.store else "")
    resources.background.spawn(_Reporter(resources, name, is_endpoint=kind == "HTTP").follow(), is_optional=True)


def sighting_of(finding: ConnectorFinding, at: float, check: str | None = None) -> Sighting:
    facts = finding.problem, finding.fix, finding.tools, finding.transport, finding.protocol
    return Sighting(finding.state, at, *facts, check=check, latency_ms=finding.latency_ms)


class _Reporter:
    def __init__(self, resources: Resources, name: str, *, is_endpoint: bool) -> None:
        self._resources, self._store, self._name, self._is_endpoint = resources, resources.store, name, is_endpoint
        self._seen: dict[Member, tuple[ConnectorFinding, Sighting]] = {}  # with the status that it was made under
        self._checks: dict[tuple[str, str], str] = {}  # the latest that has been begun, by connector and caller
        self._answered: dict[str, str] = {}  # the latest that has been made, by per-caller connector
        self._stored: Report | None = None

    async def follow(self) -> None:
        self._look()
        with suppress(StoreError):
            self._checks = await connector_status.checks_asked_for(self._store)  # Those were meant for other gateways.
        while True:
            await asyncio.sleep(_LOOK_EVERY_S)
            with suppress(StoreError):
                await self._begin_checks()
                await self._store_news()

    async def _begin_checks(self) -> None:
        begun, self._checks = self._checks, await connector_status.checks_asked_for(self._store)
        for (name, caller), check in self._checks.items():
            if begun.get((name, caller)) != check:
                self._resources.background.spawn(self._check(name, caller, check), is_optional=True)

    async def _check(self, name: str, caller: str, check: str) -> None:
        if (shared := self._resources.directories.shared.members.get(name)) is not None:
            await self._ping(shared, check)
        elif name in self._resources.live.config.per_caller:
            if caller == EVERYONE:
                await self._check_callers(name, check)
            elif (own := self._members_in_use(name).get(caller)) is not None:
                await self._ping(own, check)
            self._answered[name] = max(check, self._answered.get(name, ""))
        await self._store_news()

    async def _check_callers(self, name: str, check: str) -> None:
        """Only those that are using it. If there are none it is checked as `local`, as the doctor does."""
        members = self._members_in_use(name)
        if self._serves_others:
            members.pop(LOCAL, None)
        if members:
            await asyncio.gather(*(self._ping(member, check) for member in members.values()))
        elif isinstance(local := self._resources.directory.members[name], CallerMember):
            await self._ping(local, check, is_stand_in=self._serves_others)

    async def _ping(self, member: Member, check: str, *, is_stand_in: bool = False) -> None:
        finding = await check_connector(member.connector, self._resources.live.config)
        if finding.state == "per_caller" and not is_stand_in:  # The doctor excuses a refusal, as it is only `local`.
            finding = finding_of(member.connector)
        if is_stand_in and isinstance(member, CallerMember) and not member.connector.is_in_use:
            member.connector.put_away()  # Its process would count against the callers' own.
        self._seen[member] = finding_of(member.connector), sighting_of(finding, clock.now(), check)

    @property
    def _serves_others(self) -> bool:
        return self._is_endpoint and self._resources.live.settings.http.has_callers

    def _members_in_use(self, name: str) -> dict[str, CallerMember]:
        """By caller. Where others are served, `local` counts only while it stands in for them."""
        in_use = {
            caller: member
            for caller, member in self._own_members(name).items()
            if (sighting := self._sight(member)[1]).state not in ("idle", "per_caller")
            and (sighting.check or caller != LOCAL or not self._serves_others)
        }
        if self._serves_others and len(in_use) > 1:
            in_use.pop(LOCAL, None)
        return dict(islice(in_use.items(), _MAX_CALLERS))

    def _own_members(self, name: str) -> dict[str, CallerMember]:
        members = ((caller, each.members[name]) for caller, each in self._resources.directories.in_use().items())
        return {caller: each for caller, each in members if isinstance(each, CallerMember) and each.connector.is_wanted}

    async def _store_news(self) -> None:
        now, stored, config_file = (
            clock.now(),
            self._stored,
            connector_status.config_file_of(self._resources.live.config),
        )
        report = Report(self._store.process_id, self._name, config_file, now, self._look())
        if stored is None:
            await connector_status.read_reports(self._store)  # which erases those of gateways that are long gone
        if stored is None or report.sightings != stored.sightings or now - stored.stored_at > _STORE_AGAIN_AFTER_S:
            await connector_status.store_report(self._store, report)
            self._stored = report

    def _look(self) -> dict[str, Sighting]:
        members, per_caller = self._resources.directories.shared.members, self._resources.live.config.per_caller
        own = (member for name in per_caller for member in self._own_members(name).values())
        self._seen = {member: self._sight(member) for member in (*members.values(), *own)}
        shared = {
            name: replace(self._seen[member][1], listings={EVERYONE: member.listing_key} if member.listing else {})
            for name, member in members.items()
        }
        return shared | {name: self._sight_callers(name) for name in per_caller}

    def _sight(self, member: Member) -> tuple[ConnectorFinding, Sighting]:
        status = finding_of(member.connector)
        status_before, before = self._seen.get(member, (None, None))
        if before is None or status != status_before:
            return status, sighting_of(status, clock.now(), before.check if before else None)
        if member.answered_at > before.at + (0 if before.problem else _TIME_STEP_S):
            return status, sighting_of(status, member.answered_at, before.check)
        return status, before

    def _sight_callers(self, name: str) -> Sighting:
        seen = {caller: (member, self._seen[member][1]) for caller, member in self._members_in_use(name).items()}
        before = self._stored.sightings.get(name) if self._stored else None
        now = sighting_of_callers(self._resources.live.config, name, seen, clock.now())
        now = replace(now, check=self._answered.get(name))
        return before if before is not None and replace(before, at=now.at) == now else now
