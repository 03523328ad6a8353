"""Lists the writes of a pass that sends none, and knows where such a pass has to stop."""

from collections import Counter
from collections.abc import Callable, Container
from contextlib import suppress

from callsheet.core.allowance import job_allowance
from callsheet.core.problems import Problem, RunEnded
from callsheet.rules.entry import Entry, Key
from callsheet.rules.plan import Plan
from callsheet.rules.sightings import recur_in
from callsheet.runs.budget import Budget
from callsheet.runs.context import RunContext
from callsheet.store.base import StoreError
from callsheet_sandbox.seam import Request

_MAX_SAME_READS = 3  # with no write planned in between


class PlanListing:
    def __init__(
        self,
        context: RunContext,
        earlier: Plan | None = None,
        counts: Callable[[Entry], bool] = bool,
        throwing: Container[int] = (),
    ) -> None:
        """To plan again, give the earlier plan, and say which calls count when the two are compared.

        The planned calls in `throwing` are refused, as struck ones may be, and give no stand-in.
        """
        limits = context.services.settings.limits
        allowance = job_allowance(limits) if limits.max_jobs else context.allowance
        self.listed: list[Entry] = []
        self.needs_a_result: Problem | None = None  # why it stopped, if only making the writes would get it further
        self.skipped_s = 0.0  # of pauses
        self.call_budget = Budget(allowance.host_calls, "host calls", "Plan a part of the work at a time.")
        self.write_budget = Budget(allowance.writes, "writes", "Plan a part of the work at a time.")
        self.guessed_failures: set[int] = set()  # by request: reads that may fail only because no write was made
        self.has_just_read_back = False  # whether its latest call reads what a planned write would have changed
        self.sites: dict[int, str] = {}  # where in the code each call in `throwing` was made
        self.refused: dict[int | None, str] = {}  # the same, by request
        self._context, self._counts, self._throwing = context, counts, throwing
        self._args_bytes = 0
        self._room: int | None = None
        planned = {e.planned_as: e for e in context.journal.entries.values() if e.status == "planned"}
        self._expected = {
            each for each in (earlier.ids if earlier else ()) if each in planned and counts(planned[each])
        }
        # What a program does about a refusal can show only after the last call of a partial plan.
        self._stops_at_earlier_end = earlier is not None and earlier.partial is not None and not throwing
        self._matched = self._unexpected = 0
        self._latest_args: object = None  # of the latest listed call
        self._reads: Counter[Key] = Counter()

    @property
    def is_as_planned(self) -> bool:
        return self.has_listed_all_expected and not self._unexpected

    @property
    def has_listed_all_expected(self) -> bool:
        return self._matched == len(self._expected)

    @property
    def has_listed_new_calls(self) -> bool:
        return self._unexpected > 0

    @property
    def has_reached_earlier_end(self) -> bool:
        """What comes after the end of a partial plan was never part of it, and need not be planned now."""
        return self._stops_at_earlier_end and self.is_as_planned

    def start_over(self) -> None:
        self.listed, self._matched, self._unexpected, self.skipped_s = [], 0, 0, 0
        self._args_bytes = 0
        self.refused.clear()
        self._reads.clear()
        self.has_just_read_back = False
        self.guessed_failures.clear()
        self.call_budget.start_over()
        self.write_budget.start_over()

    def note_planned(self, request: Request, entry: Entry) -> None:
        if self.has_reached_earlier_end:
            return
        self.listed.append(entry)
        self._latest_args = request.args
        self._reads.clear()
        self.has_just_read_back = False
        if entry.planned_as in self._expected:
            self._matched += 1
        elif self._counts(entry):
            self._unexpected += 1

    def refuses(self, request: Request, entry: Entry) -> bool:
        if entry.planned_as is None or entry.planned_as not in self._throwing:
            return False
        self.sites[entry.planned_as] = self.refused[request.id] = request.site
        return True

    async def learn_room(self) -> None:
        with suppress(StoreError):  # The plan is then refused when it is stored.
            self._room = await self._context.services.store.room_of(self._context.asked.caller.name)

    def make_room_for(self, request: Request) -> None:
        """A plan's arguments are stored twice: in its record, and as a person is shown them. Raises RunEnded."""
        self._args_bytes += len(request.args_json)
        if (room := self._room) is not None and 2 * self._args_bytes > room:
            message = f"The plan is too large to store: this caller has {room / 2**20:,.0f} MB (limits.maxStoreMb)."
            raise RunEnded(Problem("result_too_large", message, hints=("Plan a part of the work at a time.",)))

    def end_at(self, request: Request, entry: Entry) -> Problem | None:
        """Why the plan cannot go past this read without a write's real result, if it cannot."""
        self._reads[entry.key] += bool(self.listed)
        self.has_just_read_back = bool(self.listed) and recur_in(request.args, self._latest_args)
        if self._context.stand_ins.are_in(request.args_json):
            why = f"The program passes a write's result to {entry.name}, which only reads."
        elif self._reads[entry.key] > _MAX_SAME_READS:
            why = f"The program keeps asking {entry.name} the same, as if it waited for a write to take effect."
        else:
            return None
        return Problem("runtime_error", why, line=request.line)

    def ended(self, problem: Problem) -> RunEnded:
        self.needs_a_result = problem
        return RunEnded(problem)
