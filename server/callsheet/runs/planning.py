"""Which passes a run needs: to make a plan, to apply one, to plan ahead of an approval, or just to run."""

import asyncio
import json
from collections import defaultdict

from callsheet.core.allowance import run_allowance
from callsheet.core.digests import digest_of
from callsheet.core.policy import OWN_FILES
from callsheet.core.problems import Problem, RunEnded
from callsheet.records.stored import encode
from callsheet.rules.changes import planned_changes, title_of
from callsheet.rules.entry import Entry
from callsheet.rules.plan import Approval, Plan, PlannedCall
from callsheet.rules.replay import VOLATILE_AFTER
from callsheet.rules.things import View
from callsheet.rules.undo import can_be_undone
from callsheet.runs import hints
from callsheet.runs.asking import approval_required
from callsheet.runs.context import RunContext
from callsheet.runs.passes import Passes
from callsheet.runs.plan_listing import PlanListing
from callsheet.runs.previews import Previewed
from callsheet.runs.program_pass import Ending
from callsheet.runs.rulings import by_policy
from callsheet.runs.skipping import STOPS, choose_skips
from callsheet_connectors import clock
from callsheet_connectors.turns import take_in_steps
from callsheet_sandbox.seam import Failed, Returned

_AHEAD_S = 5
_NOTHING = Returned("null", None)
_UNSEEN = (
    "The program's writes are no longer those that were shown, and the answer that said so may not have arrived. "
    "None of the new ones was sent."
)
_NO_TIME = (
    "There was no time to read what all of these calls would change, so the later ones show only their arguments. "
    "With background: true the plan gets a job's time."
)
_GUESS_HINT = (
    "Look for a test of a write's result, or of a read after a write, and plan without it: in a plan a write gives a "
    "stand-in, and reads see none of the writes. Nothing was written."
)


