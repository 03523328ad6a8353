"""Answers a program's requests: from the record if they are on it, and otherwise live, within the run's budget."""

import asyncio
from functools import partial
from typing import Any

from callsheet.core.outcomes import Outcome, is_same_answer
from callsheet.core.problems import RETRYABLE, CallRefused, Problem, RunEnded
from callsheet.core.tasks import describe_bug
from callsheet.records.draft import Draft
from callsheet.records.log_shapes import UNNAMED, Row
from callsheet.rules.doubts import Doubts
from callsheet.rules.entry import Entry
from callsheet.rules.passed_over import EarlyWrites
from callsheet.rules.plan import Coverage
from callsheet.rules.replay import HOLD_BACK, REFRESH, REPLAY, REPLAY_LATE, Replay, Taken
from callsheet.rules.replay_retries import ReplayRetries
from callsheet.rules.settling import with_settled_value
from callsheet.runs.answers import Answers
from callsheet.runs.call import Call, Gate, digest_of_file_read, digest_of_request
from callsheet.runs.check_before import CheckBefore
from callsheet.runs.context import RunContext
from callsheet.runs.deadline import Deadline
from callsheet.runs.file_calls import FileCalls
from callsheet.runs.host_functions import INSTANT_OPS, MAX_REFUSED_EMITS, HostFunctions
from callsheet.runs.outgoing import Outgoing
from callsheet.runs.plan_listing import PlanListing
from callsheet.runs.previews import Previews
from callsheet.runs.rechecks import Rechecks
from callsheet.runs.refusals import denial_of
from callsheet.runs.rehearsal import Rehearsal
from callsheet.runs.repeat_guard import RepeatGuard
from callsheet.runs.rounds import Rounds
from callsheet.runs.rulings import by_policy
from callsheet.runs.saved_programs import SavedCalls
from callsheet.runs.seen_reads import SeenReads
from callsheet.runs.sending import Checks, Sender
from callsheet_connectors import clock
from callsheet_connectors.tasks import TaskOwner
from callsheet_sandbox.seam import Answer, Request


