"""A run's clock, and the one way to interrupt it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator

from callsheet.core.allowance import Limit
from callsheet.core.problems import Problem, RunEnded
from callsheet_connectors import clock

# Many clients give up on a request after 60 seconds, and closing a run's record can take two more than its deadline.
_ANSWER_WITHIN_S = 57


class Deadline:
    """It stands still until `start`, and while a person is being asked."""

    def __init__(self, allowed_ms: int, limit: Limit) -> None:
        source = limit.setting if allowed_ms == limit.value else f"timeout_ms; {limit.setting} is {limit.value:,}"
        self._late = Problem(
            "deadline_exceeded",
            f"The run passed its deadline of {allowed_ms:,} ms ({source}).",
            hints=("Look for an endless loop, make independent calls with Promise.all, or do less in one run.",),
        )
        self._allowed_s = allowed_ms / 1000
        self._spent_s = 0.0
        self._pauses = 0
        self._waiting_since: float | None = clock.monotonic()
        self._running_since: float | None = None
        self._stop: Problem | None = None
        self._scope: asyncio.Timeout | None = None

    @property
    def spent_ms(self) -> int:
        running_s = 0 if self._running_since is None else clock.monotonic() - self._running_since
        return int((self._spent_s + running_s) * 1000)

    @property
    def remaining_ms(self) -> int:
        return max(int(self._allowed_s * 1000) - self.spent_ms, 0)

    def add_spent(self, spent_ms: int) -> None:
        self._spent_s += spent_ms / 1000
        self._reschedule()

    def start(self) -> None:
        """A wait for a worker costs only what would make the answer too late, for a deadline that is meant to fit."""
        self._running_since = clock.monotonic()
        if self._waiting_since is not None and self._allowed_s <= _ANSWER_WITHIN_S:
            waited_s = self._running_since - self._waiting_since
            self._spent_s += max(waited_s + self._allowed_s - _ANSWER_WITHIN_S, 0)
        self._waiting_since = None
        self._reschedule()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self._spent_s, self._running_since = self.spent_ms / 1000, None
        self._pauses += 1  # Several questions can be open at once.
        self._reschedule()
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
            self._reschedule()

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
                self._reschedule()
                yield
        except TimeoutError:
            if self._scope is None or not self._scope.expired():
                raise
            raise RunEnded(self._stop or self._late) from None
        finally:
            self._scope = None

    def _reschedule(self) -> None:
        if self._scope is None or self._scope.expired():
            return
        now = asyncio.get_running_loop().time()
        if self._stop is not None:
            self._scope.reschedule(now)
        else:
            self._scope.reschedule(None if self._running_since is None else now + self.remaining_ms / 1000)
