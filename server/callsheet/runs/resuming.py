"""Has a run go on from a record: as the agent's resume, as a job's next leg, or with the answers to a prompt."""

import dataclasses

from callsheet.core.digests import digest_of_request
from callsheet.core.problems import Problem, RunEnded
from callsheet.core.request import RunRequest
from callsheet.records import approvals, cancels, job_documents
from callsheet.records.accounts import accounts_of
from callsheet.records.claim import claim, resumable
from callsheet.records.journal import Journal
from callsheet.records.record import Record, may_lack_writes, note_gone_back, read_record
from callsheet.records.run_log import read_run
from callsheet.records.stored import decode, encode
from callsheet.records.unfinished import latest_of
from callsheet.rules import stops
from callsheet.rules.epoch import Epoch, job_waits_after
from callsheet.rules.grants import Grants, StoredGrants
from callsheet.rules.plan import Approval, Plan
from callsheet.rules.replay import spaced_out
from callsheet.rules.servers import compare
from callsheet.rules.settling import Settlement, settle
from callsheet.rules.undo import Undoing
from callsheet.runs.asking import Asking, Paused
from callsheet.runs.context import RunContext
from callsheet.runs.refusals import GONE_BACK
from callsheet.store.base import StoreError
from callsheet_connectors import clock

_CLAIM_ATTEMPTS = 3
_OUT_OF_TIME = ("deadline_exceeded", "interrupted")
_TAKEN_UP_AFTER = ("interrupted", "plan_changed")  # The next leg only shows a changed plan again.
_OF_AN_EPOCH = ("ended", "listening", "pause", "stored_at")
_OF_A_RUN = ("delivered", "lost", "unattended", "spent_ms")


async def claim_record(context: RunContext, earlier: str) -> RunContext:
    """Gives the context to go on with. Until this returns, the earlier run is the one to resume. Raises RunEnded."""
    is_same_run = earlier == context.journal.run
    try:
        for _ in range(_CLAIM_ATTEMPTS):  # Having lost a race, the next look finds the winner and names it.
            record = await (_record_of_job(context) if is_same_run else _ended_record(context, earlier))
            if (claimed := await _Claim(context, record).make()) is not None:
                return claimed
    except StoreError as error:
        what = "Its writes so far stand, but it did not go on" if context.asked.is_later_leg else "Nothing was run"
        problem = Problem.from_store(error, f"{what}, since the record cannot be taken over.")
        raise RunEnded(problem, run=earlier) from None
    problem = Problem("unavailable", f"The record of run {earlier} keeps changing.", hints=("Resume it again.",))
    raise RunEnded(problem, run=earlier)


async def _ended_record(context: RunContext, run: str) -> Record:
    services, asked = context.services, context.asked
    record = await resumable(services.store, services.live_runs, asked.caller, run, asked.overrides)
    if "wants_plan" in record.fields and not asked.is_later_leg:
        message = f"Run {run} was asked for a plan, and did not finish one. Nothing was run."
        raise RunEnded(stops.cannot_resume("no_plan", message, "Send it to execute_read_code again, with plan: true."))
    return record


async def _record_of_job(context: RunContext) -> Record:
    """The leg before need not have ended, since the claim shuts it out. A job has one log for life."""
    store, run = context.services.store, context.journal.run
    if await cancels.is_cancelled(store, run):
        raise RunEnded(Problem("cancelled", "The job was cancelled."))
    record, logged = await read_record(store, run, with_reads=True), await read_run(store, run)
    if record is None or record.run != run:
        raise RunEnded(Problem("interrupted", "The job's gateway stopped, and its record cannot go on."))
    if record.end is not None and record.end.code == "cancelled":  # Its gateway died before it could end the job.
        raise RunEnded(Problem("cancelled", "The job was cancelled."))
    if (code := record.end and record.end.code) and code not in _TAKEN_UP_AFTER and not job_waits_after(code):
        # The agent may have heard of that, and have done the work in another way since.
        raise RunEnded(Problem("interrupted", f"The job had failed with {code} when its gateway stopped."))
    is_as_left = (leg := context.asked.job) is not None and record.end and record.epoch.number == leg.after_epoch
    if not is_as_left and ((leg and record.epoch.number < leg.after_epoch) or await may_lack_writes(store, run)):
        await note_gone_back(store, run)
        raise RunEnded(GONE_BACK)
    if logged is not None:
        own = (entry for entry in record.entries if not record.epoch.inherits(entry))
        context.log.go_on_from(*logged, answered=(e.number for e in own if e.arrival or e.may_have_happened))
    return record


