"""Finds what is wrong with a set-up, and the fix for each thing."""

import asyncio
import re
from collections.abc import Iterator

from msgspec import Struct, field

from callsheet.config.model import Config
from callsheet.config.per_caller import own_entry
from callsheet.core.allowance import job_allowance
from callsheet.core.policy import Policy
from callsheet.gateway.policy_findings import filter_warnings, policy_warnings
from callsheet.gateway.reader_findings import Readers, readers_of
from callsheet.gateway.rest_warnings import rest_warnings
from callsheet.runs.context import RunServices, Services
from callsheet.store.base import Change, StoreError
from callsheet_connectors.connector import Connector
from callsheet_connectors.outcomes import Failure, Listing
from callsheet_connectors.spec import Command
from callsheet_sandbox.pool import NoWorker
from callsheet_sandbox.seam import Protection

_CONNECTOR_WAIT_S = 20
_MODEL_WAIT_S = 120
_MAX_NAMED = 10
_ABOUT_ROOTS = re.compile(r"(?<![a-z])roots\b|allowed.directories|^browser_file_upload ", re.IGNORECASE)


class Finding(Struct, frozen=True):
    name: str
    state: str
    problem: str | None = None
    fix: str | None = None


class ConnectorFinding(Finding, frozen=True):
    tools: int = 0
    latency_ms: float | None = field(default=None, name="latencyMs")  # as `doctor --json` spells it
    transport: str | None = None
    protocol: str | None = None


class Checkup(Struct, frozen=True):
    connectors: list[ConnectorFinding]
    store: Finding
    sandbox: Finding
    protections: list[Protection]
    warnings: list[str]
    readers: list[Readers]

    @property
    def ok(self) -> bool:
        return not any(finding.problem for finding in (*self.connectors, self.store, self.sandbox))


async def check_up(services: RunServices) -> Checkup:
    config, directory = services.live.config, services.directory
    connectors = await asyncio.gather(*(check_connector(each, config) for each in directory.connectors.values()))
    sandbox, protections = await _check_sandbox(services)
    warnings = [*config.notices, *filter(None, [config.http_problem]), *_missing_values(config)]
    if not connectors:
        warnings.append("The config lists no servers. Add some under `mcpServers`, or run `callsheet init`.")
    of_job = job_allowance(config.settings.limits)
    warnings += filter(None, (of_job.host_calls.how_to_lift, of_job.writes.how_to_lift))
    warnings += services.shelves.in_folder().notices
    aside = " (some connectors' tools are not known)" if any(each.state != "ready" for each in connectors) else ""
    tools, knows_saved = list(directory.catalog.tools()), services.shelves.is_name_taken
    warnings += policy_warnings(config.settings, tools, aside, knows_saved=knows_saved)
    for connector in directory.connectors.values():
        warnings += (*filter_warnings(connector), *rest_warnings(connector, Policy(config.settings.policy)))
    if wanting := [name for name, connector in directory.connectors.items() if _may_want_roots(connector)]:
        warnings.append(
            f"{', '.join(wanting)} may work in the folders that a client offers as roots, and none are offered. Add "
            '"roots": "client" to the entry to pass on your client\'s, or list folders there. [] offers none.'
        )
    if directory.meanings is not None and (problem := await directory.meanings.status(_MODEL_WAIT_S)):
        warnings.append(f"Hybrid search falls back on keywords. {problem}")
    readers = list(readers_of(directory, Policy(config.settings.policy)))
    warnings += (warning for _, about_entry in readers for warning in about_entry)
    store, risks = await _check_store(services)
    return Checkup(connectors, store, sandbox, protections, warnings + risks, [found for found, _ in readers])


def _missing_values(config: Config) -> Iterator[str]:
    for name in config.per_caller:
        entries = (own_entry(config, name, f"token:{caller}", None) for caller in config.settings.http.tokens)
        if lacking := [entry.lacks for entry in entries if entry.lacks]:
            more = f" and {len(lacking) - _MAX_NAMED} more" * (len(lacking) > _MAX_NAMED)
            yield f"Some callers cannot use {name}, for lack of {', '.join(lacking[:_MAX_NAMED])}{more}."


def _may_want_roots(connector: Connector) -> bool:
    if connector.spec.roots is not None or not isinstance(connector.spec.target, Command):
        return False
    listing, failure = connector.listing or Listing(()), connector.status.failure
    described = (f"{tool['name']} {tool.get('description', '')}" for tool in listing.tools)
    return any(map(_ABOUT_ROOTS.search, (listing.instructions, failure.message if failure else "", *described)))


def finding_of(
    connector: Connector, latency_ms: float | None = None, failure: Failure | None = None
) -> ConnectorFinding:
    status = connector.status
    failure = failure or status.failure
    state = "down" if failure and status.state == "ready" else status.state
    problem, fix = (failure.for_operator or failure.message, failure.hint) if failure else (None, None)
    tools = len(connector.listing.tools) if connector.listing else 0
    return ConnectorFinding(
        connector.name, state, problem, fix, tools, latency_ms, status.transport, status.protocol_version
    )


async def check_connector(connector: Connector, config: Config) -> ConnectorFinding:
    try:
        async with asyncio.timeout(_CONNECTOR_WAIT_S):
            outcome = await connector.ping()
    except TimeoutError:
        fix = "A first start may be downloading; try again. Otherwise check that its command or url is an MCP server."
        outcome = Failure("unavailable", f"{connector.name} did not answer in {_CONNECTOR_WAIT_S} s.", "unsent", fix)
    is_for_others = config.settings.http.has_callers and connector.name in config.per_caller
    if is_for_others and isinstance(outcome, Failure) and outcome.code == "auth_required":
        return ConnectorFinding(connector.name, "per_caller")  # Only its callers have its keys and sign-ins.
    return (
        finding_of(connector, failure=outcome)
        if isinstance(outcome, Failure)
        else finding_of(connector, round(outcome, 1))
    )


async def _check_store(services: Services) -> tuple[Finding, list[str]]:
    store = services.store
    try:
        await store.commit([Change("cancel", "doctor", {"checked": "1"}, 1)])
        await store.sync()
        return Finding(store.where, "ready"), await store.risks()
    except StoreError as error:
        return Finding(store.where, "down", f"{error} Writes are refused until it works.", error.fix), []


async def _check_sandbox(services: Services) -> tuple[Finding, list[Protection]]:
    """A worker is ready only once V8 has run the guest's library."""
    try:
        return Finding("V8", "ready"), await services.pool.protections()
    except NoWorker as error:
        return Finding(
            "V8", "down", str(error), "Check limits.memoryMb, or reinstall in a new virtual environment."
        ), []
