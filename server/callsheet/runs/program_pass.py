"""One pass through a program, from its first line. A resumed run can need several, and a new run needs one."""

from collections.abc import Awaitable, Mapping

from msgspec import Struct, field

from callsheet.core.problems import Problem, quoted
from callsheet.programs.shelf import NO_PROGRAMS
from callsheet.records.draft import Draft
from callsheet.rules import stops
from callsheet.rules.entry import Entry
from callsheet.rules.replay import Replay
from callsheet.rules.replay_retries import Impasse, ReplayRetries
from callsheet.runs.call import Call, digest_of_request
from callsheet.runs.calls import Calls
from callsheet.runs.context import RunContext
from callsheet.runs.fan_out import FanOut
from callsheet.runs.file_calls import is_about_files
from callsheet.runs.plan_listing import PlanListing
from callsheet.runs.repeat_guard import RepeatGuard
from callsheet.runs.rounds import Rounds
from callsheet.runs.saved_programs import load_shelf
from callsheet_connectors import clock
from callsheet_connectors.countdown import Countdown
from callsheet_connectors.large_json import LARGE_BYTES
from callsheet_connectors.turns import let_others_go, take_in_steps
from callsheet_sandbox.mentions import may_call_saved
from callsheet_sandbox.sandbox import Sandbox
from callsheet_sandbox.seam import Failed, Names, Program, Request, Returned, Step

Ending = Returned | Failed | Problem


class StartOver(Struct, frozen=True):
    changed_reads: Mapping[int, Entry] = field(default_factory=dict)  # with their new answers, by number


