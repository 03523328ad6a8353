"""Takes one live tool call through the steps of `rules/next_step.py`, and sends it."""

import uuid
from typing import Any

from msgspec import Struct

from callsheet.catalog.file_arguments import may_hold_files
from callsheet.catalog.tool import Tool
from callsheet.core.outcomes import Outcome
from callsheet.core.policy import OUTBOUND
from callsheet.core.problems import RETRYABLE, CallRefused, Problem, RunEnded
from callsheet.records import cancels, undone
from callsheet.records.draft import Draft
from callsheet.records.journal import Conflict, Superseded
from callsheet.rules.doubts import Doubts
from callsheet.rules.next_step import Step, next_step
from callsheet.rules.own_writes import OwnWrites
from callsheet.rules.plan import Coverage
from callsheet.rules.readers import Target
from callsheet.rules.replay import Replay
from callsheet.rules.servers import Server
from callsheet.runs import config_changes, refusals
from callsheet.runs.call import Call, Gate, digest_of_file_read
from callsheet.runs.check_after import CheckAfter
from callsheet.runs.check_before import CheckBefore
from callsheet.runs.context import RunContext
from callsheet.runs.file_calls import FileCalls
from callsheet.runs.outgoing import Outgoing
from callsheet.runs.paging import Paging
from callsheet.runs.plan_listing import PlanListing
from callsheet.runs.read_ahead import ReadAhead
from callsheet.runs.rechecks import Rechecks
from callsheet.runs.repeat_guard import RepeatGuard
from callsheet.runs.rulings import ruling_on
from callsheet.runs.write_lines import Places, WriteLines
from callsheet.store.base import StoreError
from callsheet_connectors import clock
from callsheet_connectors.connector import Connector
from callsheet_connectors.outcomes import Failure, Reply, ToolCall
from callsheet_connectors.replies import failure_it_looks_like

# A commit that took this long may mean that the process was frozen, and that another has taken over since.
_TRUSTED_COMMIT_S = 5


class Checks(Struct, frozen=True):
    """What a call is held against."""

    repeats: RepeatGuard
    replayed_reads: Rechecks
    before: CheckBefore
    own_writes: OwnWrites
    doubts: Doubts
    coverage: Coverage | None
    paging: Paging
    files: FileCalls


