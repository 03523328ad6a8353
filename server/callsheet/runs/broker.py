"""Answers a program's requests: from the record if they are on it, and otherwise live, within the run's budget."""

import asyncio
from functools import partial
from typing import Any

from msgspec.structs import replace

from callsheet.core.problems import CallRefused, Problem, RunEnded
from callsheet.core.tasks import describe_bug
from callsheet.records.entry import Entry, Outcome, digest_of
from callsheet.records.log_rows import UNNAMED, Row
from callsheet.records.replay import Replay, Taken, Treatment
from callsheet.records.tactics import TacticsSearch
from callsheet.runs import resending
from callsheet.runs.answers import Answers
from callsheet.runs.call import Call
from callsheet.runs.checks import denial_of
from callsheet.runs.context import RunContext
from callsheet.runs.deadline import Deadline
from callsheet.runs.host_functions import HostFunctions
from callsheet.runs.instant_functions import INSTANT_OPS, MAX_REFUSED_EMITS, InstantFunctions
from callsheet.runs.large_arguments import identity_of
from callsheet.runs.plan_cover import PlanCover
from callsheet.runs.planner import Planner
from callsheet.runs.rechecks import Rechecks, has_same_answer
from callsheet.runs.saved_calls import SavedCalls
from callsheet.runs.scheduler import Scheduler
from callsheet.runs.tool_call import ToolCaller
from callsheet.runs.write_gate import WriteGate
from callsheet_connectors.outcomes import HttpReply
from callsheet_connectors.tasks import TaskOwner
from callsheet_sandbox.seam import Answer, Request


