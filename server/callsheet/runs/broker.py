"""Answers a program's requests: from the record if they are on it, and otherwise live, within the run's budget."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import Any

from callsheet.core.problems import CallRefused, Problem, RunEnded
from callsheet.core.request import RunRequest
from callsheet.core.tasks import describe_bug
from callsheet.core.text import dumps
from callsheet.records.entry import Entry, Outcome, digest_of
from callsheet.records.log_rows import UNNAMED, Row
from callsheet.records.run_log import RunLog
from callsheet.runs.budget import Budget
from callsheet.runs.call import Call
from callsheet.runs.context import Services
from callsheet.runs.deadline import Deadline
from callsheet.runs.host_functions import HostFunctions
from callsheet.runs.report import Report
from callsheet.runs.resume import Books
from callsheet.runs.scheduler import Scheduler
from callsheet.runs.tool_call import Dispatch
from callsheet.runs.write_gate import WriteGate
from callsheet_connectors.mcp import values
from callsheet_connectors.outcomes import Failure, Reply
from callsheet_sandbox.seam import Answer, Request

_MAX_REFUSED_EMITS = 200


class Broker:
    def __init__(
        self,
        asked: RunRequest,
        services: Services,
        books: Books,
        scheduler: Scheduler,
        deadline: Deadline,
        log: RunLog,
        report: Report,
    ) -> None:
        self.gate = WriteGate(books, services.records, log, scheduler)
        self._services, self._books, self._scheduler = services, books, scheduler
        self._deadline, self._log, self._report = deadline, log, report
        self._budget = Budget("maxHostCalls", services.settings.limits.max_host_calls, "host calls")
        self._dispatch = Dispatch(asked, services, books, self.gate, log, report)
        self._builtins = HostFunctions(services, asked.caller, report)
        self._open: dict[int, Call] = {}
        self._admitted: dict[bool, asyncio.Future[Any]] = {}  # the writes that each spent budget let through
        self._refused_emits = 0
        self._is_doomed = False

    @property
    def is_stuck(self) -> bool:
        """Whether every open call waits for a recorded write that the program is not going to make."""
        return 0 < len(self._open) == len(self.gate.held) and self._books.replay.has_unmatched

    @property
    def max_requests(self) -> int:
        """More than any program can make without being ended, however many the record answers."""
        budget = self._services.settings.limits.max_host_calls
        return 2 * (budget + _MAX_REFUSED_EMITS) + len(self._books.journal.entries)

    def issue(self, request: Request) -> None:
        if self._is_doomed:
            return
        if request.op == "emit":
            self._emit(request)
            return
        tool = self._services.directory.peek(*request.target) if request.target else None
        name = tool.address if tool else ".".join(request.target) or f"{request.op}()"
        digest = digest_of([request.args, request.problem]) if self._books.journal.keeps else ""
        entry = self._books.replay.take(request.id, name, digest)
        is_named = tool or entry.admitted or not request.target
        row = self._log.begin(name if is_named else UNNAMED, len(request.args_json))
        if entry.arrival is not None:
            self._answer_from_record(request, entry, row)
            return
        call = self._open[request.id] = Call(request, entry, row, self._log)
        self._books.journal.note(entry)
        refusal: CallRefused | RunEnded | None = None
        try:
            self._budget.spend()
        except (CallRefused, RunEnded) as error:
            refusal, self._is_doomed = error, isinstance(error, RunEnded)
        call.task = asyncio.create_task(self._perform(call, refusal))

    def halt(self) -> None:
        """Cancel reads and unsent calls."""
        for call in self._open.values():
            if not call.is_sent_write:
                call.task.cancel()

    async def wind_down(self) -> None:
        """After `halt`, await the sent writes so that their outcome is known. At the deadline they stay unknown."""
        if not (tasks := [call.task for call in self._open.values()]):
            return
        self._deadline.forgive()
        with suppress(RunEnded):
            async with self._deadline.guard():
                await asyncio.wait(tasks)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        for call in list(self._open.values()):
            self._abandon(call)

    def warn_of_budgets(self) -> None:
        for budget in (self._budget, self._dispatch.write_budget):
            if budget.refusals:
                self._report.warn("budget_exceeded", f"{budget.problem.message} Calls refused: {budget.refusals}.")

    async def _perform(self, call: Call, refusal: CallRefused | RunEnded | None) -> None:
        try:
            outcome = await self._outcome_of(call, refusal)
            self._books.journal.note_outcome(call.entry, outcome)
            answer = self._answer(call.request, call.entry, call.row, outcome)
        except RunEnded as ended:
            self._deadline.stop(replace(ended.problem, line=call.request.line))
        except Exception as bug:
            self._deadline.stop(Problem("internal_error", describe_bug(bug)))
        else:
            if call.tool is not None and call.request.op == "tool" and not answer.failed:
                self._services.directory.shapes.note(call.tool, answer.value_json)
            self._close(call)
            self._scheduler.put_result(answer, call.entry)

    async def _outcome_of(self, call: Call, refusal: CallRefused | RunEnded | None) -> Outcome:
        """Raises RunEnded."""
        try:
            if refusal is not None:
                raise refusal
            if call.request.target:
                return await self._dispatch.call(call)
            value_json = await self._builtins.call(call.request)
            call.move_to("answered")
            return value_json
        except (CallRefused, RunEnded) as error:
            problem = error.problem
            if problem.code == "budget_exceeded":
                await self._let_admitted_writes_finish(call, is_over_writes=refusal is None)
            if isinstance(error, RunEnded):
                raise
        call.move_to("refused")
        return replace(problem, tool=call.tool.address) if call.tool and problem.tool is None else problem

    async def _let_admitted_writes_finish(self, refused: Call, *, is_over_writes: bool) -> None:
        """A refusal that failed a fan-out at once would cancel its admitted writes, and no resume would get further."""

        def is_admitted(call: Call) -> bool:
            if is_over_writes:
                return call.tool is not None and call.entry.is_write and call is not refused
            return call.request.id < refused.request.id and call.may_be_write

        if is_over_writes not in self._admitted:  # A budget admits nothing after its first refusal.
            tasks = [call.task for call in self._open.values() if is_admitted(call)]
            self._admitted[is_over_writes] = asyncio.gather(*tasks, return_exceptions=True)
        if not self._admitted[is_over_writes].done() and not self._books.replay.has_unmatched:
            await asyncio.wait([self._admitted[is_over_writes]])

    def _answer_from_record(self, request: Request, entry: Entry, row: Row) -> None:
        row.replayed = entry.inherited
        self._log.follow(row, entry.status)
        if row.write is not None:
            self._report.writes.append((entry, row))
        if not entry.inherited:  # To the agent, the legs of a run that paused for a person are one run.
            self._budget.carry_over()
            if entry.admitted:
                self._report.admitted[request.id] = entry.name
                if entry.is_write:
                    self._dispatch.write_budget.carry_over()
        self._scheduler.put_recorded(self._answer(request, entry, row, entry.outcome or _unrecorded(entry)))

    def _answer(self, request: Request, entry: Entry, row: Row, outcome: Outcome) -> Answer:
        size_bytes = (
            outcome.size_bytes if isinstance(outcome, Reply) else len(outcome) if isinstance(outcome, str) else 0
        )
        value = self._value_of(request, entry, outcome) if isinstance(outcome, Reply) else outcome
        if isinstance(value, Problem):
            self._log.end(row, value.code, size_bytes)
            return self._failure(request, value)
        self._log.end(row, "tool_error" if entry.status in ("failed", "refused") else None, size_bytes)
        if request.op == "tool":
            self._report.saw(entry.name, value)
        return Answer(request.id, value)

    def _value_of(self, request: Request, entry: Entry, reply: Reply) -> str | Problem:
        value: str | Failure
        if request.op == "tool.raw":
            value = values.raw_json(reply)
        elif reply.result.get("isError"):
            directory = self._services.directory
            owner = directory.connectors.get(directory.catalog.connectors.get(request.target[0]) or "")
            value = values.error_of(reply, owner.redact if owner else str) or ""
        else:
            value = values.value_json(reply)
        return Problem.from_failure(value, entry.name) if isinstance(value, Failure) else value

    def _failure(self, request: Request, problem: Problem) -> Answer:
        self._report.problems[request.id] = problem
        return Answer(request.id, dumps(problem.fields()), failed=True)

    def _emit(self, request: Request) -> None:
        try:
            if request.problem is not None:
                raise CallRefused(Problem("invalid_args", f"Nothing was emitted: {request.problem}"))
            self._report.blocks.emit(next(iter(request.args), None))
        except CallRefused as error:
            self._refused_emits += 1
            if self._refused_emits > _MAX_REFUSED_EMITS:
                raise RunEnded(replace(error.problem, line=request.line)) from None
            self._scheduler.put_instant(self._failure(request, error.problem))
        else:
            self._scheduler.put_instant(Answer(request.id))

    def _abandon(self, call: Call) -> None:
        """The run ended before this call did."""
        entry = call.entry
        if entry.status == "sending":
            call.move_to("unknown" if call.is_sent_write else "open")
        if call.used_grant and not call.is_sent_write:
            self._books.consent.refund(entry.key)
        self._books.journal.note(entry)
        codes = {"unknown": "outcome_unknown", "waiting": "approval_required"}
        self._log.end(call.row, codes.get(entry.status, "cancelled"))
        self._close(call)

    def _close(self, call: Call) -> None:
        del self._open[call.request.id]
        if call.request.target:
            owner = self._services.directory.catalog.connectors.get(call.request.target[0])
            self._services.observer.call_ended(owner or UNNAMED, call.row)


def _unrecorded(entry: Entry) -> Problem:
    """The answer to a write whose outcome is not on record."""
    if entry.status == "applied":
        return Problem(
            "result_too_large", f"{entry.name} was applied, but the store had no room for its result.", entry.name
        )
    message = f"{entry.name} was sent by the earlier run, and nothing says whether it ran. It was not sent again."
    return Problem("outcome_unknown", message, entry.name, hints=("Check with a read before you make it again.",))