async def check_servers(context: RunContext, record: Record, *, to_undo: bool = False) -> dict[str, str] | None:
    """If a token lets it go on although some settings differ, gives the present sign-ins. Raises RunEnded."""
    connectors, to_resume = context.services.directory.connectors, None if to_undo else record.run
    for connector in (connectors[name] for name in record.servers if name in connectors):
        # An API's description gives the exact names of its tools, and perhaps its server.
        is_unread = connector.spec.target.is_described and connector.listing is None
        if (is_unread or not connector.identity.place) and (failure := await connector.ready()):
            problem = Problem.from_failure(failure, None)
            raise RunEnded(problem.replaced(message=f"Nothing was run. {problem.message}"), run=to_resume)
    comparison = compare(record.servers, connectors, accounts := await accounts_of(record.servers, connectors))
    if comparison.other_servers:
        raise RunEnded(stops.other_server(record.run, comparison.other_servers))
    held = decode(record.fields.get("overrides", "[]"), list[str])
    overrides = stops.Overrides([*held, *context.asked.overrides], record.head.seed)
    if comparison.differences and not overrides.allow_servers(comparison.digest):
        argument = "undo" if to_undo else "resume"
        problem = stops.server_changed(record.run, comparison.differences, comparison.digest, argument)
        raise RunEnded(problem, run=to_resume)
    return accounts if comparison.differences else None


