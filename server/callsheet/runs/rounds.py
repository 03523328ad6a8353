"""Decides what the program hears next, and what its clock then says.

Recorded answers come first, in their original rounds. Then come live results, all that are ready in one round, and
then timers, one to a round. A failure has a round to itself, so that the record shows what it led to. Each arrival is
noted in the record, so that a successor can repeat it.
"""

import asyncio
import math
from collections import deque
from collections.abc import Callable, Iterable

from callsheet.records.draft import Draft
from callsheet.rules.entry import TIMER, Arrival, Entry
from callsheet.rules.replay import Replay, Treatment
from callsheet.runs.context import RunContext
from callsheet.runs.plan_listing import PlanListing
from callsheet.runs.timers import PendingTimer, TimerQueue
from callsheet_connectors import clock
from callsheet_sandbox.seam import Answer, Clock, Timer

Round = tuple[list[Answer], Clock]

# A program that keeps pausing with no recorded answer in between may be watching the clock, which must then move.
_PAUSES_ON_A_STILL_CLOCK = 3
# The program can let go of a round's results only once it has been given them all.
_ROUND_LENGTH = 4 * 2**20


class Rounds:
    def __init__(
        self,
        context: RunContext,
        replay: Replay,
        draft: Draft,
        listing: PlanListing | None,
        *,
        waits_for_added_work: bool,
    ) -> None:
        self.clock = Clock(context.journal.head.now_ms, context.journal.head.remaining_ms)
        self.draws = 0, 0  # how many random numbers and ids the program has drawn
        self.pauses_ended = 0
        self.has_hurried_added_work = False
        self.has_calls_under_way: Callable[[], bool] = lambda: False
        self._replay, self._draft, self._journal, self._deadline = replay, draft, context.journal, context.deadline
        self._is_failure = context.terms.is_failure if context.keeps_entries else lambda _: False
        self._waits_for_added_work = waits_for_added_work
        self._listing = listing
        self._planned_pauses: dict[int, asyncio.TimerHandle] = {}
        self._instant: list[Answer] = []
        self._recorded: dict[int, Answer] = {}
        self._being_refreshed: set[int] = set()
        self._results: deque[tuple[Answer, Entry]] = deque()
        self._new_timers = TimerQueue()
        self._old_timers = TimerQueue()  # those that the record has, but does not answer
        self._live_rounds_in_a_row = self._pauses_in_a_row = 0
        self._waker: asyncio.Future[None] | None = None

    @property
    def has_instant_answers(self) -> bool:
        return bool(self._instant)

    @property
    def has_more_to_give(self) -> bool:
        """Whether an answer can still come without any new call going out."""
        return bool(self._replay.has_due or any(self._running_timers()))

    def put_instant(self, answer: Answer) -> None:
        """An answer that depends on nothing outside the run. It is not recorded, and the clock stands still."""
        self._instant.append(answer)

    def expect_refresh(self, request_id: int) -> None:
        """Hold this request's recorded round until `put` has its new answer."""
        self._being_refreshed.add(request_id)

    def put(self, answer: Answer, entry: Entry) -> None:
        """It arrives in its recorded round if the entry has one, and otherwise as soon as it can."""
        if entry.arrival is not None:
            self._put_recorded(answer)
        else:
            self._results.append((answer, entry))
            self.wake()

    def _put_recorded(self, answer: Answer) -> None:
        self._recorded[answer.id] = answer
        self._being_refreshed.discard(answer.id)
        self.wake()

    def set_timer(self, timer: Timer, since: float) -> None:
        taken = self._replay.take(timer.id, TIMER, str(timer.delay_ms))
        if taken.treatment is Treatment.REPLAY:
            if taken.entry is not self._draft.get(taken.entry.number):
                self._draft.put(taken.entry)
            self._put_recorded(Answer(timer.id))
            return
        if taken.treatment is Treatment.REFRESH:  # The plan skipped this pause, which must now really pass.
            self.expect_refresh(timer.id)
            loop = asyncio.get_running_loop()
            self._planned_pauses[timer.id] = loop.call_later(
                timer.delay_ms / 1000, self._end_pause, timer.id, taken.entry
            )
            return
        entry = taken.entry.changed(is_guess=self._listing is not None and bool(self._listing.listed))
        self._draft.put(entry)
        pending = PendingTimer(timer.id, entry, self.clock.now_ms + timer.delay_ms)
        queue = self._new_timers if taken.earlier is None else self._old_timers
        queue.add(pending, since + self._skipped_s + timer.delay_ms / 1000)

    def clear_timers(self, timer_ids: Iterable[int]) -> None:
        for timer_id in timer_ids:
            self._new_timers.discard(timer_id)
            self._old_timers.discard(timer_id)
            self._recorded.pop(timer_id, None)
            if (pause := self._planned_pauses.pop(timer_id, None)) is not None:
                pause.cancel()
                self._being_refreshed.discard(timer_id)

    def close(self) -> None:
        """It lets go of the calls, so that the run's results are freed at once and not by the garbage collector."""
        self.clear_timers(list(self._planned_pauses))
        self.has_calls_under_way = lambda: False

    def take(self) -> Round | None:
        if self._instant:
            answers, self._instant = self._instant, []
            return answers, self.clock
        while self._replay.has_due and not self._gives_added_work_its_turn():
            if (recorded := self._replay.next_round(lambda each: each not in self._being_refreshed)) is None:
                return None
            if answers := [self._recorded.pop(each) for each in recorded[0] if each in self._recorded]:
                return self._recorded_round(answers, recorded[1])
        if self._results:
            return self._live_round(self._next_results(), None)
        queue = self._earliest_queue()
        if queue is not None and (self._wait_s(queue) == 0 or self._skip_to(queue)):
            timer = queue.pop()
            self.pauses_ended += 1
            return self._live_round([(Answer(timer.id), timer.entry.changed(status="answered"))], timer.fires_at_ms)
        return None

    async def wait(self) -> None:
        """Until `take` may have something, or `wake` is called."""
        loop = asyncio.get_running_loop()
        self._waker = loop.create_future()
        is_blocked = self._replay.has_due and not self._gives_added_work_its_turn()
        queue = None if is_blocked else self._earliest_queue()
        alarm = None if queue is None else loop.call_later(math.ceil(self._wait_s(queue) * 1000) / 1000, self.wake)
        try:
            await self._waker
        finally:
            if alarm is not None:
                alarm.cancel()

    def wake(self, _: object = None) -> None:
        if self._waker is not None and not self._waker.done():
            self._waker.set_result(None)

    def _end_pause(self, timer_id: int, entry: Entry) -> None:
        del self._planned_pauses[timer_id]
        self.pauses_ended += 1
        self._draft.put(entry.changed(status="answered"))
        self._put_recorded(Answer(timer_id))

    @property
    def _skipped_s(self) -> float:
        return self._listing.skipped_s if self._listing else 0

    def _wait_s(self, queue: TimerQueue) -> float:
        return max(queue.next_at() - self._skipped_s - clock.monotonic(), 0)

    def _skip_to(self, queue: TimerQueue) -> bool:
        """A plan does not sit through the pauses between writes that it is not sending."""
        if self._listing is None or not self._listing.listed or self.has_calls_under_way():
            return False
        self._listing.skipped_s += self._wait_s(queue)
        return True

    def _running_timers(self) -> tuple[TimerQueue, ...]:
        """A timeout that never fired in the record must not fire now, just because a failure is being held back."""
        if self._replay.held_back and self._replay.has_unmatched:
            return (self._new_timers,)
        return self._new_timers, self._old_timers

    def _earliest_queue(self) -> TimerQueue | None:
        if not (self._new_timers or self._old_timers):
            return None
        return min(filter(None, self._running_timers()), key=TimerQueue.next_at, default=None)

    def _gives_added_work_its_turn(self) -> bool:
        """Whether the next recorded round waits for a branch that an added call or pause has slowed down."""
        if not self._replay.has_unmatched or not self._replay.is_behind():
            return False
        if not (self._new_timers or self._results or self.has_calls_under_way()):
            return False
        self.has_hurried_added_work = not self._waits_for_added_work
        return self._waits_for_added_work

    def _next_results(self) -> list[tuple[Answer, Entry]]:
        results = [self._results.popleft()]
        is_alone = self._is_failure(results[0][1])
        room = _ROUND_LENGTH - len(results[0][0].value_json)
        while self._results and not is_alone and not self._is_failure(self._results[0][1]):
            if (room := room - len(self._results[0][0].value_json)) < 0:
                break
            results.append(self._results.popleft())
        return results

    def _recorded_round(self, answers: list[Answer], arrival: Arrival) -> Round:
        self._live_rounds_in_a_row = self._pauses_in_a_row = 0
        draws = arrival.numbers_drawn, arrival.ids_drawn
        self.clock = Clock(arrival.now_ms, arrival.remaining_ms, draws)
        return answers, self.clock

    def _live_round(self, results: list[tuple[Answer, Entry]], timer_fires_at_ms: int | None) -> Round:
        self._live_rounds_in_a_row += 1
        self._pauses_in_a_row += timer_fires_at_ms is not None
        now_ms, remaining_ms = self._live_time_ms(timer_fires_at_ms), self._deadline.remaining_ms
        self.clock = Clock(now_ms, remaining_ms)
        number = self._replay.begin_live_round(entry for _, entry in results)
        for position, (_, entry) in enumerate(results):
            self._draft.put(entry.changed(arrival=Arrival(number, position, now_ms, remaining_ms, *self.draws)))
        if self._journal.is_open and any(entry.is_write for _, entry in results):
            self._journal.flush_after_next_step()
        return [answer for answer, _ in results], self.clock

    def _live_time_ms(self, timer_fires_at_ms: int | None) -> int:
        """Until the record is used up the clock follows it alone, or added work would change recorded timestamps."""
        replay, now_ms = self._replay, self.clock.now_ms
        awaits_shown_call = replay.expects_shown_calls and self._live_rounds_in_a_row <= _PAUSES_ON_A_STILL_CLOCK
        if not (replay.has_unmatched or replay.has_due or awaits_shown_call or replay.expects_planned_calls):
            return max(now_ms, timer_fires_at_ms or 0, clock.now_ms())
        may_be_watching = self._pauses_in_a_row > _PAUSES_ON_A_STILL_CLOCK and not self._waits_for_added_work
        if timer_fires_at_ms is not None and may_be_watching:
            self.has_hurried_added_work = True
            return max(now_ms, timer_fires_at_ms)
        return now_ms
