"""When a server that could not be reached may be tried again. These rules do no I/O and read no clock.

There are two waits. A caller who needs the server is refused only while the server's own Retry-After lasts, or while a
process that keeps failing to start is being rested. Attempts that nobody asked for come more slowly, and for a process
they stop after a few.
"""

from dataclasses import replace

from callsheet_connectors.faults import Fault

_FREE_STARTS = 2
_START_BACKOFF_S = (0.25, 10)
_BACKGROUND_BACKOFF_S = (1, 60)
_BACKGROUND_STARTS = 3  # A program that keeps failing may be opening windows or downloading each time.
_MAX_RETRY_AFTER_S = 300
_NEGLIGIBLE_WAIT_MS = 5  # A caller who waited as long as it was told may come back a little early by this clock.


class Backoff:
    def __init__(self, *, is_process: bool) -> None:
        self._is_process = is_process
        self._failures_in_a_row = 0
        self._background_tries = 0
        self._last_fault: Fault | None = None
        self._refuse_until = 0.0

    def note_failure(self, fault: Fault, now: float) -> Fault:
        """Count a failed attempt. The fault that is returned says how long to wait, if there is a wait."""
        self._failures_in_a_row += 1
        wait_s = min((fault.retry_after_ms or 0) / 1000, _MAX_RETRY_AFTER_S)
        # Asking a URL again costs one request, so a server that is back is used at once. A process costs far more.
        started_a_process = self._is_process and fault.kind != "unreached"
        if started_a_process and self._failures_in_a_row > _FREE_STARTS:
            wait_s = _doubled(_START_BACKOFF_S, times=self._failures_in_a_row - _FREE_STARTS - 1)
            fault = replace(fault, retry_after_ms=round(wait_s * 1000))
        self._last_fault, self._refuse_until = fault, now + wait_s
        return fault

    def note_success(self) -> None:
        self._failures_in_a_row = 0
        self.stop_refusing()

    def stop_refusing(self) -> None:
        self._last_fault, self._refuse_until = None, 0.0

    def refusal(self, now: float) -> Fault | None:
        """Why a caller may not have a new attempt yet, if that is so."""
        left_ms = round((self._refuse_until - now) * 1000)
        if self._last_fault is None or left_ms <= _NEGLIGIBLE_WAIT_MS:
            return None
        return replace(self._last_fault, retry_after_ms=left_ms)

    def next_background_delay_s(self, now: float) -> float | None:
        """Count one more attempt that nobody asked for, and say how long it waits. None means that there is none."""
        if self._is_process and self._background_tries >= _BACKGROUND_STARTS:
            return None
        delay_s = _doubled(_BACKGROUND_BACKOFF_S, times=self._background_tries)
        self._background_tries += 1
        return max(delay_s, self._refuse_until - now)

    def reset_background_tries(self) -> None:
        self._background_tries = 0


def _doubled(bounds_s: tuple[float, float], *, times: int) -> float:
    shortest_s, longest_s = bounds_s
    return min(shortest_s * 2.0 ** min(times, 16), longest_s)
