"""Decides one call by its arguments: by policy, and by the two guards that hold under any policy."""

from typing import Any

from callsheet.catalog.tool import Tool
from callsheet.core.policy import OUTBOUND, OWN_FILES, Ruling
from callsheet.runs.context import RunContext


def by_policy(context: RunContext, tool: Tool, args: Any) -> Ruling:
    return context.asked.caller.policy.on(tool, args, context.holds_stand_in)


def may_read_again(context: RunContext, tool: Tool, args: Any) -> bool:
    """For a read that the program has made. Its URL has gone out once, and carries nothing new."""
    return ruling_on(context, tool, args, sources=0).is_an_unasked_read


def ruling_on(context: RunContext, tool: Tool, args: Any, sources: int | None = None) -> Ruling:
    """`sources` says how many had given the program data when it made the call. By default, all so far."""
    ruling, caller = by_policy(context, tool, args), context.asked.caller
    if ruling.verdict == "deny" or (connector := context.services.directory.connectors.get(tool.connector)) is None:
        return ruling
    if context.services.own_files.are_named_in(connector.spec, tool.name, args, is_write=not ruling.is_read):
        return ruling.replaced(verdict="ask", rule=OWN_FILES)
    if tool.is_open_world and ruling.is_read and not ruling.is_allowed_by_a_rule:
        provenance, saved = context.report.provenance, context.shelf.programs.values() if context.shelf else ()
        given = context.asked.code, context.asked.inputs_json, *(program.code for program in saved)
        if provenance.is_outbound(tool, args, len(provenance.sources) if sources is None else sources, given):
            return ruling.replaced(verdict="deny" if caller.policy.writes == "deny" else "ask", rule=OUTBOUND)
    return ruling
