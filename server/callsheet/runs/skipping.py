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
    grants, journal = context.asking.grants, context.journal
    if not grants.struck - grants.skipped:
        return None
    planned = {entry.planned_as for entry in journal.entries.values() if entry.status == "planned"}
    thrown_before = {entry.planned_as for entry in journal.entries.values() if entry.status == "refused"}
    skipped, denied_tries = set(grants.skipped), grants.denied_tries
    for _ in range(_MAX_TRIES):
        if not (throwing := grants.struck.intersection(planned | thrown_before) - skipped):
            break
        listing = PlanListing(context, plan, lambda entry: not grants.is_denied(entry), throwing)
        ending: Ending | None = None
        grants.denied_tries = set(denied_tries)
        with suppress(TimeoutError):  # Past the end of a partial plan, the program could go on for long.
            async with asyncio.timeout(None if plan.partial is None else _PARTIAL_PLAN_S):
                ending = await passes.play(listing)
        await passes.end_pass()
        grants.denied_tries = denied_tries  # A call that only threw in a try may yet be skipped.
        if isinstance(ending, Problem) and ending.code in STOPS:
            return ending
        to_skip = _to_skip(context, plan, listing, ending, throwing)
        if not to_skip:
            break
        skipped |= to_skip
    else:
        skipped |= grants.struck
    # A run that is killed must not choose again, since by then an unknown write may hide how the program ends.
    context.amend_grants(lambda each: each.skip(sorted(skipped)))
    return None


def _to_skip(
    context: RunContext, plan: Plan, listing: PlanListing, ending: Ending | None, throwing: set[int]
) -> set[int]:
    """Which of the calls that threw in this try the program did not get past."""
    if ending is None:
        return set() if listing.has_listed_all_expected else throwing
    errors = (
        ending.rejections if isinstance(ending, Returned) else [ending.thrown] if isinstance(ending, Failed) else []
    )
    unhandled = [listing.refused[each.request_id] for each in errors if each.request_id in listing.refused]
    of_calls = {each.request_id: context.report.problems.get(each.request_id or 0) for each in errors}
    # A second try at a struck call is denied too, and that is the error which a retry by hand ends with.
    is_denied = bool(unhandled) or any(problem and problem.code == "denied" for problem in of_calls.values())
    if not listing.refused:
        return throwing if is_denied else set()
    # A program that ends with one call's error may have put a denial aside, to throw it once that is mended.
    may_hide_it = any(problem and each not in listing.guessed_failures for each, problem in of_calls.items())
    ends_well = isinstance(ending, Returned) or (plan.partial is not None and not may_hide_it)
    if ends_well and not is_denied and listing.has_listed_all_expected:
        return set()
    site = (unhandled or list(listing.refused.values()))[-1]
    return {each for each in throwing if listing.sites.get(each, site) == site}
