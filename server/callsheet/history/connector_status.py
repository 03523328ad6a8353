"""What each gateway last saw of its connectors, for the operator page. The names here are the format.

One document has a field for each gateway's process. Another has the latest request to check a connector, by its name.
"""

import json
from collections.abc import Mapping
from typing import Any

from msgspec import Struct, field

from callsheet.config.model import Config
from callsheet.core.text import dumps
from callsheet.store.base import Change, Store
from callsheet_connectors import clock

_REPORTS, _CHECKS = "gateways", "checks"
_REPORT_TTL_S = 7 * 86_400
_CHECK_TTL_S = 60
_MAX_STOPPED = 10


class Sighting(Struct, frozen=True):
    state: str
    at: float  # when the server was last heard from, or was found not to answer
    problem: str | None = None
    fix: str | None = None
    tools: int = 0
    transport: str | None = None
    protocol: str | None = None
    callers: Mapping[str, str] = field(default_factory=dict)  # of a per-caller connector: the state of each one's
    check: str | None = None  # the latest request to check it that this gateway has answered
    latency_ms: float | None = None  # as that check found


class Report(Struct, frozen=True):
    process: str
    name: str  # for a person
    config_file: str | None
    stored_at: float
    sightings: Mapping[str, Sighting]
    is_running: bool = True


def config_file_of(config: Config) -> str | None:
    return None if config.path is None else str(config.path.resolve())


async def store_report(store: Store, report: Report) -> None:
    """Raises StoreError."""
    sightings = {name: _encode_sighting(each) for name, each in report.sightings.items()}
    stored = {"name": report.name, "config": report.config_file, "at": report.stored_at, "connectors": sightings}
    await store.announce()
    await store.commit([Change("sighting", _REPORTS, {report.process: dumps(stored)}, _REPORT_TTL_S)])


async def read_reports(store: Store) -> list[Report]:
    """The latest first. Of stopped gateways, all but the last of each config are erased. Raises StoreError."""
    stored = await store.read("sighting", _REPORTS)
    reports = [_decode_report(process, text, await store.is_alive(process)) for process, text in stored.items()]
    reports.sort(key=lambda report: -report.stored_at)
    last_stopped: dict[str | None, Report] = {}
    for report in reports:
        is_recent = report.stored_at > clock.now() - _REPORT_TTL_S
        if not report.is_running and is_recent and len(last_stopped) < _MAX_STOPPED:
            last_stopped.setdefault(report.config_file, report)
    kept = [report for report in reports if report.is_running or last_stopped.get(report.config_file) is report]
    if gone := stored.keys() - {report.process for report in kept}:
        await store.commit([Change("sighting", _REPORTS, dict.fromkeys(gone), _REPORT_TTL_S)])
    return kept


async def ask_for_check(store: Store, connector: str) -> str:
    """Gives the request's id, which is its time. Raises StoreError."""
    check = f"{clock.now():.3f}"
    await store.commit([Change("sighting", _CHECKS, {dumps(connector): check}, _CHECK_TTL_S)])
    return check


async def checks_asked_for(store: Store) -> dict[str, str]:
    """Raises StoreError."""
    return {json.loads(name): check for name, check in (await store.read("sighting", _CHECKS)).items()}


def _encode_sighting(sighting: Sighting) -> dict[str, Any]:
    return {
        "state": sighting.state,
        "at": sighting.at,
        "problem": sighting.problem,
        "fix": sighting.fix,
        "tools": sighting.tools,
        "transport": sighting.transport,
        "protocol": sighting.protocol,
        "callers": sighting.callers,
        "check": sighting.check,
        "latency_ms": sighting.latency_ms,
    }


def _decode_report(process: str, text: str, is_running: bool) -> Report:
    stored = json.loads(text)
    names = ("state", "at", "problem", "fix", "tools", "transport", "protocol", "callers", "check", "latency_ms")
    sightings = {name: Sighting(*(each[key] for key in names)) for name, each in stored["connectors"].items()}
    return Report(process, stored["name"], stored["config"], stored["at"], sightings, is_running)
