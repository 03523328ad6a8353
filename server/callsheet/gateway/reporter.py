"""Keeps what this gateway sees of its connectors in the store, and checks one when the operator page asks."""

import asyncio
import os
import socket
from contextlib import suppress
from itertools import islice

from msgspec.structs import replace

from callsheet.directory.member import Member
from callsheet.gateway.doctor import ConnectorFinding, check_connector, finding_of
from callsheet.gateway.opening import Resources
from callsheet.history import connector_status
from callsheet.history.connector_status import Report, Sighting
from callsheet.store.base import StoreError
from callsheet_connectors import clock

_LOOK_EVERY_S = 1
_STORE_AGAIN_AFTER_S = 60  # The store may have lost the report, or have taken this process for gone.
_TIME_STEP_S = 5  # A busy connector is heard from all the time, which is no reason for a commit each second.
_MAX_CALLERS = 500


def report_connectors(resources: Resources, kind: str) -> None:
    """For a process that serves agents. It ends when the resources close."""
    name = f"{kind} gateway {os.getpid()}" + (f" on {socket.gethostname()}" if resources.live.settings.store else "")
    resources.background.spawn(_Reporter(resources, name).follow(), is_optional=True)


def sighting_of(finding: ConnectorFinding, at: float, check: str | None = None) -> Sighting:
    facts = finding.problem, finding.fix, finding.tools, finding.transport, finding.protocol
    return Sighting(finding.state, at, *facts, check=check, latency_ms=finding.latency_ms)


class _Reporter:
    def __init__(self, resources: Resources, name: str) -> None:
        self._resources, self._store, self._name = resources, resources.store, name
        self._seen: dict[Member, tuple[ConnectorFinding, Sighting]] = {}  # with the status that it was made under
        self._checks: dict[str, str] = {}  # the latest that has been begun, by connector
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
        for name, check in (await connector_status.checks_asked_for(self._store)).items():
            member = self._resources.directories.shared.members.get(name)
            if member is not None and self._checks.get(name) != check:
                self._checks[name] = check
                self._resources.background.spawn(self._check(member, check), is_optional=True)

    async def _check(self, member: Member, check: str) -> None:
        finding = await check_connector(member.connector, self._resources.live.config)
        self._seen[member] = finding_of(member.connector), sighting_of(finding, clock.now(), check)
        await self._store_news()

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
        members = self._resources.directories.shared.members
        self._seen = {member: self._sight(member) for member in members.values()}
        shared = {name: self._seen[member][1] for name, member in members.items()}
        return shared | {name: self._sight_callers(name) for name in self._resources.live.config.per_caller}

    def _sight(self, member: Member) -> tuple[ConnectorFinding, Sighting]:
        status = finding_of(member.connector)
        status_before, before = self._seen.get(member, (None, None))
        if before is None or status != status_before:
            return status, sighting_of(status, clock.now(), before.check if before else None)
        if member.answered_at > before.at + (0 if before.problem else _TIME_STEP_S):
            return status, sighting_of(status, member.answered_at, before.check)
        return status, before

    def _sight_callers(self, name: str) -> Sighting:
        """Only states. A caller's error can hold its own link to sign in at."""
        in_use = self._resources.directories.in_use().items()
        states = ((caller, directory.connectors[name].status.state) for caller, directory in in_use)
        callers = dict(islice((each for each in states if each[1] != "idle"), _MAX_CALLERS))
        before = self._stored.sightings.get(name) if self._stored else None
        now = Sighting("per_caller", clock.now(), callers=callers)
        return before if before is not None and replace(before, at=now.at) == now else now
