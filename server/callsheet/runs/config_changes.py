"""What a config that is saved during a run means for it. The run keeps its limits and its connectors."""

from collections.abc import Iterable

from callsheet.core.problems import CallRefused, Problem, RunEnded, quoted
from callsheet.rules.servers import Server, compare
from callsheet.rules.stops import cannot_resume
from callsheet.runs.context import RunContext
from callsheet_connectors.connector import Connector
from callsheet_connectors.spec import ConnectorSpec, is_admitted

CALLER_REMOVED = Problem("denied", "The caller is no longer in the config, so its work was stopped.")


def reason_to_stop(context: RunContext) -> Problem | None:
    """For a config that has just come into force. A run that lives inside its request is over soon enough."""
    if not context.asked.caller.is_admitted:
        return CALLER_REMOVED
    if context.asked.job is None or not context.journal.servers:
        return None
    if not (changed := _changed_servers(context, context.journal.servers)):
        return None
    hint = (
        "To do the work on the new server, send the code without `resume`. To go on at the earlier one, which the "
        "receipts are for, have the person put its entry back, and resume."
    )
    return _server_changed(", ".join(changed), hint)


def check_still_configured(context: RunContext, connector: Connector, tool: str) -> None:
    """For a call of a run whose config has been replaced. Raises CallRefused or RunEnded."""
    present = context.services.directories.of(context.asked.caller.name).connectors
    if context.asked.job is not None and _changed_servers(context, [connector.name]):
        hint = f'Call execute_code with resume: "{context.journal.run}" to go on with the config as it is now.'
        raise RunEnded(reason_to_stop(context) or _server_changed(connector.name, hint))
    if connector.name in present and not _is_admitted_by(present[connector.name].spec, tool):
        message = f"The config was saved during this run, and now leaves out {connector.name}.{tool}."
        raise CallRefused(Problem("denied", message, f"{connector.name}.{tool}"))


def warn_if_stale(context: RunContext) -> None:
    """The details can name other callers, so on an endpoint they go only to its log."""
    if (staleness := context.services.live.staleness) is not None:
        for_a_caller = "Not all of the saved config is in force. Tell whoever runs Callsheet; its log says why."
        context.report.warn("config_stale", staleness if context.asked.caller.is_local else for_a_caller)


def _changed_servers(context: RunContext, called: Iterable[str]) -> list[str]:
    """An API with no `baseUrl` is wherever its description says, which is not known until that has been read."""
    before = context.services.directory.connectors
    present = context.services.directories.of(context.asked.caller.name).connectors
    return [
        name
        for name in called
        if name not in present
        or compare({name: Server(before[name].identity)}, present, {}).other_servers
        or (not present[name].identity.place and present[name].spec.target.source != before[name].spec.target.source)
    ]


def _is_admitted_by(spec: ConnectorSpec, tool: str) -> bool:
    return is_admitted(tool, spec.include_tools, spec.exclude_tools)


def _server_changed(names: str, hint: str) -> Problem:
    message = f"In the saved config, {quoted(names)} has another URL or command, or is gone. The job was stopped."
    return cannot_resume("other_server", message, hint)
