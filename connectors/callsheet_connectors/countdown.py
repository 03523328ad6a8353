"""A timer that stands still while this process is frozen, as by a laptop's sleep or a paused container.

It runs in steps. A step that ends far too late is not counted, so what arrived meanwhile is read before the time is up.
"""

import asyncio
import math
from collections.abc import Callable

from callsheet_connectors import clock

_STEP_S = 1
_FROZEN_IF_LATE_BY_S = 1
_GRACE_S = 0.05  # for reading what has arrived, if the last step was late by more than this


class Countdown:
    def __init__(self, seconds: float, on_end: Callable[[], None]) -> None:
        """It waits for `start`."""
        self._left_s, self._on_end = seconds, on_end  # when the present step began
        self._step_began_at = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._has_had_grace = False
        self._thawed_at = -math.inf

    @property
    def left_s(self) -> float:
        if self._timer is None or self._is_step_far_too_late():
            return self._left_s
        return self._left_s - (clock.monotonic() - self._step_began_at)

    @property
    def thawed_at(self) -> float:
        """When the last freeze ended, of those that came while it ran, by the monotonic clock."""
        return clock.monotonic() if self._timer is not None and self._is_step_far_too_late() else self._thawed_at

    def start(self, seconds: float | None = None) -> None:
        """Go on with the time that is left, or with this much."""
        self.stop()
        self._left_s, self._step_began_at = self._left_s if seconds is None else seconds, clock.monotonic()
        self._timer = asyncio.get_running_loop().call_later(min(max(self._left_s, 0), _STEP_S), self._end_step)

    def stop(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._left_s, self._thawed_at, self._timer = self.left_s, self.thawed_at, None

    def _is_step_far_too_late(self) -> bool:
        return clock.monotonic() - self._step_began_at > min(self._left_s, _STEP_S) + _FROZEN_IF_LATE_BY_S

    def _end_step(self) -> None:
        self.stop()
        if self._left_s > 0.001:  # The loop's timers are only so exact.
            self.start()
        elif self._left_s < -_GRACE_S and not self._has_had_grace:
            self._has_had_grace = True
            self.start(_GRACE_S)
        else:
            self._on_end()
