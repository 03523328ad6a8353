"""What each gateway last saw of its connectors, for the operator page. The names here are the format.

One document has a field for each gateway's process. Another has the latest request to check a connector, by its name,
or by its name and one caller's.
"""

import json
from collections.abc import Mapping

from msgspec import Struct, convert, field, to_builtins

from callsheet.config.model import Config
from callsheet.core.text import dumps
from callsheet.store.base import Change, Store
from callsheet_connectors import clock

EVERYONE = "*"
TROUBLED = ("down", "misconfigured", "auth_required")  # the worst first

_REPORTS, _CHECKS = "gateways", "checks"
_REPORT_TTL_S = 7 * 86_400
_CHECK_TTL_S = 60
_MAX_STOPPED = 10


class Trouble(Struct, frozen=True):
    """What is wrong with a per-caller connector for some of its callers, or for all of them if it names none."""

    state: str
    problem: str | None
    fix: str | None
    awaits_sign_in: bool = False  # That is the callers' own next step, and no fault.
    callers: tuple[str, ...] = ()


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
    troubles: tuple[Trouble, ...] = ()
    listings: Mapping[str, str] = field(default_factory=dict)  # where its tools are stored, by caller or for `EVERYONE`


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
    sightings = to_builtins(report.sightings)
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


async def ask_for_check(store: Store, connector: str, caller: str = EVERYONE) -> str:
    """Gives the request's id, which is its time. Raises StoreError."""
    check, subject = f"{clock.now():.3f}", connector if caller == EVERYONE else [connector, caller]
    await store.commit([Change("sighting", _CHECKS, {dumps(subject): check}, _CHECK_TTL_S)])
    return check


async def checks_asked_for(store: Store) -> dict[tuple[str, str], str]:
    """By connector and caller. Raises StoreError."""
    asked = ((json.loads(subject), check) for subject, check in (await store.read("sighting", _CHECKS)).items())
    return {(subject, EVERYONE) if isinstance(subject, str) else tuple(subject): check for subject, check in asked}


def _decode_report(process: str, text: str, is_running: bool) -> Report:
    stored = json.loads(text)
    sightings = convert(stored["connectors"], dict[str, Sighting])
    return Report(process, stored["name"], stored["config"], stored["at"], sightings, is_running)