class ProgramPass:
    """Its draft is kept once the program has caught up. That of a pass which plans is kept only if its plan is."""

    def __init__(
        self,
        context: RunContext,
        retries: ReplayRetries,
        guard: RepeatGuard,
        changed_reads: Mapping[int, Entry],
        listing: PlanListing | None,
    ) -> None:
        self._context, self._retries, self._changed_reads, self._listing = context, retries, changed_reads, listing
        changed = {number: read.changed(args_json="") for number, read in changed_reads.items()}
        self._draft = Draft(context.journal, changed, keeps=context.keeps_entries)
        entries, way = {**context.journal.entries, **changed}.values(), retries.way
        self._replay = Replay(entries, context.terms, way, is_planning=listing is not None)
        self._is_rehearsal = way.is_rehearsal
        self._rounds = Rounds(
            context, self._replay, self._draft, listing, waits_for_added_work=way.waits_for_added_work
        )
        self.calls = Calls(
            context, self._draft, self._replay, retries, self._rounds, guard, listing, has_new_data=bool(changed)
        )
        self._gate, self._rounds.has_calls_under_way = self.calls.gate, self.calls.are_under_way

    @property
    def has_unmatched_writes(self) -> bool:
        return self._replay.has_unmatched

    async def play(self, sandbox: Sandbox) -> Ending | StartOver:
        """Raises RunEnded or NoWorker."""
        context, rounds, code = self._context, self._rounds, self._context.asked.code
        library = (await load_shelf(context) if may_call_saved(code) else NO_PROGRAMS).library
        sandbox.lost.add_done_callback(rounds.wake)
        seed, max_requests = context.journal.head.seed, self.calls.max_requests
        program = Program(code, context.asked.inputs_json, seed, rounds.clock, self._names(), max_requests, library)
        round_began = clock.monotonic()
        context.report.logs = sandbox.logs
        step = await self._computed(sandbox.start(program))
        while True:
            if step.listed:
                self._warn_of_listings(step)
            if step.outcome is not None:
                return self._at_end(step.outcome)
            fan_out = FanOut(step, context)
            await self._take_in(step, round_began, fan_out)
            if self._has_served_its_turn():
                return StartOver(self._changed_reads)
            self._open_gate_if_caught_up()
            context.journal.step_taken()
            if self._listing is not None and self._listing.has_reached_earlier_end and not self._replay.has_unmatched:
                return Returned("null", None)
            await fan_out.begin()
            while (next_round := rounds.take()) is None:
                if sandbox.lost.done():
                    return sandbox.lost.result()
                if (stop := self._reason_to_stop()) is not None:
                    return stop
                await rounds.wait()
            round_began = clock.monotonic()
            step = await self._computed(sandbox.deliver(*next_round, self._names()))

    def explain_deadline(self, problem: Problem) -> Problem:
        """A program whose new write was held until the deadline has not run out of time, but lost its way."""
        is_astray = problem.code == "deadline_exceeded" and self._new_writes() and self._replay.has_unmatched
        return self._mismatch() if is_astray else problem

    def close(self, *, keeps_plan: bool = False, replaces_plan: bool = False) -> None:
        """Call it once the calls have ended, or only sent writes are left."""
        self.calls.close_ended_calls()
        self._rounds.close()
        self._context.report.unmatched = self._replay.unmatched
        if not (self._replay.has_unmatched or self._is_rehearsal) and (self._listing is None or keeps_plan):
            self._draft.forget(self._replay.untaken_guesses if replaces_plan else ())
            self._draft.keep()

    def _names(self) -> Names:
        catalog = self._context.catalog
        return Names(catalog.version, catalog.names_json())

    def _computed(self, round_played: Awaitable[Step]) -> Awaitable[Step]:
        return round_played if self._context.asked.job is None else self._computed_in_time(round_played)

    async def _computed_in_time(self, round_played: Awaitable[Step]) -> Step:
        """A job's long deadline is for waiting. It may compute at a stretch only as long as a run may last."""
        longest_ms = self._context.services.settings.limits.timeout_ms
        alarm = Countdown(longest_ms / 1000, lambda: self._stop_computing(longest_ms))
        alarm.start()
        try:
            return await round_played
        finally:
            alarm.stop()

    def _stop_computing(self, longest_ms: int) -> None:
        message = f"The job computed for {longest_ms:,} ms without waiting for anything (limits.timeoutMs)."
        self._context.deadline.stop(Problem("deadline_exceeded", message, hints=("Look for an endless loop.",)))

    async def _take_in(self, step: Step, round_began: float, fan_out: FanOut) -> None:
        """What is slow comes first, since no call may begin until its whole step has been matched."""
        digests = {}
        for item in step.started if self._context.keeps_entries else ():
            if isinstance(item, Request) and len(item.args_json) >= LARGE_BYTES:
                await let_others_go()
                digests[item.id] = digest_of_request(item)
                await let_others_go()
        if of_files := [item for item in step.started if isinstance(item, Request) and is_about_files(item)]:
            await self.calls.files.prepare_answers(of_files)
        if self.calls.coverage is not None:
            await take_in_steps(self.calls.coverage.fill_stand_ins())
        self._rounds.draws = step.draws
        self._rounds.clear_timers(step.cleared)
        for position, item in enumerate(step.started):
            if position in fan_out.pauses_at:
                await let_others_go()
            if isinstance(item, Request):
                self.calls.issue(item, digests.get(item.id), fan_out.event_of(position))
            else:
                self._rounds.set_timer(item, round_began)

    def _has_served_its_turn(self) -> bool:
        """Whether it has caught up, and some failed writes are to be rehearsed next, or just have been."""
        if self._gate.is_open or self._replay.has_unmatched or (self._listing is not None and not self._is_rehearsal):
            return False
        return self._retries.start_over_when_caught_up()

    def _open_gate_if_caught_up(self) -> None:
        """Only between rounds, when the program has made every call that it can."""
        if not self._gate.is_open and self._replay.may_write and not self._rounds.has_instant_answers:
            if self._listing is None:
                self._draft.keep()
            if self._changed_reads:
                self._context.things.end_refreshes(have_failed=False)
            self._changed_reads = {}
            self._gate.open()

    def _reason_to_stop(self) -> Problem | StartOver | None:
        self._open_gate_if_caught_up()
        if self.calls.seen.must_start_over:
            self._retries.remember_way()
            return StartOver({**self._changed_reads, **self.calls.seen.changed})
        is_stuck = self._replay.has_unmatched and self._gate.held and not self.calls.are_under_way()
        if not is_stuck or self._rounds.has_more_to_give:
            return None
        if self._can_try_another_way(is_only_waiting=not self._new_writes()):
            return StartOver(self._changed_reads)
        if not self._changed_reads and self._gate.let_a_recorded_call_through(self._replay.unmatched):
            return None
        return self._without_new_answers() or self._mismatch()

    def _at_end(self, outcome: Returned | Failed) -> Ending | StartOver:
        ran_to_its_end = isinstance(outcome, Returned) or outcome.code == "runtime_error"
        if not ((ran_to_its_end or self._is_rehearsal) and self._replay.has_unmatched):
            return outcome
        if self._can_try_another_way(is_only_waiting=False):
            return StartOver(self._changed_reads)
        return (self._without_new_answers() or self._mismatch()) if self._changed_reads else outcome

    def _without_new_answers(self) -> StartOver | None:
        """A program that cannot build on an edit goes back to what it had seen, and its write meets the conflict."""
        if not (self._changed_reads and self._context.things.end_refreshes(have_failed=True)):
            return None
        self._retries.go_back_to_known_way()
        return StartOver()

    def _can_try_another_way(self, *, is_only_waiting: bool) -> bool:
        impasse = Impasse(
            self._replay.unmatched,
            self._replay.held_back,
            is_only_waiting,
            altered_an_error=self.calls.answers.has_altered_an_error,
            hurried_added_work=self._rounds.has_hurried_added_work,
        )
        return self._retries.try_another(impasse)

    def _new_writes(self) -> list[Call]:
        return [call for call in self._gate.held if call.row is not None]

    def _mismatch(self) -> Problem:
        journal, unmatched = self._context.journal, self._replay.unmatched
        if self._changed_reads:
            return stops.changed_reads(journal.run, journal.head.seed, list(self._changed_reads.values()), unmatched[0])
        new = (self._new_writes() or list(self._gate.held))[0]
        return stops.writes_differ(new.entry.name, new.request.args_json, new.request.line, unmatched)

    def _warn_of_listings(self, step: Step) -> None:
        for connector in filter(None, map(self._context.services.directory.find_connector, step.listed)):
            state = connector.status.state
            if state == "starting" or (state != "ready" and connector.listing is None):
                message = (
                    f"{quoted(connector.name)} is {state}, so its tools were listed only as far as they are known. "
                    "await search({connector}) waits for them."
                )
                self._context.report.warn("connector_starting", message)
