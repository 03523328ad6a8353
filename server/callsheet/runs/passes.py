"""Plays a run's program in a sandbox, as often as it has to start over."""

import asyncio

from callsheet.core.problems import Problem, RunEnded
from callsheet.rules.replay_retries import ReplayRetries
from callsheet.runs.context import RunContext
from callsheet.runs.plan_listing import PlanListing
from callsheet.runs.previews import Previewed
from callsheet.runs.program_pass import Ending, ProgramPass, StartOver
from callsheet.runs.repeat_guard import RepeatGuard
from callsheet_connectors.turns import ITEMS_PER_STEP, let_others_go
from callsheet_sandbox.sandbox import Sandbox

_FIRST_LOOK_AFTER_S = 0.02  # Most runs are over by then, and are spared it.


class Passes:
    def __init__(self, context: RunContext, first_sandbox: Sandbox) -> None:
        """It takes over releasing the sandbox. Call `wind_down` at the end, whatever has happened."""
        self._context, self._guard = context, RepeatGuard(context)
        self._sandbox: Sandbox | None = first_sandbox
        self._retries = ReplayRetries(list(context.journal.entries.values()), context.terms)
        self._pass: ProgramPass | None = None
        self._has_played = False
        self._first_look = None if context.asked.read_only else self._look_soon()

    @property
    def has_unmatched_writes(self) -> bool:
        return self._pass is not None and self._pass.has_unmatched_writes

    async def play(self, listing: PlanListing | None, *, after: Problem | None = None) -> Ending:
        """With a listing, no write is sent. `after` is what stopped the pass before. Raises Overloaded or NoWorker."""
        if after is not None:
            self._context.deadline.go_on_after(after)
        outcome: Ending | StartOver = StartOver()
        try:
            while isinstance(outcome, StartOver):
                outcome = await self._play_once(listing, outcome)
        except RunEnded as ended:
            report = self._context.report
            report.run_to_resume = report.run_to_resume or ended.run
            if listing is not None and listing.needs_a_result is not None:
                self._context.deadline.go_on_after(ended.problem)
            return self._pass.explain_deadline(ended.problem) if self._pass else ended.problem
        return outcome

    async def preview(self, listing: PlanListing, *, share_of_time: float) -> Previewed:
        """Read the things of the writes that the latest pass has listed, before it is ended. Raises RunEnded."""
        if self._pass is None:
            return Previewed()
        return await self._pass.calls.previews.of(listing.listed, share_of_time=share_of_time)

    async def end_pass(self, *, keeps_plan: bool = False, replaces_plan: bool = False) -> None:
        """Close a pass that has no write under way, such as one that planned."""
        if self._pass is not None:
            await self._pass.calls.wait_for_unsent_calls()
            self._pass.close(keeps_plan=keeps_plan, replaces_plan=replaces_plan)
            if not self._pass.calls.tasks:
                self._pass = None

    async def wind_down(self) -> tuple[int, ...]:
        """Wait for the sent writes, so that the envelope can say what became of them. Gives those that are left."""
        if self._first_look is not None:
            self._first_look.cancel()
        await self._release()
        if self._pass is None:
            return ()
        if (calls := self._pass.calls).tasks:
            await calls.wait_for_unsent_calls()
            await calls.tasks.wait(self._context.deadline.remaining_ms / 1000)
            calls.halt(checks_too=True)
            await calls.wait_for_unsent_calls()
        self._pass.close()
        return calls.unanswered_writes

    async def take_late_answers(self) -> None:
        """The deadline does not give up on a sent write. Each gets its timeout, which progress cannot extend."""
        if self._pass is not None:
            allowance, connectors = self._context.allowance, self._context.services.directory.connectors.values()
            longest_ms = max((allowance.call_timeout_of(each.spec).value for each in connectors), default=0)
            await self._pass.calls.tasks.close(longest_ms / 1000)
            self._pass.calls.close_ended_calls()

    def stop_listening(self) -> None:
        if self._pass is not None:
            self._pass.calls.tasks.cancel()

    def _look_soon(self) -> asyncio.TimerHandle:
        background = self._context.services.background
        return asyncio.get_running_loop().call_later(
            _FIRST_LOOK_AFTER_S, lambda: background.spawn(self._guard.look_at_first(), is_optional=True)
        )

    async def _play_once(self, listing: PlanListing | None, start: StartOver) -> Ending | StartOver:
        context = self._context
        if self._has_played:
            await self._start_over(listing)
        self._has_played = True
        try:
            async with context.deadline.guard():
                if listing is not None:
                    await listing.learn_room()
                self._sandbox = self._sandbox or await context.acquire_sandbox()
                self._pass = ProgramPass(context, self._retries, self._guard, start.changed_reads, listing)
                if len(context.journal.entries) > ITEMS_PER_STEP:  # Taking in a long record was a long step.
                    await let_others_go()
                await self._pass.calls.answers.unpack_heavy_outcomes()
                return await self._pass.play(self._sandbox)
        finally:
            await self._release()

    async def _start_over(self, listing: PlanListing | None) -> None:
        """The sent writes of the pass before must be answered first, so that they can be replayed."""
        if self._pass is not None:
            async with self._context.deadline.guard():
                await self._pass.calls.tasks.wait_for_all()
            await self.end_pass()
        self._context.report.start_over()
        self._context.asking.waiting.clear()
        if listing is not None:
            listing.start_over()

    async def _release(self) -> None:
        if self._pass is not None:
            self._pass.calls.halt()  # Stopping a busy worker takes a moment, in which no write may go out.
        sandbox, self._sandbox = self._sandbox, None
        if sandbox is not None:
            await self._context.services.pool.release(sandbox)
            self._context.report.logs, self._context.report.logs_dropped = sandbox.logs, sandbox.logs_dropped