class Planning:
    def __init__(self, context: RunContext, passes: Passes) -> None:
        self._context, self._passes = context, passes

    async def play(self) -> Ending:
        """Raises Overloaded or NoWorker."""
        context = self._context
        if context.journal.entries and (erasure := context.things.erasure(context.overrides)):
            return erasure
        if context.asked.plan:
            return await self._make_plan()
        if context.plan is not None and context.plan.is_unseen:
            return await self._plan_ahead(Problem("plan_changed", _UNSEEN))
        if context.plan is not None and self._must_plan_again(context.plan):
            stop = await self._plan_again(context.plan) or await self._decide()
            if stop is not None:
                return stop
        while True:
            if context.plan is not None and (stop := await choose_skips(context, self._passes, context.plan)):
                return stop
            ending = await self._passes.play(None)
            if isinstance(ending, Problem) and ending.code == "approval_required" and not context.keeps_entries:
                context.keeps_entries = True  # It has only read, so it can start over, this time with a record.
                context.call_budget.start_over()
                context.deadline.go_on_after(ending)
                continue
            if not (isinstance(ending, Problem) and self._calls_for_a_plan(ending)):
                return ending
            struck_before = len(context.asking.grants.struck)
            ending = await self._plan_ahead(ending)
            has_only_struck = len(context.asking.grants.struck) > struck_before and ending.code == "approval_required"
            if not has_only_struck or context.approval is None or context.approval.gated:
                return ending
            context.approval = None  # All the calls that waited have come back struck, so nobody needs to be asked.

    async def _make_plan(self) -> Ending:
        listing = PlanListing(self._context)
        ending = await self._passes.play(listing)
        if not self._has_listed_all_it_can(ending, listing):
            problem = self._problem_of(ending)
            is_guess = bool(listing.listed) and problem.code == "runtime_error"
            return problem.hinting_first(_GUESS_HINT) if is_guess else problem
        await self._adopt(listing, ending, was_asked_for=True)
        return ending if isinstance(ending, Returned) else _NOTHING

    def _must_plan_again(self, plan: Plan) -> bool:
        """Once a write of the plan has gone out, each later one is still checked, but the plan is no longer whole."""
        entries = self._context.journal.entries.values()
        still_planned = {entry.planned_as for entry in entries if entry.status == "planned"}
        return still_planned.issuperset(plan.ids)

    async def _plan_again(self, plan: Plan) -> Problem | None:
        """Gives why the plan cannot be applied, if it cannot."""
        listing = PlanListing(self._context, plan, (lambda _: True) if plan.was_asked_for else self._is_gated)
        ending = await self._passes.play(listing)
        if isinstance(ending, Problem) and ending.code in STOPS:
            await self._passes.end_pass()
            return ending
        if listing.is_as_planned and not self._passes.has_unmatched_writes:
            if listing.has_reached_earlier_end:
                previewed = await self._preview(listing, ending)
                await self._passes.end_pass(keeps_plan=True)
                changed = self._take_in(previewed, listing)
            else:
                changed = await self._adopt(listing, ending, was_asked_for=plan.was_asked_for)
            if changed and plan.was_asked_for:
                self._context.approval = await self._approval()
                return Problem("plan_changed", f"{self._context.report.plan_change} None was sent.")
            self._context.approval = None
            return None
        may_be_partial = not plan.was_asked_for and listing.has_listed_new_calls
        if not (may_be_partial or self._has_listed_all_it_can(ending, listing)):
            await self._passes.end_pass()
            return self._problem_of(ending)
        await self._adopt(listing, ending, was_asked_for=plan.was_asked_for, is_unseen=plan.was_asked_for)
        change = self._note_change(plan, listing)
        if plan.was_asked_for:
            return Problem("plan_changed", f"{change} None was sent.")
        self._context.approval = None
        return None

    def _note_change(self, earlier: Plan, listing: PlanListing) -> str:
        report, ids = self._context.report, {entry.planned_as or 0 for entry in listing.listed}
        report.new_in_plan |= ids - set(earlier.ids)
        report.plan_change = (
            f"The program's writes are no longer those that were shown: {len(report.new_in_plan):,} new or changed, "
            f"in the place of {len(set(earlier.ids) - (ids - report.new_in_plan)):,}."
        )
        if cause := report.plan_change_cause:
            report.plan_change += f" For one of them, {cause}."
        return report.plan_change

    async def _decide(self) -> Problem | None:
        """One decision covers all the calls of the plan that policy asks about."""
        context = self._context
        approval = await self._approval()
        if not approval.gated:
            return None
        try:
            async with context.deadline.guard():
                if await context.asking.about_plan(approval):
                    return None
        except RunEnded as ended:
            return ended.problem
        context.approval = approval
        problem = approval_required(approval.gated[0].tool, approval.gated[0].rule)
        return problem.replaced(message=f"{context.report.plan_change} {problem.message}".strip())

    def _calls_for_a_plan(self, problem: Problem) -> bool:
        context = self._context
        prompts_between_requests = context.asked.may_pause and not context.asking.was_dismissed
        return problem.code == "plan_changed" or (problem.code == "approval_required" and not prompts_between_requests)

    async def _plan_ahead(self, problem: Problem) -> Problem:
        """Plan the rest of the program, so that the agent or the person sees all that is to come."""
        context, report = self._context, self._context.report
        waiting, logs = dict(context.asking.waiting), (report.logs, report.logs_dropped)
        has_changed = context.is_held_to_a_plan and problem.code == "plan_changed"
        is_whole = context.undoing is not None or (context.plan is not None and context.plan.partial is None)
        # What follows the end of a partial plan was never asked for. A whole plan stays one through a new approval.
        was_asked_for = has_changed or (context.is_held_to_a_plan and is_whole)
        listing = PlanListing(context)
        ending: Ending = Problem("deadline_exceeded", f"Planning ahead stops after {_AHEAD_S} s.")
        try:
            async with asyncio.timeout(_AHEAD_S):
                ending = await self._passes.play(listing, after=problem)
        except TimeoutError:
            pass
        report.logs, report.logs_dropped = logs
        if isinstance(ending, Problem) and ending.code in ("cancelled", "interrupted"):
            return ending
        if has_changed or any(map(self._needs_approval, filter(self._can_be_kept, listing.listed))):
            shows_an_edit = await self._adopt(listing, ending, was_asked_for=was_asked_for, is_unseen=has_changed)
            if shows_an_edit and was_asked_for and not has_changed:
                problem = Problem("plan_changed", f"{report.plan_change} No further write was sent.")
        else:  # It has no plan of the calls that wait, so the person is shown just those.
            await self._passes.end_pass()
            context.asking.grants.withdraw_plan_approvals(context.plan.ids if context.plan else ())
            calls = (
                PlannedCall(n, key[0], question.args_json, digest=key[1], rule=question.rule)
                for n, (key, question) in enumerate(waiting.values(), 1)
            )
            context.plan = None
            context.approval = (await self._approval()).replaced(calls=tuple(calls), partial=self._why_partial(ending))
            context.open_record()
        report.unmatched = []
        return problem

    def _can_be_kept(self, listed: Entry) -> bool:
        """A pass that has stopped short of the recorded writes is dropped, with what it has not put on record."""
        return not self._passes.has_unmatched_writes or self._context.journal.entries.get(listed.number) == listed

    async def _adopt(
        self, listing: PlanListing, ending: Ending, *, was_asked_for: bool, is_unseen: bool = False
    ) -> bool:
        """Make what the listing listed the record's plan. Gives whether a thing that it had shown has changed.

        Where it replaces a plan, its entries and what became of the person's decisions must go into one commit.
        """
        context, is_replacing = self._context, self._context.plan is not None
        previewed = await self._preview(listing, ending)
        ids = tuple(entry.planned_as for entry in listing.listed if entry.planned_as is not None)
        left = self._approved_calls_but(set(ids))
        shown = await take_in_steps(map(self._as_shown, listing.listed if is_replacing else ()))
        # An undo's calls never change, and only their entries have what it saw of their things.
        await self._passes.end_pass(keeps_plan=True, replaces_plan=context.undoing is None)
        has_changed = self._take_in(previewed, listing)
        if is_replacing:
            context.amend_grants(lambda grants: grants.strike_again(shown))
        if left and not any(map(self._needs_approval, listing.listed)):
            # They may have been approved only for the sake of one that left.
            context.amend_grants(lambda grants: grants.withdraw_plan_approvals(ids))
        partial, needs_job = self._why_partial(ending), self._needs_job(listing, previewed)
        is_unseen |= has_changed and was_asked_for
        context.plan = Plan(
            ids, partial, was_asked_for, needs_job, is_unseen=is_unseen, left=left, new=self._new_among(ids)
        )
        if is_replacing:
            context.journal.set_fields(plan=encode(context.plan))
        context.approval = await self._approval()
        context.open_record()
        return has_changed

    def _new_among(self, ids: tuple[int, ...]) -> tuple[int, ...] | None:
        """None if the plan has not changed. What follows the end of a partial plan is no change to it."""
        earlier, changed = self._context.plan, self._context.report.new_in_plan
        if earlier is None:
            return None
        added = set(ids) - set(earlier.ids) if earlier.partial is None or self._must_plan_again(earlier) else set()
        if not (added or changed or (len(ids) < len(earlier.ids) and self._must_plan_again(earlier))):
            return earlier.new if ids == earlier.ids else None
        return tuple(each for each in ids if each in added or each in changed)

    async def _preview(self, listing: PlanListing, ending: Ending) -> Previewed:
        """A plan that is being applied needs time for its writes too, each of which is checked in any case."""
        context = self._context
        if isinstance(ending, Problem) and ending.code not in STOPS:
            context.deadline.go_on_after(ending)
        previewed = await self._passes.preview(listing, share_of_time=1 if context.asked.plan else 0.5)
        if not previewed.is_whole and any(e.thing is None and e.number not in previewed.things for e in listing.listed):
            context.report.warn("changes_not_shown", _NO_TIME)
        return previewed

    def _take_in(self, previewed: Previewed, listing: PlanListing) -> bool:
        """Whether a thing has changed. Its call then needs a new decision, which is stored with its new values."""
        context, journal, changed = self._context, self._context.journal, set(previewed.changed)
        for number, thing in previewed.things.items():
            if (entry := journal.entries.get(number)) is not None and entry.status == "planned":
                journal.put(entry.changed(thing=thing))
        context.report.plan_change_cause = min(previewed.changed.items(), default=(0, previewed.cause))[1]
        if not changed:
            return False
        for entry in listing.listed:
            if not changed.isdisjoint(context.stand_ins.writes_in(entry.args_json)):
                changed.add(entry.planned_as or 0)
        context.amend_grants(lambda grants: grants.withdraw_plan_approvals(changed))
        if context.undoing is not None:
            context.amend_grants(lambda grants: grants.skip(sorted(changed)))
            edited = {
                e.key: previewed.changed[e.planned_as] for e in listing.listed if e.planned_as in previewed.changed
            }
            context.undoing = context.undoing.leaving(edited)
            journal.set_fields(undoing=encode(context.undoing))
        if context.plan is not None:
            is_unseen = context.plan.is_unseen or context.plan.was_asked_for
            context.plan = context.plan.replaced(is_unseen=is_unseen, new=tuple(sorted(changed)))
            journal.set_fields(plan=encode(context.plan))
        first, how = min(previewed.changed.items())
        more = f" So have {len(previewed.changed) - 1:,} more." * (len(previewed.changed) > 1)
        context.report.new_in_plan |= changed
        context.report.plan_change = f"Call {first} would no longer change what was shown, because {how}.{more}"
        return True

    def _approved_calls_but(self, ids: set[int]) -> tuple[PlannedCall, ...]:
        """Those that had left before count until a person has been told of them."""
        context, grants = self._context, self._context.asking.grants
        earlier = (call for call in (context.plan.left if context.plan else ()) if grants.has_approved(call.id))
        planned = (e for e in context.journal.entries.values() if e.status == "planned" and e.planned_as not in ids)
        return *earlier, *(self._as_shown(e) for e in planned if self._was_approved(e))

    def _as_shown(self, entry: Entry) -> PlannedCall:
        args_json, needs_approval = self._context.stand_ins.shown(entry.args_json), self._needs_approval(entry)
        shown = PlannedCall(entry.planned_as or 0, entry.name, args_json, needs_approval, entry.is_write)
        return shown.replaced(was_approved=self._was_approved(entry), rule=entry.rule)

    def _was_approved(self, entry: Entry) -> bool:
        return self._context.asking.grants.has_approved(entry.planned_as) and self._is_gated(entry)

    async def _approval(self) -> Approval:
        context, entries = self._context, self._context.journal.entries.values()
        planned = {entry.planned_as: entry for entry in entries if entry.status == "planned"}
        listed = [planned[each] for each in (context.plan.ids if context.plan else ()) if each in planned]
        set_earlier = defaultdict[str, View](dict)
        calls = await take_in_steps(
            self._with_changes(each, set_earlier) for each in listed if not context.asking.grants.is_denied(each)
        )
        if context.plan is not None and (new := set(context.plan.new or ())):
            calls = [call.replaced(is_new=True) if call.id in new else call for call in calls]
        volatile = tuple(dict.fromkeys(entry.name for entry in entries if entry.changes_in_a_row >= VOLATILE_AFTER))
        partial, is_job = context.plan.partial if context.plan else None, context.asked.job is not None
        was_asked_for = context.plan is not None and context.plan.was_asked_for
        run, caller = context.journal.run, context.asked.caller.name
        approval = Approval(run, caller, clock.now(), tuple(calls), partial, volatile, is_job, was_asked_for)
        left = context.plan.left if context.plan and approval.gated else ()
        if (undoing := context.undoing) is not None:
            approval = approval.replaced(undoes=undoing.run, cannot=undoing.cannot)
        has_changed = context.plan is not None and context.plan.new is not None
        return approval.replaced(left=left, still_struck=len(listed) - len(calls), has_changed=has_changed)

    def _with_changes(self, entry: Entry, set_earlier: defaultdict[str, View]) -> PlannedCall:
        call, things = self._as_shown(entry), self._context.things
        if not entry.is_write or (tool := things.tool_at(entry.name)) is None:
            return call
        can_undo = can_be_undone(entry.thing, tool, things.pairing_of(tool.connector))
        if entry.thing is None:
            return call.replaced(can_be_undone=can_undo)
        changes = planned_changes(entry.thing, json.loads(call.args_json), set_earlier[entry.thing.name])
        thing = digest_of(entry.thing.name)[:12] if changes else ""
        call = call.replaced(changes=changes, can_be_undone=can_undo, action=entry.thing.action)
        return call.replaced(thing=thing, title=title_of(entry.thing))

    def _is_gated(self, entry: Entry) -> bool:
        context, policy = self._context, self._context.asked.caller.policy
        if entry.rule == OWN_FILES or (entry.is_write and context.needs_a_person(entry.name)):
            return True
        if (tool := context.catalog.tool_at(entry.name)) is None:
            return policy.may_ask
        args = json.loads(entry.args_json or "{}") if policy.has_rules(tool) else {}
        return by_policy(context, tool, args).verdict == "ask"

    def _needs_approval(self, entry: Entry) -> bool:
        return self._is_gated(entry) and not self._context.asking.grants.is_decided(entry)

    def _needs_job(self, listing: PlanListing, previewed: Previewed) -> bool:
        """A checked write is read when the plan is made again and before it is sent, and takes as long as a read."""
        services = self._context.services
        of_run = run_allowance(services.settings.limits)
        paced_s = sum(
            pace.gap_s * (3 if (thing := previewed.things.get(e.number, e.thing)) and thing.reader else 1)
            for e in listing.listed
            for name, pace in services.directory.paces.items()
            if e.name.startswith(f"{name}.")
        )
        is_slow = listing.skipped_s + (paced_s or 2 * previewed.reading_s) > of_run.timeout_ms.value / 1000 / 2
        return is_slow or len(listing.listed) > min(of_run.writes.value, of_run.host_calls.value)

    def _has_listed_all_it_can(self, ending: Ending, listing: PlanListing) -> bool:
        if isinstance(ending, Failed):
            is_failed_check = (
                ending.code == "runtime_error" and ending.thrown.request_id is None and listing.has_just_read_back
            )
            return is_failed_check or ending.thrown.needs_result or ending.thrown.request_id in listing.guessed_failures
        return isinstance(ending, Returned) or listing.needs_a_result is not None

    def _why_partial(self, ending: Ending) -> str | None:
        if isinstance(ending, Returned):
            return None
        problem = self._problem_of(ending)
        return hints.why_partial(problem, self._context.stand_ins)

    def _problem_of(self, ending: Ending) -> Problem:
        assert not isinstance(ending, Returned)
        if isinstance(ending, Problem):
            return ending
        return hints.explained(ending, self._context.report, self._context.catalog.connectors, self._context.mask)
