"""Plays a run's program in a sandbox, as often as it has to start over."""

from callsheet.core.problems import Problem, RunEnded
from callsheet.records.tactics import TacticsSearch
from callsheet.runs.context import RunContext
from callsheet.runs.lost_run_guard import LostRunGuard
from callsheet.runs.planner import Planner
from callsheet.runs.playthrough import Ending, Playthrough, StartOver
from callsheet_connectors.turns import ITEMS_PER_STEP, let_others_go
from callsheet_sandbox.sandbox import Sandbox


class Player:
    def __init__(self, context: RunContext, first_sandbox: Sandbox) -> None:
        """It takes over releasing the sandbox. Call `wind_down` at the end, whatever has happened."""
        self.guard = LostRunGuard(context)
        self._context = context
        self._sandbox: Sandbox | None = first_sandbox
        self._search = TacticsSearch(list(context.journal.entries.values()))
        self._playthrough: Playthrough | None = None
        self._has_played = False

    @property
    def has_unmatched_writes(self) -> bool:
        return self._playthrough is not None and self._playthrough.has_unmatched_writes

    async def play(self, planner: Planner | None, *, after: Problem | None = None) -> Ending:
        """With a planner, no write is sent. `after` is what stopped the pass before. Raises Overloaded or NoWorker."""
        if after is not None:
            self._context.deadline.go_on_after(after)
        outcome: Ending | StartOver = StartOver()
        try:
            while isinstance(outcome, StartOver):
                outcome = await self._play_once(planner, outcome)
        except RunEnded as ended:
            report = self._context.report
            report.run_to_resume = report.run_to_resume or ended.run
            if planner is not None and planner.needs_a_result is not None:
                self._context.deadline.go_on_after(ended.problem)
            return self._playthrough.explain_deadline(ended.problem) if self._playthrough else ended.problem
        return outcome

    async def end_playthrough(self, *, drops_untaken_guesses: bool = False) -> None:
        """Close a pass that has no write under way, such as one that planned."""
        if (playthrough := self._playthrough) is not None:
            await playthrough.broker.wait_for_unsent_calls()
            playthrough.close()
            if drops_untaken_guesses:
                playthrough.drop_untaken_guesses()
            if not playthrough.broker.tasks:
                self._playthrough = None

    async def discard_playthrough(self) -> None:
        """Close a planning pass that came to nothing, and leave the record's plan as it was."""
        playthrough = self._playthrough
        await self.end_playthrough()
        if playthrough is not None and playthrough.is_planning:
            playthrough.restore_record()

    async def wind_down(self) -> bool:
        """Wait for the sent writes, so that the envelope can say what became of them. Gives whether any is left."""
        await self._release()
        if self._playthrough is None:
            return False
        broker = self._playthrough.broker
        if broker.tasks:
            await broker.wait_for_unsent_calls()
            await broker.tasks.wait(self._context.deadline.remaining_ms / 1000)
        self._playthrough.close()
        broker.note_writes_left()
        return len(broker.tasks) > 0

    async def take_late_answers(self) -> None:
        """The deadline does not give up on a sent write. Each gets its timeout, which progress cannot extend."""
        if self._playthrough is not None:
            allowance, connectors = self._context.allowance, self._context.services.directory.connectors.values()
            longest_ms = max((allowance.call_timeout_of(each.spec).value for each in connectors), default=0)
            await self._playthrough.broker.tasks.close(longest_ms / 1000)
            self._playthrough.broker.close_ended_calls()

    def stop_listening(self) -> None:
        if self._playthrough is not None:
            self._playthrough.broker.tasks.cancel()

    async def _play_once(self, planner: Planner | None, start: StartOver) -> Ending | StartOver:
        context = self._context
        if self._has_played:
            await self._start_over(planner)
        self._has_played = True
        try:
            async with context.deadline.guard():
                self._sandbox = self._sandbox or await context.acquire_sandbox()
                self._playthrough = Playthrough(context, self._search, self.guard, start.changed_reads, planner)
                if len(context.journal.entries) > ITEMS_PER_STEP:  # Taking in a long record was a long step.
                    await let_others_go()
                await self._playthrough.broker.answers.unpack_heavy_outcomes()
                return await self._playthrough.play(self._sandbox)
        finally:
            await self._release()

    async def _start_over(self, planner: Planner | None) -> None:
        """The sent writes of the pass before must be answered first, so that they can be replayed."""
        if self._playthrough is not None:
            async with self._context.deadline.guard():
                await self._playthrough.broker.tasks.wait_for_all()
            await self.end_playthrough()
        self._context.start_over()
        if planner is not None:
            planner.start_over()

    async def _release(self) -> None:
        if self._playthrough is not None:
            self._playthrough.broker.halt()  # Stopping a busy worker takes a moment, in which no write may go out.
        sandbox, self._sandbox = self._sandbox, None
        if sandbox is not None:
            await self._context.services.pool.release(sandbox)
            self._context.report.logs, self._context.report.logs_dropped = sandbox.logs, sandbox.logs_dropped
