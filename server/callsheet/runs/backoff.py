"""Lets a job wait out a call that provably had no effect, such as one that met a rate limit."""

import asyncio

from callsheet.core.problems import RETRYABLE, Problem
from callsheet.runs.deadline import Deadline
from callsheet_connectors import clock

_MAX_RESENDS = 5
_FIRST_WAIT_S = 1
_LEAST_WAIT_S = 0.05


class Backoff:
    """While one call waits, the job's other calls to that connector wait with it."""

    def __init__(self, deadline: Deadline, *, is_on: bool) -> None:
        self._deadline, self._is_on = deadline, is_on
        self._not_before: dict[str, float] = {}

    def is_waiting_for(self, connector: str) -> bool:
        return self._not_before.get(connector, 0) > clock.monotonic()

    async def wait_for(self, connector: str) -> None:
        while self._not_before and (wait_s := self._not_before.get(connector, 0) - clock.monotonic()) > 0:
            await asyncio.sleep(wait_s)

    def agrees_to_wait(
        self, connector: str, problem: Problem, resends: int, *, is_read: bool = False, is_own: bool = False
    ) -> bool:
        """Whether the call is to be sent again after `wait_for`. The caller must know that it had no effect.

        Callsheet's own reads wait out a rate limit in any run, since no program could do that for them.
        """
        passes = problem.code in (RETRYABLE if is_read else ("rate_limited", "unavailable"))
        if not (self._is_on or (is_own and problem.code == "rate_limited")) or not passes or resends >= _MAX_RESENDS:
            return False
        backoff_s = _FIRST_WAIT_S * 2**resends
        asked_s = None if problem.retry_after_ms is None else problem.retry_after_ms / 1000
        # Only a server's own Retry-After is a promise. Callsheet's guesses at an outage must not use up the tries.
        is_from_server = asked_s is not None and "status" in problem.details
        wait_s = max(asked_s or 0, _LEAST_WAIT_S * 2**resends if is_from_server else backoff_s)
        if wait_s * 1000 >= self._deadline.remaining_ms:
            return False
        self._not_before[connector] = max(self._not_before.get(connector, 0), clock.monotonic() + wait_s)
        return True
