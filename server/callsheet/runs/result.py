"""Ends a run: says what it did, stores its record, and makes its result."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from msgspec import to_builtins

from callsheet.core.allowance import job_allowance
from callsheet.core.problems import Problem, quoted
from callsheet.core.request import Pause, Result
from callsheet.core.tasks import describe_bug
from callsheet.core.text import byte_length, dumps
from callsheet.envelope.envelope import Contents, Planned, envelope_json
from callsheet.envelope.shorten import fits, shorten
from callsheet.history.plan_text import notes_of
from callsheet.records import approvals
from callsheet.records.journal import Conflict, Superseded
from callsheet.records.run_log import decision_in_log
from callsheet.records.stored import encode
from callsheet.rules import passed_over, receipts, surprises
from callsheet.rules.epoch import End
from callsheet.rules.plan import Approval, PlannedCall
from callsheet.rules.stops import Repeat
from callsheet.runs import config_changes, hints, history_keeper, leftovers, saved_programs, undoing
from callsheet.runs.context import RunContext
from callsheet.runs.program_pass import Ending
from callsheet.store.base import Change, StoreError
from callsheet_sandbox.seam import Failed, Returned

logger = logging.getLogger(__name__)

_STORE_OVERTIME_S = 1.5  # past the deadline
_LONGEST_STORE_WAIT_S = 6
_MAX_CHECKS_NAMED = 3
_STOPPED = ("cancelled", "interrupted", "deadline_exceeded", "budget_exceeded")
_SLOW_STORE = StoreError("The store did not answer in time.", "Try again shortly.", passing=True)


class Finish:
    def __init__(self, context: RunContext, unanswered: tuple[int, ...]) -> None:
        """`unanswered` has the entries of the sent writes that are still awaited, although the envelope is not."""
        self.is_stored = not (context.journal.is_open or context.journal.is_announced)
        self._context, self._unanswered, self._is_listening = context, unanswered, bool(unanswered)
        self._whole_value_json = ""
        wait_s = min(context.deadline.remaining_ms / 1000 + _STORE_OVERTIME_S, _LONGEST_STORE_WAIT_S)
        self._store_deadline = asyncio.get_running_loop().time() + wait_s

    async def result(self, ending: Ending) -> Result:
        """Whatever goes wrong in here, the agent gets its receipts and the record is ended."""
        try:
            return await self._result(ending)
        except Exception as bug:
            logger.error("%s", describe_bug(bug))
            contents = self._receipts()
            problem = Problem("internal_error", describe_bug(bug))
            if self._context.journal.is_open:
                contents.run = self._context.journal.run
                problem = hints.with_resume_hint(problem, contents.run, [], is_listening=self._is_listening)
            contents.error = problem
            await self._end(contents, [])
            return Result(False, envelope_json(contents, 0), code=problem.code)

    async def _result(self, ending: Ending) -> Result:
        context, report = self._context, self._context.report
        contents = self._receipts()
        contents.calls = report.call_counts()
        contents.logs, contents.logs_dropped = report.logs, report.logs_dropped
        is_stopped = isinstance(ending, Problem) and ending.code in ("cancelled", "interrupted", "resume_failed")
        if context.journal.is_open and not is_stopped and context.report.run_to_resume is None:
            ending = (
                context.things.erasure(context.overrides) or ending
            )  # It may have been found after another failure.
        if context.undoing is not None:
            await undoing.note_undone(context, context.undoing, self._store_deadline)
        if isinstance(ending, Returned):
            if context.undoing is not None and not context.asked.plan:
                counts = context.undoing.counts(context.journal.entries.values())
                ending = Returned(dumps(counts), counts)
            await self._take_value(ending, contents)
        elif isinstance(ending, Failed):
            contents.error = hints.explained(ending, report, context.catalog.connectors, context.mask)
        else:
            contents.error = ending
        if contents.error is None:
            contents.saved = await saved_programs.save(context, self._store_deadline)
        self._warn(contents)

        waits = contents.error is not None and contents.error.code == "approval_required"
        paused, along = self._pause() if waits else None, list[Change]()
        if paused is None and context.approval is not None:
            along.append(self._show_plan(context.approval.replaced(is_open=waits), contents))
        contents.run = self._run_to_offer(contents, waits=waits)
        if contents.error is not None:
            contents.error = self._offering_a_job(self._with_next_step(contents.error, contents), contents)
        blocks = () if contents.error or context.asked.plan else report.blocks.all
        text = self._envelope(contents, blocks)
        if failure := await self._end(contents, along):
            paused = None
            if waits:
                contents.error = Problem.from_store(failure, "A call needs approval, but that could not be recorded.")
            elif context.asked.plan and contents.error is None:
                contents.error = Problem.from_store(failure, "The plan could not be stored. Nothing was written.")
                contents.run = contents.hint = None
            report.warn(
                "not_stored", f"The end of this run is not on record yet. Resume once the store is back. {failure}"
            )
            text = self._envelope(contents, blocks)
        return Result(contents.error is None, text, blocks, paused, contents.error.code if contents.error else None)

    def _receipts(self) -> Contents:
        journal, report = self._context.journal, self._context.report
        listed = receipts.receipts_of(journal.entries.values(), journal.epoch, {e.number for e in report.unmatched})
        skipped = sum(entry.status == "skipped" and entry.is_write for entry in journal.entries.values())
        return Contents(writes=receipts.counts_of(listed, report.writes_spared_by_retry, skipped), receipts=listed)

    def _run_to_offer(self, contents: Contents, *, waits: bool) -> str | None:
        context = self._context
        if context.asked.plan:  # To resume a run that has no plan would be to make its writes unseen.
            return context.journal.run if contents.plan is not None else None
        if context.report.run_to_resume is not None:
            return context.report.run_to_resume
        if (repeat := self._repeat_in(contents)) is not None and not self._has_written():
            return repeat.latest.run
        has_resumed = context.log.summary.resumed is not None and context.asked.resume is not None
        is_job = context.asked.job is not None and context.journal.is_open
        return context.journal.run if contents.writes or waits or has_resumed or is_job else None

    def _envelope(self, contents: Contents, blocks: Sequence[dict[str, Any]]) -> str:
        def mask(text: str) -> str:
            return self._context.mask(text)  # Most envelopes have nothing to mask, and are spared the look-up.

        contents.error = contents.error and contents.error.masked(mask)
        contents.rejections = [each.masked(mask) for each in contents.rejections]
        for message in self._context.report.unread_pages.warnings():
            self._context.report.warn("more_pages", message)
        contents.warnings = {mask(message): code for message, code in self._context.report.warnings.items()}
        contents.logs = list(map(mask, contents.logs))
        text = envelope_json(contents, self._context.services.settings.limits.max_output_bytes, mask)
        if self._context.asked.plan or self._context.plan is not None:
            text = self._context.stand_ins.shown(text)
        blocks_bytes = sum(len(part) for block in blocks for part in block.get("resource", block).values())
        self._context.log.summary.agent_bytes = byte_length(text) + blocks_bytes
        return text

    async def _take_value(self, returned: Returned, contents: Contents) -> None:
        settings, report = self._context.services.settings, self._context.report
        rejections = [hints.problem_of("runtime_error", thrown, report) for thrown in returned.rejections]
        if returned.timers_dropped:
            message = f"Timers still pending when the program returned never fired: {returned.timers_dropped}."
            report.warn("timers_dropped", f"{message} If they matter, await them.")
        if rejections and settings.unhandled_rejections == "fail":
            contents.error = rejections[0].hinting_first("Nothing awaited or caught this rejection.")
            return
        contents.rejections, contents.rejections_dropped = rejections, returned.rejections_dropped
        value, contents.value_json = returned.value, returned.value_json
        self._whole_value_json = returned.value_json
        max_bytes = settings.limits.max_output_bytes
        if '"mimeType"' in returned.value_json:
            await report.blocks.lift(value)
            is_too_large = not fits(value, max_bytes)
            if not is_too_large:
                contents.value_json = dumps(value)
        else:
            is_too_large = byte_length(returned.value_json) > max_bytes
        if is_too_large and isinstance(value, str | list | dict):
            contents.value_json, contents.is_shortened = dumps(shorten(value, max_bytes)), True
            contents.handle = await self._keep(returned.value_json)

    async def _keep(self, value_json: str) -> str | None:
        context = self._context
        try:
            async with asyncio.timeout_at(self._store_deadline):
                return await context.keep_value(value_json)
        except (StoreError, TimeoutError) as error:
            cause = error if isinstance(error, StoreError) else _SLOW_STORE
            context.report.warn("not_stored", f"The whole value could not be kept. {cause}")
        return None

    def _warn(self, contents: Contents) -> None:
        context, report, error = self._context, self._context.report, contents.error
        config_changes.warn_if_stale(context)
        for budget in (context.call_budget, context.write_budget):
            if budget.refusals:
                report.warn("budget_exceeded", f"{budget.problem.message} Calls refused: {budget.refusals}.")
        if report.blocks.refusal is not None:
            report.warn("budget_exceeded", report.blocks.refusal.message)
        unknown = sum(receipt.status == "unknown" and not receipt.looks_failed for receipt in contents.receipts)
        if unknown and not (error and error.code == "outcome_unknown"):
            message = f"Writes that may or may not have happened: {unknown}. See `receipts`, and check."
            report.warn("outcome_unknown", message)
        if skipped := contents.writes.get("skipped"):
            message = f"Writes that a person struck, or that follow from those, were skipped: {skipped}."
            report.warn(
                "writes_skipped", f"{message} The program went on as if they were made, so its value may say so."
            )
        for message in surprises.ignored_fields(context.journal.entries.values()):
            report.warn("write_ignored", message)
        if context.undoing is not None and (ids := context.undoing.sent_in_vain([*context.journal.entries.values()])):
            message = (
                f"The old values of write {quoted(', '.join(map(str, ids)))} were sent, but no read shows the thing"
            )
            report.warn("not_undone", f"{message} as it was. `callsheet runs` shows what each call changed.")
        if (conflicts := contents.writes.get("conflict")) and not (error and error.code == "conflict"):
            message = f"Writes that were not sent, because somebody had changed their things: {conflicts}."
            report.warn("conflict", f"{message} To overwrite one, resume with the `override` in its receipt.")
        if left := passed_over.not_made(report.passed_over, context.journal.entries.values()):
            report.warn("not_sent_again", hints.not_sent_again(left))
        if report.unmatched:
            names = quoted(", ".join(dict.fromkeys(entry.name for entry in report.unmatched)))
            message = f"Writes of the resumed run that this code did not repeat: {len(report.unmatched)} ({names})."
            report.warn("unmatched_writes", f"{message} They still stand.")

    def _pause(self) -> Pause | None:
        context = self._context
        context.open_record()
        if not context.asked.may_pause or context.asking.was_dismissed:
            return None
        pause, paused = context.asking.pause(context.journal.run)
        context.journal.set_fields(pause=encode(paused))
        return pause

    def _show_plan(self, approval: Approval, contents: Contents) -> Change:
        """Put the plan in the envelope, and give the change that lets a person see all of it."""
        new = self._context.report.new_in_plan
        contents.plan = [_planned(call, is_new=call.id in new) for call in approval.calls]
        contents.cannot = None if approval.undoes is None else [to_builtins(each) for each in approval.cannot]
        contents.partial = approval.partial
        if contents.error is None:
            contents.hint = hints.how_to_apply(approval)
            if approval.partial and (read := self._likely_read_among({call.tool for call in approval.calls})):
                contents.hint += f" {hints.about_a_read_in_plan(read)}"
        if approval.replayed_reads:
            self._context.report.warn("stale_reads", notes_of(approval)[-1])
        return approvals.stored(approval)

    def _likely_read_among(self, addresses: set[str]) -> str | None:
        tools, policy = map(self._context.catalog.tool_at, sorted(addresses)), self._context.asked.caller.policy
        return next((tool.address for tool in tools if tool and policy.may_mistake_for_a_write(tool)), None)

    def _with_next_step(self, error: Problem, contents: Contents) -> Problem:
        context, run = self._context, self._context.journal.run
        if error.code == "approval_required":
            waiting = len(context.approval.gated if context.approval else context.asking.waiting)
            return hints.with_approval_hint(error, run, waiting, context.services.page_url)
        if error.code == "plan_changed" and context.approval is not None:
            return error.hinting_first(f"Read the new `plan`. {hints.how_to_apply(context.approval)}")
        is_stopped_job = contents.run is not None and context.asked.job is not None and error.code in _STOPPED
        has_plan = context.plan is not None and contents.run is not None
        has_record_to_go_on_from = bool(contents.receipts or context.report.unmatched or is_stopped_job or has_plan)
        if (repeat := self._repeat_in(contents)) is not None:
            has_written = self._has_written()
            own = run if has_written or context.log.summary.resumed else None
            if read := self._likely_read_among({repeat.tool}):
                error = error.hinting_first(hints.about_a_read(read))
            return error.hinting_first(repeat.hint(own, has_written=has_written))
        if error.code in ("conflict", "unexpected_change") and "override" in error.details:
            return hints.with_data_hint(error, run)
        has_own_advice = context.report.run_to_resume is not None or error.code == "resume_failed"
        if has_own_advice:
            return error
        if not has_record_to_go_on_from:
            return hints.with_usual_hint(error)
        unknown = [receipt.id for receipt in contents.receipts if receipt.status == "unknown"]
        own_writes = (entry for entry in context.journal.entries.values() if not context.journal.epoch.inherits(entry))
        if keyed := {
            e.write_id for e in own_writes if e.write_status == "unknown" and e.idempotency_key and not e.resends
        }:
            unknown = [write_id for write_id in unknown if write_id not in keyed]
            error = hints.with_key_hint(error, is_only_doubt=not unknown)
        in_doubt = (
            entry for entry in context.journal.entries.values() if entry.write_id in unknown[:_MAX_CHECKS_NAMED]
        )
        error = hints.with_reader_calls(
            error, [(e, context.things.tool_at(e.thing.reader)) for e in in_doubt if e.thing]
        )
        looks_failed = [receipt.id for receipt in contents.receipts if receipt.looks_failed]
        if error.code == "tool_error" and looks_failed and looks_failed == unknown and not error.replayed:
            return hints.with_looks_failed_hint(error, run, looks_failed[-1])
        if error.code == "denied" and context.asking.grants.has_denied_a_plan and not unknown:
            return error
        if error.code == "denied" and not unknown:
            return hints.with_denial_hint(error, run)
        if self._has_got_no_further(error, contents):
            return hints.with_no_progress_hint(error, run, unknown)
        return hints.with_resume_hint(error, run, unknown, is_listening=self._is_listening)

    def _offering_a_job(self, error: Problem, contents: Contents) -> Problem:
        context, limits = self._context, self._context.services.settings.limits
        if context.asked.job is not None or not limits.max_jobs or error.replayed:
            return error
        must_check_first = "unknown" in contents.writes and not self._is_listening
        may_be_endless = error.code == "deadline_exceeded" and not contents.calls
        comes_first = not (must_check_first or may_be_endless)
        return hints.with_job_hint(error, contents.run, job_allowance(limits), comes_first=comes_first)

    def _has_got_no_further(self, error: Problem, contents: Contents) -> bool:
        context = self._context
        if context.earlier_end is None or context.earlier_end.fingerprint != hints.fingerprint_of(error):
            return False
        if error.code in ("deadline_exceeded", "budget_exceeded") and contents.calls:
            return False  # Its reads are on record, or paid for, so the next resume gets further.
        return all(context.journal.epoch.inherits(e) for e in context.journal.entries.values() if e.write_status)

    def _repeat_in(self, contents: Contents) -> Repeat | None:
        """Its envelope may have another error, such as a crash that came while the write was being stopped."""
        is_stop = contents.error is not None and contents.error.code == "resume_failed"
        return self._context.report.repeat if is_stop else None

    def _has_written(self) -> bool:
        return any(map(self._context.terms.stands, self._context.journal.entries.values()))

    def _note_plan(self, contents: Contents) -> None:
        context = self._context
        needs_decision = bool(context.approval and context.approval.gated) or bool(context.asking.waiting)
        plan = encode(context.plan.replaced(needs_decision=needs_decision)) if context.plan else None
        is_unfinished = context.asked.plan and contents.plan is None
        context.journal.set_fields(plan=plan, wants_plan="1" if is_unfinished else None)

    async def _end(self, contents: Contents, along: list[Change]) -> StoreError | None:
        """Put the end in the log and on the record. Gives the store's error, if it did not take them."""
        context, error = self._context, contents.error
        journal, summary = context.journal, context.log.summary
        summary.state = "ok" if error is None else "waiting" if error.code == "approval_required" else "failed"
        if context.asked.plan and error is None:
            summary.state = "planned"
        along = [*along, *(decision_in_log(journal.run, decided) for decided in context.asking.decided)]
        summary.code, summary.duration_ms = error.code if error else None, context.log.now_ms()
        summary.writes = dict(contents.writes)
        leftovers.note_in_summary(context, error)
        history_keeper.note_end(context, error)
        if not (journal.is_open or journal.is_announced):
            if along:
                context.services.background.spawn(journal.flush(along))
            return None
        self._note_plan(contents)
        if summary.state == "ok" and not contents.writes.keys() - {"applied", "replayed"}:
            context.files.let_go(self._whole_value_json if context.asked.job else "")
        else:
            context.files.keep_for_the_record()
        end = End(summary.code, hints.fingerprint_of(error) if error else "", self._unanswered)
        grants, listening = encode(context.asking.grants.stored()), "1" if self._is_listening else None
        journal.set_fields(ended=encode(end), grants=grants, listening=listening)
        context.touch_record()
        self.is_stored = False
        try:
            with suppress(Superseded, Conflict):  # Its successor has the record now.
                async with asyncio.timeout_at(self._store_deadline):
                    await journal.flush(along)
        except (StoreError, TimeoutError) as failure:
            return failure if isinstance(failure, StoreError) else _SLOW_STORE
        self.is_stored = True
        return None


def _planned(call: PlannedCall, *, is_new: bool) -> Planned:
    changes = None if call.changes is None else [change.fields() for change in call.changes]
    return Planned(call.id, call.tool, call.args_json, call.is_write, is_new, changes, call.can_be_undone, call.rule)