class Sender:
    """It serves one pass through the program."""

    def __init__(
        self,
        context: RunContext,
        draft: Draft,
        replay: Replay,
        gate: Gate,
        outgoing: Outgoing,
        checks: Checks,
        listing: PlanListing | None,
    ) -> None:
        self._context, self._draft, self._replay, self._gate = context, draft, replay, gate
        self._outgoing, self._backoff, self._checks, self._listing = outgoing, outgoing.backoff, checks, listing
        self._lines = WriteLines()
        self._after = CheckAfter(context, outgoing, self._lines)
        self._ahead = ReadAhead(context, outgoing)
        self._has_forgotten_answers = False
        self._to_close = context.undoing  # until the chain that it takes back has been closed

    async def perform(self, call: Call, saved_program: Tool | None) -> Outcome:
        """Moves the call to its last state if it got as far as being sent. Raises CallRefused or RunEnded if not.

        A saved program comes here only for a person's approval, which is then recorded as a read's answer is.
        """
        try:
            connector, tool = (None, saved_program) if saved_program else await self._connect(*call.request.target)
            return await self._take_steps(call, connector, tool)
        except CallRefused as refusal:
            if call.facts.is_resend:
                return refusals.still_unknown(call.entry, refusal.problem)
            raise

    async def _take_steps(self, call: Call, connector: Connector | None, tool: Tool) -> Outcome:
        context, facts, listing = self._context, call.facts, self._listing
        self._note_tool(call, connector, tool)
        if connector is not None and context.keeps_entries:
            await self._note_server(connector)
        args, refusal = self._checked_arguments(call, connector, tool)
        if connector is not None and refusal is None:
            refusal = await self._refusal_of_arguments(call, connector, tool, args)
        end_of_plan = listing.end_at(call.request, call.entry) if listing and not facts.is_listed else None
        facts.has_bad_arguments, facts.needs_a_real_result = refusal is not None, end_of_plan is not None
        is_sent_write = connector is not None and facts.is_write and not facts.is_listed
        if is_sent_write and refusal is None and not facts.is_resend:
            is_repeat = call.earlier is not None and call.earlier.may_have_happened
            call.target = None if is_repeat else context.things.target_of(tool, args)
            if call.earlier is not None and is_repeat:
                call.entry = call.entry.changed(thing=call.earlier.thing)
        slot, places, tries = None, None, 0
        try:
            while True:
                step = next_step(facts).then
                if connector and is_sent_write and places is None and step not in (Step.CHARGE, Step.HOLD):
                    places = Places(self._lines, connector.spec, call.target)
                match step:
                    case Step.WAIT_FOR_TURN:
                        self._admit(call, is_counted=connector is not None)
                        if places is not None:
                            await places.wait(context.things.lessons)
                        if connector is not None and slot is None:
                            await self._outgoing.slots[connector.name].acquire()
                            slot = self._outgoing.slots[connector.name]
                        facts.has_checked_thing = call.target is None or not self._checks.before.is_needed(call.target)
                        if facts.has_checked_thing:
                            await self._outgoing.wait_for_turn(tool.connector)
                        facts.has_turn, facts.has_checked_repeats = True, False
                    case Step.CHECK_THING if call.target and places and slot:
                        facts.has_checked_thing = await self._check_thing(call, call.target, places)
                        if not facts.has_checked_thing:  # The write that it now waits for may need this slot.
                            slot.release()
                            slot, facts.has_turn = None, False
                    case Step.SEND | Step.CHECK_REPEATS:
                        if (outcome := await self._try(step, call, connector, tool, args, tries)) is not None:
                            return outcome
                        tries += not facts.has_turn
                    case Step.CHARGE:
                        self._charge(call)
                    case Step.HOLD:
                        await self._gate.wait(call)
                    case Step.CHECK_READS:
                        if self._gate.is_open or facts.goes_early:
                            call.is_being_checked = True
                            await self._checks.replayed_reads.before_write(call, call.target or Target(tool, args))
                            call.is_being_checked = False
                        facts.has_checked_reads = True
                    case Step.ASK:
                        await self._ask(call)
                    case Step.LIST if listing:
                        return self._list(call, listing)
                    case Step.SKIP:
                        call.move_to("skipped")
                        return "null"
                    case Step.END_PLAN if listing and end_of_plan:
                        raise listing.ended(end_of_plan)
                    case Step.END_PLAN_AT_A_URL if listing:
                        raise listing.ended(refusals.outbound_in_a_plan(tool, call.request.line))
                    case Step.REFUSE_ARGUMENTS if refusal:
                        raise refusal
                    case Step.REFUSE_BY_PERSON:
                        raise CallRefused(context.asking.denial_of(call.entry))
                    case _:
                        miss = context.asked.caller.policy.nearest_miss(tool, call.request.args, context.holds_stand_in)
                        raise refusals.error_for(step, tool, call.ruling, miss)
                self._gather_facts(call, connector, tool)
        finally:
            if slot is not None:
                slot.release()
            if places is not None:
                places.leave()

    async def _check_thing(self, call: Call, write: Target, places: Places) -> bool:
        """False if it must wait for another write first, and then be checked again. Raises CallRefused or RunEnded."""
        call.is_being_checked = True
        await self._checks.before.check(call, write)
        call.is_being_checked, thing = False, call.entry.thing
        if thing is not None and thing.reader and self._context.things.lessons.is_a_trial(write.tool.address, thing):
            return places.go_alone() and not self._lines.are_held
        return not self._lines.are_held

    def _note_tool(self, call: Call, connector: Connector | None, tool: Tool) -> None:
        context, facts = self._context, call.facts
        call.tool = tool if connector else None
        self._rule_on(call, tool)
        facts.is_write = facts.is_resend or not call.ruling.is_read
        facts.run_may_write = not context.asked.read_only or context.asked.plan
        facts.run_has_record, facts.is_planning = context.keeps_entries, self._listing is not None
        if (call.entry.name, call.entry.is_write) != (tool.address, facts.is_write):
            call.entry = call.entry.changed(name=tool.address, is_write=facts.is_write)
        if call.request.op == "tool.file" and call.entry.digest and not facts.is_write:
            call.entry = call.entry.changed(digest=digest_of_file_read(call.request))  # Its tool may have been unknown.
        if call.row is not None:
            call.row.name = tool.address
        # An approval is for one call, so it lasts only where making the call again is no new one.
        facts.is_approved = call.entry.is_approved and (facts.is_charged or facts.is_resend)
        if not facts.is_planning and (grants := context.asking.grants).has_strikes:
            args_json = call.request.args_json
            facts.is_skipped = context.stand_ins.are_in(args_json) or grants.is_to_be_skipped(call.entry, args_json)
        if facts.is_write:
            if not call.entry.site:
                call.entry = call.entry.changed(site=call.request.site)
            facts.goes_early = call.entry.goes_early
            facts.may_repeat = context.terms.may_repeat(call.entry)
            binds = context.plan is not None and context.plan.binds_every_write
            facts.is_outside_plan = binds and not facts.is_charged and call.entry.planned_as is None
        self._gather_facts(call, connector, tool)

    async def _note_server(self, connector: Connector) -> None:
        """The first sign-in that the chain meets is the one that all its calls must go out under."""
        journal = self._context.journal
        if connector.name not in journal.servers:
            journal.note_server(connector.name, Server(connector.identity))
        if connector.spec.target.signs_in and not journal.servers[connector.name].account:
            account, server = await connector.account(), journal.servers[connector.name]
            journal.note_server(connector.name, server.replaced(account=server.account or account))

    def _gather_facts(self, call: Call, connector: Connector | None, tool: Tool) -> None:
        """These can change while a call waits. Raises CallRefused or RunEnded if the config has dropped its tool."""
        context, facts = self._context, call.facts
        if connector is not None and context.services.live.settings is not context.services.settings:
            config_changes.check_still_configured(context, connector, tool.name)
        if call.ruled_under is not context.asked.caller.policy:
            self._rule_on(call, tool)
        facts.verdict, facts.is_outbound = call.ruling.verdict, call.ruling.rule == OUTBOUND
        if facts.is_write and facts.verdict == "allow" and context.needs_a_person(tool.address):
            facts.verdict = "ask"
        facts.is_denied = not facts.is_approved and context.asking.grants.is_denied(call.entry)
        facts.has_caught_up = self._gate.is_open_to(call)
        facts.has_unknown_twin = facts.is_write and self._checks.doubts.holds_back(call.entry)

    def _rule_on(self, call: Call, tool: Tool) -> None:
        call.ruled_under = self._context.asked.caller.policy
        call.ruling = ruling_on(self._context, tool, call.request.args, call.sources)
        if call.entry.rule != call.ruling.rule:
            call.entry = call.entry.changed(rule=call.ruling.rule)

    def _checked_arguments(self, call: Call, connector: Connector | None, tool: Tool) -> tuple[Any, CallRefused | None]:
        stand_ins = self._context.stand_ins if call.facts.is_listed else None
        try:
            if call.request.op == "tool.page":
                refusals.check_paging(tool, is_write=call.facts.is_write)
            return refusals.check_arguments(tool, call.request, stand_ins, None if connector else bool), None
        except CallRefused as refusal:
            return None, refusal

    async def _refusal_of_arguments(
        self, call: Call, connector: Connector, tool: Tool, args: Any
    ) -> CallRefused | None:
        """What the schema cannot tell: whether its files are here, and in a plan, whether it could be sent."""
        try:
            if may_hold_files(call.request.args_json):
                args = await self._checks.files.arguments_for(tool, args, are_sent=False)
        except CallRefused as refusal:
            return refusal
        is_only_listed = call.facts.is_listed and not self._context.stand_ins.are_in(call.request.args_json)
        failure = connector.check(tool.name, args) if is_only_listed else None
        return CallRefused(Problem.from_failure(failure, tool.address)) if failure else None

    def _charge(self, call: Call) -> None:
        (self._listing or self._context).write_budget.spend()
        call.facts.is_charged = call.has_spent_a_write = True
        if call.entry.write_id is None and self._listing is None:
            call.entry = call.entry.changed(write_id=self._context.journal.new_write_id())
        if call.row is not None:
            call.row.write_id = call.entry.write_id

    def _admit(self, call: Call, *, is_counted: bool) -> None:
        call.entry = call.entry.changed(is_admitted=True)
        if is_counted:
            self._context.report.admit(call.entry.number, call.entry.name)

    async def _ask(self, call: Call) -> None:
        asking, coverage, write = self._context.asking, self._checks.coverage, call.target
        if coverage is not None and call.earlier is not None:
            asking.grants.withdraw_plan_approvals(coverage.calls_after_a_gap(call.earlier))
        if write is not None and not call.facts.has_turn and asking.would_show(call.entry):
            await self._checks.before.look_before_asking(call, write)
        call.move_to("waiting")
        await asking.about_call(call.request.id, call.entry, call.request.args_json)
        if is_approved := not asking.grants.is_denied(call.entry):
            call.used_grant = asking.grants.use(call.entry)
        call.move_to("open", is_approved=is_approved)
        call.facts.is_approved, call.facts.has_checked_repeats, call.facts.has_turn = is_approved, False, False

    def _list(self, call: Call, listing: PlanListing) -> str:
        """Gives the prefix of the call's stand-in."""
        listing.make_room_for(call.request)
        write_id = call.entry.write_id or self._context.journal.new_write_id()
        planned = {"write_id": write_id, "planned_as": write_id, "args_json": call.request.args_json}
        call.move_to("planned", is_admitted=True, is_guess=False, **planned)
        listing.note_planned(call.request, call.entry)
        return self._context.stand_ins.prefix_json(write_id)

    async def _try(
        self, step: Step, call: Call, connector: Connector | None, tool: Tool, args: Any, tries: int
    ) -> Outcome | None:
        """None if there is a further step. In a job, a call that provably had no effect waits for another turn."""
        facts = call.facts
        if connector is None:
            call.move_to("answered")
            return "null"
        try:
            if step is Step.CHECK_REPEATS:
                await self._checks.repeats.check(call.entry, is_idempotent=tool.is_idempotent)
                facts.has_checked_repeats = True
                return None
            if may_hold_files(call.request.args_json):
                args = await self._checks.files.arguments_for(tool, args, are_sent=True)
            if facts.is_write and not facts.is_resend:
                await self._record_intent(call, connector, tool)
                if not tries and clock.monotonic() > call.check_holds_until:
                    return self._wait_for_another_turn(call)
        except StoreError as error:
            problem = Problem.from_store(error, f"{tool.address} was not sent, since it could not be recorded.")
            if not self._backoff.agrees_to_wait(connector.name, problem, tries):
                raise CallRefused(problem) from None
        else:
            asked = self._as_tool_call(call, tool, args)
            if facts.is_write:
                self._ahead.note_sending(call.entry)
            outcome, failure = await self._outgoing.send(connector, tool, asked, call.row, call.attempt)
            if failure is None and call.request.page is not None:
                await self._checks.paging.check_not_shifted(call.request, tool, self._outgoing)
            if failure is None or (facts.is_write and failure.effect == "applied"):
                return await self._read_back(call, self._conclude(call, connector, outcome, failure))
            problem = Problem.from_failure(failure, tool.address)
            is_read = not facts.is_write
            is_harmless = is_read or facts.is_resend or failure.effect != "unknown"
            if not (is_harmless and self._backoff.agrees_to_wait(connector.name, problem, tries, is_read=is_read)):
                if facts.is_resend:  # Its refusal says nothing of the first request, whose key may still be in use.
                    raise CallRefused(problem)
                return self._conclude(call, connector, outcome, failure)
        return self._wait_for_another_turn(call)

    def _as_tool_call(self, call: Call, tool: Tool, args: Any) -> ToolCall:
        files, thing = self._context.files, call.entry.thing
        return ToolCall(
            tool.name,
            args,
            not call.facts.is_write,
            idempotency_key=call.entry.idempotency_key,
            address=call.request.page_url,
            answer_to=files.sink() if call.request.op == "tool.file" else None,
            replaced_to=files.sink("old") if thing is not None and thing.old_file is not None else None,
        )

    def _wait_for_another_turn(self, call: Call) -> Outcome | None:
        call.facts.has_turn = call.attempt.sent = False
        if call.target is not None:
            self._checks.before.note_wait(call.target)
        if call.entry.status == "sending":  # A crash during the wait must not leave it in doubt.
            call.move_to("open")
            self._draft.put(call.entry)
            self._context.journal.flush_soon()
        return None

    async def _read_back(self, call: Call, outcome: Outcome) -> Outcome:
        """The write's answer goes on record first, and the program gets it only afterwards."""
        write, journal, sent_at = call.target, self._context.journal, call.entry.answered_at_ms / 1000
        if write is None or write.pair is None or call.entry.status != "applied" or not isinstance(outcome, Reply):
            return outcome
        kept = journal.kept(outcome, is_write=True)
        call.entry = call.entry.changed(outcome=kept, answered_at_ms=clock.now_ms())
        self._draft.put(call.entry, lasts=True)
        journal.flush_after_next_step()
        await self._after.check(call, write, write.pair, outcome, sent_at)
        return outcome

    async def _record_intent(self, call: Call, connector: Connector, tool: Tool) -> None:
        """From here a crash leaves the write on record as unknown. Raises RunEnded or StoreError."""
        context, journal, target = self._context, self._context.journal, connector.spec.target
        if context.things.lessons.erasures and (stop := context.things.erasure(context.overrides)):
            raise RunEnded(stop)
        if self._to_close is not None:
            await undone.close(context.services.store, self._to_close.run, journal.run)
            self._to_close = None
        key = self._checks.doubts.take_key(call.entry) or call.entry.idempotency_key
        if key is None and target.takes_idempotency_keys:
            key = str(uuid.UUID(clock.new_id(16), version=4))
        sent = {"args_json": call.request.args_json, "answered_at_ms": clock.now_ms(), "idempotency_key": key}
        call.move_to("sending", is_idempotent=tool.is_idempotent, **sent)
        context.open_record()
        context.files.keep_for_the_record()
        if call.entry.thing is not None and call.entry.thing.old_file is not None:
            context.files.keep_as_old(call.entry.thing.old_file["file"])
        if self._gate.is_open and not self._has_forgotten_answers:
            self._has_forgotten_answers = True
            self._draft.forget(self._replay.forget_answers())
        server = journal.servers[connector.name].replaced(
            identity=connector.identity, session_token=connector.session_token
        )
        journal.note_server(connector.name, server)
        self._draft.put(call.entry, lasts=True)
        self._checks.own_writes.note(call.entry.number, tool)
        while True:
            # On replicas the commit also holds that no replica has heard of a cancel, so that one counts at once.
            began, cancel_key = clock.monotonic(), context.asked.cancel_key
            try:
                await journal.flush([cancels.unless_cancelled(cancel_key, journal.run)] if cancel_key else ())
            except (Conflict, Superseded) as error:
                if await cancels.is_cancelled(context.services.store, journal.run):
                    raise RunEnded(refusals.STOPPED) from None
                is_cancelled = cancel_key and isinstance(error, Conflict)
                raise RunEnded(refusals.CANCELLED if is_cancelled else refusals.SUPERSEDED) from None
            if clock.monotonic() - began <= _TRUSTED_COMMIT_S:
                break
            journal.touch()
        context.services.directory.note_write(connector.name, journal.head.seed)

    def _conclude(self, call: Call, connector: Connector, outcome: Reply | Failure, failure: Failure | None) -> Outcome:
        effect = "applied" if failure is None else failure.effect
        is_worth_another_try = failure is not None and failure.code in RETRYABLE and effect in ("unsent", "failed")
        if is_worth_another_try and isinstance(call.used_grant, int):
            self._context.asking.grants.allow(call.used_grant)  # A plan's approval is for the effect.
        is_unjudged = call.entry.is_write and failure is None and connector.spec.fails_when is None
        if is_unjudged and isinstance(outcome, Reply) and (seeming := failure_it_looks_like(outcome, connector.redact)):
            message = f"{call.entry.name} counts as unknown, since its result reads like an error: {seeming.message}"
            self._context.report.warn_once("write_looks_failed", message)
            call.entry = call.entry.changed(looks_failed=True)
            if not call.facts.is_resend:
                call.move_to("unknown")
        elif not call.entry.is_write or effect == "unsent":
            call.move_to("answered" if failure is None else "refused")
        elif failure is not None and effect == "failed" and not _was_only_put_off(failure):
            call.move_to(effect, idempotency_key=None)  # Its server would give that key the same refusal.
        else:
            call.move_to(effect)
        return Problem.from_failure(outcome, call.entry.name) if isinstance(outcome, Failure) else outcome

    async def _connect(self, connector: str, name: str) -> tuple[Connector, Tool]:
        tries = 0
        while True:
            try:
                return await self._context.services.directory.resolve(connector, name)
            except CallRefused as refusal:
                if not self._backoff.agrees_to_wait(connector, refusal.problem, tries):
                    raise
            await self._backoff.wait_for(connector)
            tries += 1


def _was_only_put_off(failure: Failure) -> bool:
    return failure.code in RETRYABLE or failure.details.get("status") == 408
