"""Finds out, before anything is sent, which struck calls can throw `denied` and which must be skipped.

The program is planned with its struck calls throwing. If it then fails, or leaves out a call that the person kept, the
struck calls from one place in its code are skipped, and it is planned again.
"""

import asyncio
from contextlib import suppress

from callsheet.core.problems import Problem
from callsheet.rules.plan import Plan
from callsheet.runs.context import RunContext
from callsheet.runs.passes import Passes
from callsheet.runs.plan_listing import PlanListing
from callsheet.runs.program_pass import Ending
from callsheet_sandbox.seam import Failed, Returned

STOPS = ("cancelled", "interrupted", "deadline_exceeded")

_MAX_TRIES = 8
_PARTIAL_PLAN_S = 10


async def choose_skips(context: RunContext, passes: Passes, plan: Plan) -> Problem | None:
    """Gives what ended the run, if anything did."""
    grants = context.asking.grants
    if not grants.struck - grants.skipped:
        return None
    planned = {entry.planned_as for entry in context.journal.entries.values() if entry.status == "planned"}
    skipped = set(grants.skipped)
    for _ in range(_MAX_TRIES):
        if not (throwing := grants.struck.intersection(planned) - skipped):
            break
        listing = PlanListing(context, plan, lambda entry: not grants.is_denied(entry), throwing)
        ending: Ending | None = None
        with suppress(TimeoutError):  # Past the end of a partial plan, the program could go on for long.
            async with asyncio.timeout(None if plan.partial is None else _PARTIAL_PLAN_S):
                ending = await passes.play(listing)
        await passes.end_pass()
        if isinstance(ending, Problem) and ending.code in STOPS:
            return ending
        errors = (
            ending.rejections if isinstance(ending, Returned) else [ending.thrown] if isinstance(ending, Failed) else []
        )
        unhandled = [listing.refused[each.request_id] for each in errors if each.request_id in listing.refused]
        # A second try at a struck call is denied too, and that is the error which a retry by hand ends with.
        thrown = (context.report.problems.get(each.request_id or 0) for each in errors)
        is_denied = bool(unhandled) or any(problem and problem.code == "denied" for problem in thrown)
        ends_well = not is_denied and (isinstance(ending, Returned) or plan.partial is not None)
        if ending is None and not listing.has_listed_all_expected:
            skipped |= throwing
            break
        if not listing.refused or (ends_well and listing.has_listed_all_expected):
            break
        site = (unhandled or list(listing.refused.values()))[-1]
        skipped |= {each for each in throwing if listing.sites.get(each, site) == site}
    else:
        skipped |= grants.struck
    grants.skipped = skipped
    return None
