"""A run's clock, and the one way to interrupt it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator

from callsheet.core.allowance import Limit
from callsheet.core.problems import Problem, RunEnded
from callsheet_connectors import clock
from callsheet_connectors.countdown import Countdown

# Many clients give up on a request after 60 seconds, and closing a run's record can take two more than its deadline.
_ANSWER_WITHIN_S = 57


class Deadline:
    """It stands still until `start`, while a person is asked, and while the gateway is frozen. It must be closed."""

    def __init__(self, allowed_ms: int, limit: Limit) -> None:
        source = limit.setting if allowed_ms == limit.value else f"timeout_ms; {limit.setting} is {limit.value:,}"
        self._late = Problem(
            "deadline_exceeded",
            f"The run passed its deadline of {allowed_ms:,} ms ({source}).",
            hints=("Look for an endless loop, make independent calls with Promise.all, or do less in one run.",),
        )
        self._allowed_s = allowed_ms / 1000
        self._countdown = Countdown(self._allowed_s, self._run_out)
        self._is_running = self._has_run_out = self._is_closed = False
        self._pauses = 0
        self._waiting_since: float | None = clock.monotonic()
        self._stop: Problem | None = None
        self._scope: asyncio.Timeout | None = None

    @property
    def spent_ms(self) -> int:
        return int((self._allowed_s - self._countdown.left_s) * 1000)

    @property
    def remaining_ms(self) -> int:
        return 0 if self._has_run_out else max(int(self._allowed_s * 1000) - self.spent_ms, 0)

    @property
    def thawed_at(self) -> float:
        """When the last freeze of the gateway ended during this run, by the monotonic clock."""
        return self._countdown.thawed_at

    def add_spent(self, spent_ms: int) -> None:
        self._countdown.start(self._countdown.left_s - spent_ms / 1000)
        if not self._is_running:
            self._countdown.stop()

    def start(self) -> None:
        """A wait for a worker costs only what would make the answer too late, for a deadline that is meant to fit."""
        left_s = self._countdown.left_s
        if self._waiting_since is not None and self._allowed_s <= _ANSWER_WITHIN_S:
            left_s -= max(clock.monotonic() - self._waiting_since + self._allowed_s - _ANSWER_WITHIN_S, 0)
        self._waiting_since, self._is_running = None, not self._is_closed
        if self._is_running:
            self._countdown.start(left_s)

    def close(self) -> None:
        self._is_running, self._is_closed = False, True
        self._countdown.stop()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self._countdown.stop()
        self._is_running, self._pauses = False, self._pauses + 1  # Several questions can be open at once.
        try:
            yield
        finally:
            self._pauses -= 1
            if not self._pauses:
                self.start()

    def stop(self, problem: Problem) -> None:
        """End the guarded block now, or the next one. The first reason stands, except against a cancel or a stop."""
        if (
            self._stop is None
            or problem.code == "cancelled"
            or (problem.code == "interrupted" and self._stop.code != "cancelled")
        ):
            self._stop = problem
            self._end_block_if_due()

    def go_on_after(self, problem: Problem) -> None:
        """Let the program be played once more although this stopped it, unless something else has stopped it since."""
        if self._stop is not None and self._stop.code == problem.code:
            self._stop = None

    @contextlib.asynccontextmanager
    async def guard(self) -> AsyncIterator[None]:
        """Raises RunEnded if time runs out, or `stop` is called, before the block ends."""
        if self._stop is not None:
            raise RunEnded(self._stop)
        try:
            async with asyncio.timeout(None) as self._scope:
                self._end_block_if_due()
                yield
        except TimeoutError:
            if self._scope is None or not self._scope.expired():
                raise
            raise RunEnded(self._stop or self._late) from None
        finally:
            self._scope = None

    def _run_out(self) -> None:
        self._has_run_out = True
        self._end_block_if_due()

    def _end_block_if_due(self) -> None:
        if self._scope is not None and not self._scope.expired() and (self._stop is not None or self._has_run_out):
            self._scope.reschedule(asyncio.get_running_loop().time())