class Calls:
    """It serves one pass through the program."""

    def __init__(
        self,
        context: RunContext,
        draft: Draft,
        replay: Replay,
        retries: ReplayRetries,
        rounds: Rounds,
        guard: RepeatGuard,
        listing: PlanListing | None,
        *,
        has_new_data: bool,
    ) -> None:
        """`has_new_data` says that the program has started over with a read's new answer."""
        self.answers = Answers(context)
        self.gate = Gate(rounds.wake)
        outgoing = Outgoing(context)
        self.seen = SeenReads(context, draft, outgoing, rounds)
        before = CheckBefore(context, self.seen, outgoing)
        self.previews = Previews(context, self.seen, before, outgoing)
        self._rechecks = Rechecks(context, draft, self.seen, before, outgoing)
        self.tasks = TaskOwner(partial(_end_for_bug, context.deadline))
        self.coverage: Coverage | None = None
        if listing is None and context.plan is not None:
            kept = context.asking.grants.without_denied(context.plan.ids)
            self.coverage = Coverage(list(context.journal.entries.values()), context.stand_ins, kept)
        self._context, self._draft, self._replay, self._retries = context, draft, replay, retries
        self._rounds, self._listing = rounds, listing
        self._has_new_data = has_new_data
        self._doubts = Doubts(context.terms, draft.get)
        self._call_budget = listing.call_budget if listing else context.call_budget
        self.files = FileCalls(context, outgoing, self.answers, listing, self._call_budget.limit)
        own_writes, paging = self.seen.own_writes, self.answers.paging
        checks = Checks(guard, self._rechecks, before, own_writes, self._doubts, self.coverage, paging, self.files)
        self._sender = Sender(context, draft, replay, self.gate, outgoing, checks, listing)
        self._rehearsal = Rehearsal(context, self.answers, retries) if retries.way.is_rehearsal else None
        self._early_writes = EarlyWrites(retries.rehearsed, list(context.journal.entries.values()), context.terms)
        self._host_functions = HostFunctions(context, self.answers)
        self._saved = SavedCalls(context, self.answers, self._call_budget)
        self._open: dict[int, Call] = {}
        self._admitted: dict[bool, asyncio.Future[Any]] = {}  # the writes that each spent budget let through
        self._is_doomed = False

    @property
    def max_requests(self) -> int:
        """More than any program can make without being ended, however many the record answers."""
        calls = self._call_budget.limit * (1 if self._context.shelf is None else 2)
        return 2 * (calls + MAX_REFUSED_EMITS + self.files.max_requests) + len(self._context.journal.entries)

    @property
    def unanswered_writes(self) -> tuple[int, ...]:
        sent = (call for call in self._open.values() if call.is_sent_write)
        return tuple(call.entry.number for call in sent if not call.is_only_being_checked)

    def are_under_way(self) -> bool:
        return len(self._open) > len(self.gate.held)

    def issue(self, request: Request, digest: str | None, may_begin: asyncio.Event | None) -> None:
        """A large request comes with its digest. With `may_begin`, the call waits for that event. Raises RunEnded."""
        if self._is_doomed:
            return
        if (of_a_file := self.files.answers.pop(request.id, None)) is not None:
            self._rounds.put_instant(of_a_file)
            return
        if request.op in INSTANT_OPS:
            self._rounds.put_instant(self._host_functions.answer_at_once(request))
            return
        if self._saved.is_one(request) and not self._saved.needs_approval(request):
            self._rounds.put_instant(self._saved.answer(request))
            return
        tool = self._context.services.directory.peek(*request.target) if request.target else None
        name = tool.address if tool else ".".join(request.target) or f"{request.op}()"
        digest = (digest or digest_of_request(request)) if self._context.keeps_entries else ""
        policy, holds_stand_in = self._context.asked.caller.policy, self._context.holds_stand_in
        may_write = tool is None or not policy.is_a_read(tool, request.args, holds_stand_in)
        if request.op == "tool.file" and not may_write:
            digest = digest and digest_of_file_read(request)
        taken = self._take(request, name, digest)
        if request.target and request.page is None:
            self.answers.paging.note_call(request, may_write=may_write and self._listing is None)
        elif tool is not None:
            self.answers.paging.note_page(request, tool)
        if taken.treatment in (REPLAY, REPLAY_LATE):
            if self._rehearsal is not None and taken.entry.asked_in_round > self._replay.round:
                self._rehearsal.note_too_early(request, taken.entry)
            self._answer_from_record(request, taken.entry)
            return
        entry = taken.entry
        is_write = entry.is_write if tool is None else may_write
        if is_write and not entry.site:
            entry = entry.changed(site=request.site)
        if self._rehearsal is not None and taken.treatment is not HOLD_BACK:
            if (answer := self._rehearsal.answer(request, entry, is_write=is_write)) is not None:
                self._rounds.put(answer, entry)
                return
        elif is_write and self._may_go_early(request, entry, taken):
            entry = entry.changed(goes_early=True)
        sources = len(self._context.report.provenance.sources)
        call = self._open[request.id] = Call(request, entry, self._context.log, taken.earlier, may_begin, sources)
        if taken.treatment is HOLD_BACK:
            call.task = self.tasks.spawn(self._perform_once_caught_up(call, is_known=bool(tool)))
            return
        if taken.treatment is REFRESH:
            self._rounds.expect_refresh(request.id)
        call.task = self.tasks.spawn(self._perform(call, self._admit(call, is_known=bool(tool))))

    def halt(self, *, checks_too: bool = False) -> None:
        """Cancel reads and unsent calls, and perhaps the reading back of writes."""
        for call in self._open.values():
            if not call.is_sent_write or (checks_too and call.is_only_being_checked):
                call.task.cancel()

    async def wait_for_unsent_calls(self) -> None:
        """After `halt`, they end at once."""
        if cancelled := [call.task for call in self._open.values() if call.task.cancelling()]:
            await asyncio.wait(cancelled)

    def close_ended_calls(self) -> None:
        """Put on record the calls whose tasks were cancelled. Only sent writes that are still awaited stay open."""
        for call in [call for call in self._open.values() if call.task.done()]:
            self._abandon(call)

    def _take(self, request: Request, name: str, digest: str) -> Taken:
        """A planned call that holds stand-ins is on record under other arguments than those that it is made with."""
        if self.coverage is None:
            return self._replay.take(request.id, name, digest)
        planned = None if self._replay.has_untaken((name, digest)) else self.coverage.planned_digest((name, digest))
        taken = self._replay.take(request.id, name, planned or digest)
        entry = taken.entry if planned is None else taken.entry.changed(digest=digest)
        return Taken(taken.treatment, self.coverage.taken(entry), taken.earlier)

    def _may_go_early(self, request: Request, entry: Entry, taken: Taken) -> bool:
        if entry.goes_early or taken.treatment is HOLD_BACK or not self._replay.has_unmatched:
            return False
        return self._early_writes.admit(entry, request.args, has_new_data=self._has_new_data)

    def _admit(self, call: Call, *, is_known: bool) -> CallRefused | RunEnded | None:
        """Begin the call's row and entry, and spend a host call. Gives the refusal if there is none left."""
        earlier, entry, terms = call.earlier, call.entry, self._context.terms
        call.row = self._begin_row(call.request, earlier or entry, is_known=is_known)
        if earlier is not None and terms.has_live_key(earlier):
            # It stays unknown until it succeeds, and has passed the gate and spent its budget before.
            anew = {"epoch": entry.epoch, "asked_in_round": entry.asked_in_round, "arrival": None, "outcome": None}
            call.entry, call.facts.is_resend = earlier.changed(resends=earlier.resends + 1, **anew), True
            self._context.log.follow(call.row, call.entry)
            return None
        if self._listing is None and self.gate.is_open and (twin := self._doubts.take_keyed_twin(entry)) is not None:
            self._take_over(call, twin)
            return None
        call.facts.is_charged = earlier is not None and self._listing is None and terms.must_repeat(earlier)
        refusal, is_paid = None, True
        try:
            if not (entry.is_paid and (not entry.is_write or call.facts.is_charged)):
                self._call_budget.spend()
        except (CallRefused, RunEnded) as error:
            refusal, is_paid, self._is_doomed = error, entry.is_paid, isinstance(error, RunEnded)
        call.entry = entry.changed(is_paid=is_paid, is_guess=self._listing is not None and bool(self._listing.listed))
        if not call.keeps_its_round:
            self._draft.put(call.entry)
        return refusal

    def _take_over(self, call: Call, twin: Entry) -> None:
        """The program makes an unknown write again. With its key that is the same write, whose doubt moves here."""
        new = call.entry
        place = {"number": new.number, "epoch": new.epoch, "asked_in_round": new.asked_in_round, "arrival": new.arrival}
        call.entry, call.facts.is_resend = twin.changed(resends=twin.resends + 1, outcome=None, **place), True
        self._draft.put(twin.changed(status="failed", is_earlier_try=True, seen_as_unknown=True, idempotency_key=None))
        self._draft.put(call.entry)

    def _begin_row(self, request: Request, entry: Entry, *, is_known: bool) -> Row:
        is_named = is_known or entry.is_admitted or not request.target
        return self._context.log.begin(entry.number, entry.name if is_named else UNNAMED, len(request.args_json))

    async def _perform_once_caught_up(self, call: Call, *, is_known: bool) -> None:
        if call.may_begin is not None:
            await call.may_begin.wait()
        await self.gate.wait(call)
        earlier = call.earlier
        if earlier is not None and earlier.status == "applied":  # It was settled, and no write depended on the doubt.
            del self._open[call.request.id]
            settled = with_settled_value(earlier).changed(asked_in_round=call.entry.asked_in_round, arrival=None)
            self._answer_from_record(call.request, settled)
        else:
            await self._perform(call, self._admit(call, is_known=is_known))

    async def _perform(self, call: Call, refusal: CallRefused | RunEnded | None) -> None:
        context, earlier = self._context, call.earlier
        if call.may_begin is not None:
            await call.may_begin.wait()
        try:
            outcome = await self._outcome_of(call, refusal)
        except RunEnded as ended:
            context.report.run_to_resume = context.report.run_to_resume or ended.run
            context.deadline.stop(ended.problem.replaced(line=call.request.line))
            return
        entry = call.entry
        if call.keeps_its_round and earlier is not None and not entry.is_write and entry.planned_as is None:
            # A read that fails once and then recovers has not changed twice.
            has_changed = earlier.status == entry.status and not is_same_answer(earlier.outcome, outcome)
            entry = entry.changed(changes_in_a_row=entry.changes_in_a_row + 1 if has_changed else 0)
        if entry.status not in ("planned", "skipped") and context.keeps_entries and entry.outcome is None:
            kept = context.journal.kept(outcome, is_write=entry.is_write)
            entry = entry.changed(outcome=kept, answered_at_ms=clock.now_ms())
        self._draft.put(entry, lasts=call.is_sent_write or call.keeps_its_round)
        answer = self.answers.live(call.request, entry, call.row, outcome)
        self._note_answer(call.request, entry, answer)
        if call.tool is not None and not answer.is_stand_in:
            self.seen.note_answer(call.request, entry, call.tool, is_replayed=False)
        self._close(call)
        self._rounds.put(self._saved.after_approval(call.request, answer), entry)

    async def _outcome_of(self, call: Call, refusal: CallRefused | RunEnded | None) -> Outcome:
        """Raises RunEnded."""
        request = call.request
        try:
            if refusal is not None:
                raise refusal
            self.answers.paging.check_request(request)
            if request.target:
                is_saved = self._saved.is_one(request)
                return await self._sender.perform(call, self._saved.tool_of(request) if is_saved else None)
            if self._listing is not None and (end := self._listing.end_at(request, call.entry)) is not None:
                raise self._listing.ended(end)
            value_json = await self._host_functions.call(request)
        except (CallRefused, RunEnded) as error:
            problem = error.problem
            if problem.code == "budget_exceeded":
                await self._let_admitted_writes_finish(call, is_over_writes=refusal is None)
            if isinstance(error, RunEnded):
                raise
            call.move_to("refused", conflict=problem.details["override"] if problem.code == "conflict" else "")
            may_be_wanted = (
                problem.code in RETRYABLE or call.entry.goes_early or call.entry.conflict or call.is_being_checked
            )
            if call.is_being_checked and call.has_spent_a_write:
                self._context.write_budget.refund()
            if call.entry.site and may_be_wanted:  # A resume may want to send it.
                write_id = call.entry.write_id or self._context.journal.new_write_id()
                call.entry = call.entry.changed(is_write=True, write_id=write_id, args_json=request.args_json)
            if problem.code == "denied" and call.row is not None:
                call.row.denied_by = "person" if call.facts.is_denied else "policy"
            return problem.replaced(tool=call.tool.address) if call.tool and problem.tool is None else problem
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
        if entry.is_guess and self._listing is None:  # Real writes will now depend on it, as on any read.
            entry = entry.changed(is_guess=False)
        if entry is not self._draft.get(entry.number):
            self._draft.put(entry)
        tool = context.services.directory.peek(*request.target) if request.target else None
        row = None
        if not context.log.has_answer_of(entry.number) and entry.status != "planned":
            row = self._begin_row(request, entry, is_known=tool is not None)
            row.replayed = context.journal.epoch.inherits(entry)
            context.log.follow(row, entry)
        if tool and entry.is_admitted and (ruling := by_policy(context, tool, request.args)).verdict == "deny":
            if row is not None:
                context.log.end(row, "denied")
            answer = self.answers.failure(request, denial_of(tool, ruling))
        elif entry.status == "planned" and self._listing is not None:
            self._listing.note_planned(request, entry)
            if self._listing.refuses(request, entry):
                answer = self.answers.failure(request, context.asking.denial_of(entry))
            else:
                answer = self.answers.stand_in(request, entry, None)
        elif entry.status == "skipped":
            answer = self.answers.stand_in(request, entry, row)
            self._note_answer(request, entry, answer)
        else:
            as_it_was = self._retries.keeps_as_it_was(entry)
            answer = self.answers.recorded(request, entry, row, keeps_error_as_it_was=as_it_was)
            if tool is not None:
                self._rechecks.note_replayed(entry, tool, self.seen.note_answer(request, entry, tool, is_replayed=True))
            self._note_answer(request, entry, answer)
        self._rounds.put(self._saved.after_approval(request, answer), entry)

    def _note_answer(self, request: Request, entry: Entry, answer: Answer) -> None:
        if entry.is_write:
            self._doubts.note_write(entry)
        elif request.target and entry.is_admitted and (not answer.failed or self._says_it_is_absent(answer)):
            self._doubts.note_read(entry)
        if self.coverage is not None:
            self.coverage.note_answer(entry, None if answer.failed else answer.value_json)
        elif self._listing is not None and answer.failed and entry.is_guess and entry.is_admitted:
            problem = self._context.report.problems[answer.id]
            if not problem.fields()["retryable"]:
                self._listing.guessed_failures.add(answer.id)

    def _says_it_is_absent(self, failure: Answer) -> bool:
        return self._context.report.problems[failure.id].code in ("not_found", "tool_error")

    def _abandon(self, call: Call) -> None:
        """The pass ended before this call did. A write that never left gives back what it had spent."""
        context, was_on_record = self._context, call.entry.status in ("sending", "waiting")
        if call.entry.status == "sending":
            call.move_to("unknown" if call.is_sent_write else "open")
        if was_on_record or (call.row is not None and not call.keeps_its_round and not call.facts.is_resend):
            self._draft.put(call.entry, lasts=call.keeps_its_round)
        if not call.is_sent_write:
            if call.used_grant is not None:
                context.asking.grants.allow(call.used_grant)
            if call.has_spent_a_write and self._listing is None:
                context.write_budget.refund()
                context.call_budget.refund()
        if call.row is not None:
            codes = {"unknown": "outcome_unknown", "waiting": "approval_required"}
            code = None if call.is_only_being_checked else codes.get(call.entry.status, "cancelled")
            context.log.end(call.row, code, is_answered=False)
            if call.entry.is_write and context.report.repeat is not None:
                context.report.call_notes.add(call.entry, None, call.request.args_json)
        self._close(call)

    def _close(self, call: Call) -> None:
        del self._open[call.request.id]
        if call.request.target and call.row is not None and call.entry.status != "planned":
            owner = self._context.services.directory.find_connector(call.request.target[0])
            self._context.services.observer.call_ended(owner.name if owner else UNNAMED, call.row)
            if owner is not None and call.row.name == UNNAMED:
                self._context.log.note_connector(owner.name)


def _end_for_bug(deadline: Deadline, bug: BaseException) -> None:
    deadline.stop(Problem("internal_error", describe_bug(bug)))
