"""Keeps the program of a run that was given `save`, once it has succeeded."""

import asyncio

from callsheet.catalog.names import member
from callsheet.core.problems import Problem, RunEnded
from callsheet.programs.program import CONNECTOR, SavedProgram
from callsheet.programs.stored import NotSaved
from callsheet.runs.context import RunContext
from callsheet.store.base import StoreError


async def check_name(context: RunContext) -> None:
    """Before anything runs, since the agent would otherwise have to run it again for another name. Raises RunEnded."""
    asked = context.asked
    if asked.save is None or asked.plan or asked.is_later_leg:
        return
    try:
        await context.services.shelves.check_name(
            asked.caller.name, asked.save, asked.code, may_replace=not asked.read_only
        )
    except NotSaved as refusal:
        raise RunEnded(Problem("invalid_args", f"{refusal} Nothing was run."), run=asked.resume) from None


async def save(context: RunContext, deadline: float) -> str | None:
    """Gives how a program calls it. What stands in the way is only a warning, since the run's work is done."""
    asked, name = context.asked, context.save_as
    if asked.plan and asked.save is not None:
        context.report.warn("not_saved", "A plan saves nothing. Pass `save` again when you apply it.")
    if name is None:
        return None
    program = SavedProgram.from_run(name, context.code, context.inputs_json, is_read_only=asked.read_only)
    try:
        async with asyncio.timeout_at(deadline):
            await context.services.shelves.save(asked.caller.name, program, may_replace=not asked.read_only)
    except (NotSaved, StoreError) as error:
        context.report.warn("not_saved", f"The run succeeded, but its program was not saved. {error}")
    except TimeoutError:
        context.report.warn(
            "not_saved", "The run succeeded, but the store was too slow to say if its program is saved."
        )
    else:
        return f"tools.{CONNECTOR}{member(name)}"
    return None