class _Claim:
    """One try at the next epoch. It prepares a journal of its own, which the run gets only if the claim holds."""

    def __init__(self, context: RunContext, record: Record) -> None:
        self._context, self._record, self._asked, self._store = context, record, context.asked, context.services.store
        self._is_same_run = record.run == context.journal.run
        number = record.epoch.number + 1
        resumed_in = record.epoch.resumed_in if self._asked.is_later_leg else number
        epoch = Epoch(self._store.process_id, clock.now(), number, resumed_in, is_job=self._asked.job is not None)
        self._journal = Journal(self._store, context.services.background, context.log, record.head, epoch)
        self._settle_warnings: list[str] = []

    async def make(self) -> RunContext | None:
        """None if the record has changed since it was read. Raises RunEnded or StoreError."""
        context, record, journal, summary = self._context, self._record, self._journal, self._context.log.summary
        if record.lacks_a_secret:
            message = f"The record of run {record.run} refers to a secret that is no longer in the config."
            hint = "Put that secret back and resume, or send a new program that makes only the writes that are missing."
            raise RunEnded(stops.cannot_resume("secret_missing", f"{message} Nothing was run.", hint))
        approval = await approvals.read(self._store, record.run)
        accounts = await check_servers(context, record)
        has_other_settings = accounts is not None
        plan = await self._plan_as_seen(approval)
        cleared = (*_OF_AN_EPOCH, *(() if self._is_same_run else (*_OF_A_RUN, "settled")))
        is_leg = self._asked.is_later_leg
        unclosed = {"closed": None, "undone": None, "settled": record.fields.get("settled")}
        journal.claim(record, cleared, {} if is_leg else unclosed)
        self._take_in_entries(accounts or {}, has_other_settings=has_other_settings)
        asked = self._with_recorded_program(plan)
        has_new_program = digest_of_request(asked.code, asked.inputs_json) != record.fields[f"run:{record.run}"]
        asking = self._asking(approval, has_new_program=has_new_program, has_other_settings=has_other_settings)
        terms = context.terms.replaced(epoch=journal.epoch, **self._terms())
        claimed = dataclasses.replace(context, asked=asked, journal=journal, terms=terms, asking=asking, plan=plan)
        claimed.has_new_program, claimed.has_given_code = has_new_program, bool(self._asked.code) and not is_leg
        claimed.undoing = decode(record.fields["undoing"], Undoing) if "undoing" in record.fields else None
        if claimed.undoing is not None and has_new_program:
            message, hint = "An undo takes no `code` or `inputs`. Nothing was run.", "Pass `resume` alone."
            raise RunEnded(Problem("invalid_args", message, hints=(hint,)), run=record.run)
        claimed.earlier_end = None if is_leg else record.end
        claimed.note_request()
        grants = asking.grants.stored(open_epoch=journal.epoch.number)
        journal.set_fields(plan=encode(plan) if plan else None, grants=encode(grants))
        along = [approvals.withdrawn(approval)] if approval else []
        if self._is_same_run:
            journal.set_fields(unattended="1")
            along.append(job_documents.still_held(record.run, self._store.process_id))
        resumed_before, is_held = summary.resumed, False
        summary.resumed = resumed_before if self._is_same_run else record.run
        try:
            is_held = await claim(journal, record, along, context.services.live_runs, context.services.background)
        finally:
            summary.resumed = summary.resumed if is_held else resumed_before
        if not is_held:
            return None
        self._count_earlier_legs(claimed)
        if approval is not None:
            context.report.call_notes.add_refused(approval, record.fields)
        for warning in self._settle_warnings:
            context.report.warn("settle_ignored", warning)
        return claimed

    async def _plan_as_seen(self, approval: Approval | None) -> Plan | None:
        """A changed plan is applied only once its envelope has reached the agent, or a person has decided it."""
        if (plan := self._record.plan) is None or not plan.is_unseen:
            return plan
        if approval is None or approval.verdict is None:
            await self._context.services.live_runs.wait_for_notes(self._record.head.caller)
            latest = await latest_of(self._store, self._record.chain, waits=True)
            if latest is None or latest.delivery != "delivered" or latest.code != "plan_changed":
                return plan
        return plan.replaced(is_unseen=False)

    def _take_in_entries(self, accounts: dict[str, str], *, has_other_settings: bool) -> None:
        journal, record, asked = self._journal, self._record, self._asked
        for entry in spaced_out(record.entries):
            journal.put(entry)
        for entry in list(journal.entries.values()):
            if entry.status == "sending":
                journal.put(entry := entry.changed(status="unknown"))
            if entry.conflict and set(entry.conflict.split("+")) <= set(asked.overrides):
                journal.put(entry := entry.changed(is_settled=True))  # It goes out even if the program wrote past it.
            if has_other_settings and (entry.is_approved or entry.idempotency_key):
                journal.put(entry.changed(is_approved=False, idempotency_key=None))
        for name, server in record.servers.items():
            identity = self._context.services.directory.connectors[name].identity
            journal.note_server(name, server.replaced(identity=identity, account=accounts.get(name) or server.account))
        if not asked.is_later_leg:
            own = (Settlement(n, "", status, asked.caller.name, clock.now()) for n, status in asked.settle.items())
            unanswered = record.end.unanswered if record.end else ()
            settling = settle(record.run, journal.entries.values(), [*record.settlements, *own], unanswered)
            for entry in settling.entries.values():
                journal.put(entry)
            self._context.log.summary.settled, self._settle_warnings = settling.taken, settling.warnings

    def _with_recorded_program(self, plan: Plan | None) -> RunRequest:
        asked, fields, run = self._asked, self._record.fields, self._record.run
        if not asked.code and f"code:{fields[f'run:{run}']}" not in fields:
            hint = f'Send its `code` and `inputs` together with resume: "{run}".'
            raise RunEnded(Problem("invalid_args", f"The record of run {run} has no code.", hints=(hint,)), run=run)
        # A job can store its plan and then lose its gateway. Its next leg must give that plan, and not apply it.
        has_only_planned = asked.read_only and plan is not None and plan.was_asked_for
        return asked.replaced(
            code=asked.code or decode(fields[f"code:{fields[f'run:{run}']}"], str),
            inputs_json=fields.get("inputs", "{}") if asked.inputs_json == "{}" else asked.inputs_json,
            plan="wants_plan" in fields or has_only_planned,
            save=asked.save or fields.get("save_as"),
        )

    def _asking(self, approval: Approval | None, *, has_new_program: bool, has_other_settings: bool) -> Asking:
        asked, fields = self._asked, self._record.fields
        stored = decode(fields.get("grants", "{}"), StoredGrants)
        grants = Grants(stored, is_same_run=asked.is_later_leg)
        grants.count_uses(self._record.entries, stored.open_epoch)
        asking = Asking(asked, self._context.deadline, self._context.slot, grants)
        if approval is not None and approval.verdict is not None:
            grants.take_decision(approval)
        if asked.continuation is not None:
            asking.take_answers(decode(fields["pause"], Paused) if "pause" in fields else None, asked.continuation)
        if has_other_settings:
            asking.withdraw_approvals()
        if has_new_program:
            grants.lasting_tools.clear()
        return asking

    def _terms(self) -> dict[str, bool]:
        asked, end = self._asked, self._record.end
        follows_decision = asked.job is not None and asked.job.follows_decision
        was_out_of_time = end is not None and end.code in _OUT_OF_TIME
        return {
            "keeps_late_reads": (asked.is_later_leg and not follows_decision) or was_out_of_time,
            "follows_decision": follows_decision,
            "has_same_sessions": asked.continuation is not None or follows_decision,
        }

    def _count_earlier_legs(self, context: RunContext) -> None:
        """To the agent, the legs of a job, or of a run that paused for a person, are one run with one budget."""
        fields = self._record.fields
        if self._asked.continuation is not None:
            context.deadline.add_spent(decode(fields["pause"], Paused).spent_ms)
        elif self._is_same_run:
            context.deadline.add_spent(int(fields.get("spent_ms", 0)))
        for entry in context.journal.entries.values():
            is_a_call = not (entry.status == "planned" or entry.is_guess or entry.is_timer)
            if is_a_call and not context.journal.epoch.inherits(entry) and (entry.arrival or entry.may_have_happened):
                context.call_budget.carry_over()
                if entry.is_admitted:
                    context.report.admit(entry.number, entry.name)
                    if entry.is_write:
                        context.write_budget.carry_over()
