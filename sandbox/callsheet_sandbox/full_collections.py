"""Puts off the garbage collector's full passes while a large report or record is being worked on.

A full pass visits every list and every waiting call in the process, and cannot be paused. One that comes while a
million arrays are alive holds up every run for a fifth of a second, and frees none of them. They go by themselves when
their run ends. The collector's short passes over new objects go on meanwhile.
"""

import gc
import time

_EXTENSION_S = 5
_LONGEST_S = 30  # Large reports may never stop coming, and real garbage must still be collected.
_OUT_OF_REACH = 2**30


class _Postponement:
    def __init__(self) -> None:
        self._usual_thresholds: tuple[int, int, int] | None = None  # This is set while the passes are put off.
        self._began_at = self._ends_at = 0.0

    def extend(self) -> None:
        now = time.monotonic()
        if self._usual_thresholds is None:
            young, middle, _ = self._usual_thresholds = gc.get_threshold()
            gc.set_threshold(young, middle, _OUT_OF_REACH)
            gc.callbacks.append(self._end_if_due)
            self._began_at = now
        self._ends_at = min(now + _EXTENSION_S, self._began_at + _LONGEST_S)

    def _end_if_due(self, phase: str, facts: dict[str, int]) -> None:
        """The collector calls this around each short pass. Where there are none, no full pass is due either."""
        if self._usual_thresholds is not None and time.monotonic() >= self._ends_at:
            gc.set_threshold(*self._usual_thresholds)
            gc.callbacks.remove(self._end_if_due)
            self._usual_thresholds = None


postpone_full_collections = _Postponement().extend