class Broker:
    """It serves one pass through the program."""

    def __init__(
        self,
        context: RunContext,
        replay: Replay,
        search: TacticsSearch,
        scheduler: Scheduler,
        gate: WriteGate,
        planner: Planner | None,
    ) -> None:
        self.answers = Answers(context)
        self.rechecks = Rechecks(context, scheduler.wake)
        self.tasks = TaskOwner(partial(_end_for_bug, context.deadline))
        self.went_out_again: set[int] = set()  # entries whose new outcome must outlast this pass
        self._context, self._replay, self._search = context, replay, search
        self._scheduler, self._gate = scheduler, gate
        self._tools = ToolCaller(context, gate, self.rechecks, planner)
        self._planner = planner
        self._call_budget = planner.call_budget if planner else context.call_budget
        is_applying = planner is None and context.plan is not None
        self.cover = PlanCover(context.journal.entries.values(), context.stand_ins) if is_applying else None
        self._host_functions = HostFunctions(context)
        self._saved = SavedCalls(context, self.answers, self._call_budget)
        self._instant_functions = InstantFunctions(context, self.answers)
        self._open: dict[int, Call] = {}
        self._admitted: dict[bool, asyncio.Future[Any]] = {}  # the writes that each spent budget let through
        self._is_doomed = False

    @property
    def max_requests(self) -> int:
        """More than any program can make without being ended, however many the record answers."""
        calls = self._call_budget.limit * (1 if self._context.shelf is None else 2)
        return 2 * (calls + MAX_REFUSED_EMITS) + len(self._context.journal.entries)

    def has_calls_under_way(self) -> bool:
        return len(self._open) > len(self._gate.held)

    def issue(self, request: Request, digest: str | None, may_begin: asyncio.Event | None) -> None:
        """A large request comes with its digest. With `may_begin`, the call waits for that event. Raises RunEnded."""
        if self._is_doomed:
            return
        if request.op in INSTANT_OPS:
            self._scheduler.put_instant(self._instant_functions.answer(request))
            return
        if self._saved.is_one(request) and not self._saved.needs_leave(request):
            self._scheduler.put_instant(self._saved.answer(request))
            return
        tool = self._context.services.directory.peek(*request.target) if request.target else None
        name = tool.address if tool else ".".join(request.target) or f"{request.op}()"
        digest = (digest or digest_of(identity_of(request))) if self._context.journal.keeps else ""
        taken = self._take(request, name, digest)
        if taken.treatment in (Treatment.REPLAY, Treatment.REPLAY_LATE):
            self._answer_from_record(request, taken.entry)
            return
        call = self._open[request.id] = Call(
            request, taken.entry, self._context.log, taken.earlier, is_known=bool(tool), may_begin=may_begin
        )
        if taken.treatment is Treatment.HOLD_BACK:
            call.task = self.tasks.spawn(self._perform_once_caught_up(call))
            return
        if taken.treatment is Treatment.REFRESH:
            self._scheduler.expect_refresh(request.id)
        refusal = self._admit(call)
        call.task = self.tasks.spawn(self._perform(call, refusal))

    def halt(self) -> None:
        """Cancel reads and unsent calls."""
        for call in self._open.values():
            if not call.is_sent_write:
                call.task.cancel()

    async def wait_for_unsent_calls(self) -> None:
        """After `halt`, they end at once."""
        if cancelled := [call.task for call in self._open.values() if call.task.cancelling()]:
            await asyncio.wait(cancelled)

    def close_ended_calls(self) -> None:
        """Put on record the calls whose tasks were cancelled. Only sent writes that are still awaited stay open."""
        for call in [call for call in self._open.values() if call.task.done()]:
            self._abandon(call)

    def note_writes_left(self) -> None:
        """The envelope will not wait for them. The mark is stored with each one's answer."""
        for call in self._open.values():
            call.entry.outlasted_its_run = call.is_sent_write

    def _take(self, request: Request, name: str, digest: str) -> Taken:
        """A planned call that holds stand-ins is on record under other arguments than those that it is made with."""
        if self.cover is None:
            return self._replay.take(request.id, name, digest)
        planned_digest = None if self._replay.has_untaken((name, digest)) else self.cover.planned_digest((name, digest))
        taken = self._replay.take(request.id, name, planned_digest or digest)
        if planned_digest is not None:
            taken.entry.digest = digest
        self.cover.note_taken(taken.entry)
        return taken

    def _admit(self, call: Call) -> CallRefused | RunEnded | None:
        """Begin the call's row and entry, and spend a host call. Gives the refusal if there is none left."""
        entry, context = call.entry, self._context
        call.row = self._begin_row(call.request, call.earlier or entry, is_known=call.is_known)
        if call.earlier is not None and call.earlier.may_be_sent_again:
            call.entry = resending.second_try_of(call.earlier, entry.asked_in_round)
            call.row.write_id = call.entry.write_id
            context.log.follow(call.row, "unknown")
            return None
        entry.is_guess = self._planner is not None and bool(self._planner.listed)
        if not call.keeps_its_round:
            context.journal.note(entry)
        is_free = entry.paid and (not entry.is_write or entry.number in context.terms.to_send_again)
        try:
            if not is_free:
                self._call_budget.spend()
        except (CallRefused, RunEnded) as refusal:
            self._is_doomed = isinstance(refusal, RunEnded)
            return refusal
        entry.paid = True
        return None

    def _begin_row(self, request: Request, entry: Entry, *, is_known: bool) -> Row:
        is_named = is_known or entry.admitted or not request.target
        return self._context.log.begin(entry.number, entry.name if is_named else UNNAMED, len(request.args_json))

    async def _perform_once_caught_up(self, call: Call) -> None:
        if call.may_begin is not None:
            await call.may_begin.wait()
        await self._gate.wait_until_caught_up(call)
        earlier = call.earlier
        if earlier is not None and earlier.status == "applied":  # It was settled, and no write depended on the doubt.
            del self._open[call.request.id]
            settled = replace(earlier, outcome="null", seen_as_unknown=False, arrival=None)
            self._answer_from_record(call.request, replace(settled, asked_in_round=call.entry.asked_in_round))
        else:
            await self._perform(call, self._admit(call))

    async def _perform(self, call: Call, refusal: CallRefused | RunEnded | None) -> None:
        context, entry = self._context, call.entry
        if call.may_begin is not None:
            await call.may_begin.wait()
        try:
            outcome = await self._outcome_of(call, refusal)
        except RunEnded as ended:
            context.report.run_to_resume = context.report.run_to_resume or ended.run
            context.deadline.stop(replace(ended.problem, line=call.request.line))
            return
        if call.keeps_its_round and call.earlier is not None and not entry.is_write and entry.planned_as is None:
            # A read that fails once and then recovers has not changed twice.
            has_changed = call.earlier.status == entry.status and not has_same_answer(call.earlier, outcome)
            entry.changes_in_a_row = entry.changes_in_a_row + 1 if has_changed else 0
        if entry.status == "planned":
            context.journal.note(entry)
        else:
            context.journal.note_outcome(entry, outcome)
        answer = self.answers.live(call.request, entry, call.row, outcome)
        self._note_for_plan(entry, answer)
        if call.tool is not None and call.request.op != "tool.raw" and not answer.failed and not answer.is_stand_in:
            value_json = outcome.body_json if isinstance(outcome, HttpReply) else answer.value_json
            context.services.directory.shapes.note(call.tool, value_json)
        answer = self._saved.after_approval(call.request, answer)
        self._close(call)
        if call.keeps_its_round:
            self._scheduler.put_recorded(answer)
        else:
            self._scheduler.put_result(answer, entry)

    async def _outcome_of(self, call: Call, refusal: CallRefused | RunEnded | None) -> Outcome:
        """Raises RunEnded."""
        try:
            if refusal is not None:
                raise refusal
            if call.entry.status == "unknown":
                return await self._tools.send_with_old_key(call)
            if (page_url := call.request.page_url) and not self.answers.has_led_to(call.entry.name, page_url):
                raise CallRefused(Problem("invalid_args", "No earlier page linked to this one."))
            if self._saved.is_one(call.request):
                return await self._tools.obtain_leave(call, self._saved.tool_of(call.request))
            if call.request.target:
                call.attempt.page_url = page_url
                return await self._tools.call(call)
            if self._planner is not None:
                self._planner.check_read(call.request, call.entry)
            value_json = await self._host_functions.call(call.request)
        except (CallRefused, RunEnded) as error:
            problem = error.problem
            if problem.code == "budget_exceeded":
                await self._let_admitted_writes_finish(call, is_over_writes=refusal is None)
            if isinstance(error, RunEnded):
                raise
            call.move_to("refused")
            if problem.code == "denied" and call.row is not None:
                call.row.denied_by = "person" if self._context.consent.is_denied(call.entry) else "policy"
            return replace(problem, tool=call.tool.address) if call.tool and problem.tool is None else problem
        call.move_to("answered")
        return value_json

    async def _let_admitted_writes_finish(self, refused: Call, *, is_over_writes: bool) -> None:
        """A refusal that failed a fan-out at once would cancel its admitted writes, and no resume would get further."""

        def is_admitted(call: Call) -> bool:
            if call.is_over_budget:
                return False
            if is_over_writes:
                return call.tool is not None and call.entry.is_write
            return call.request.id < refused.request.id and call.may_be_write

        refused.is_over_budget = True
        if is_over_writes not in self._admitted:  # A budget admits nothing after its first refusal.
            tasks = [call.task for call in self._open.values() if is_admitted(call)]
            self._admitted[is_over_writes] = asyncio.gather(*tasks, return_exceptions=True)
        if not self._admitted[is_over_writes].done() and not self._replay.has_unmatched:
            await asyncio.wait([self._admitted[is_over_writes]])

    def _answer_from_record(self, request: Request, entry: Entry) -> None:
        context = self._context
        if entry.is_guess and self._planner is None:  # Real writes will now depend on it, as on any read.
            context.journal.note(entry := replace(entry, is_guess=False))
        tool = context.services.directory.peek(*request.target) if request.target else None
        row = None
        if not context.log.has_answer_of(entry.number) and entry.status != "planned":
            row = self._begin_row(request, entry, is_known=tool is not None)
            row.replayed, row.write_id = entry.inherited, entry.write_id
            context.log.follow(row, entry.status)
        if tool is not None and entry.admitted and (denial := denial_of(tool, context.asked.caller.policy)):
            if row is not None:
                context.log.end(row, denial.code)
            answer = self.answers.failure(request, denial)
        elif entry.status == "planned" and self._planner is not None:
            self._planner.note_planned(request, entry)
            answer = self.answers.stand_in(request, entry, None)
        else:
            as_it_was = self._search.keeps_as_it_was(entry)
            answer = self.answers.recorded(request, entry, row, keeps_error_as_it_was=as_it_was)
            self.rechecks.note_replayed(request, entry, tool)
            self._note_for_plan(entry, answer)
        answer = self._saved.after_approval(request, answer)
        if entry.arrival is None:
            self._scheduler.put_result(answer, entry)
        else:
            self._scheduler.put_recorded(answer)

    def _note_for_plan(self, entry: Entry, answer: Answer) -> None:
        if self.cover is not None:
            self.cover.note_answer(entry, None if answer.failed else answer.value_json)
        elif self._planner is not None and answer.failed and entry.is_guess and entry.admitted:
            problem = self._context.report.problems[answer.id]
            if not problem.fields()["retryable"]:
                self._planner.guessed_failures.add(answer.id)

    def _abandon(self, call: Call) -> None:
        """The run ended before this call did."""
        entry, context = call.entry, self._context
        if entry.status == "sending":
            call.move_to("unknown" if call.is_sent_write else "open")
            context.journal.note(entry)
        elif entry.status == "waiting":
            context.journal.note(entry)
        if call.used_grant is not None and not call.is_sent_write:
            context.consent.refund(call.used_grant)
        if call.row is not None:
            codes = {"unknown": "outcome_unknown", "waiting": "approval_required"}
            context.log.end(call.row, codes.get(entry.status, "cancelled"), is_answered=False)
        self._close(call)

    def _close(self, call: Call) -> None:
        del self._open[call.request.id]
        if call.is_sent_write or (call.keeps_its_round and call.entry.status != "open"):
            self.went_out_again.add(call.entry.number)
        if call.request.target and call.row is not None and call.entry.status != "planned":
            owner = self._context.services.directory.find_connector(call.request.target[0])
            self._context.services.observer.call_ended(owner.name if owner else UNNAMED, call.row)


def _end_for_bug(deadline: Deadline, bug: BaseException) -> None:
    deadline.stop(Problem("internal_error", describe_bug(bug)))
