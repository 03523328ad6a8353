"""The timeout of one call, which starts again whenever the server reports progress."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from callsheet_connectors.countdown import Countdown
from callsheet_connectors.outcomes import OnProgress
from callsheet_connectors.redact import clip

logger = logging.getLogger(__name__)

CALL_TIMEOUT_SETTING = "limits.callTimeoutMs"

_MAX_MESSAGE_BYTES = 500


class CallTimeout:
    """It runs for as long as its `async with` block."""

    def __init__(
        self,
        seconds: float,
        setting: str,
        *,
        on_progress: OnProgress | None = None,
        redact: Callable[[str], str] = str,
    ) -> None:
        self.seconds, self._setting = seconds, setting
        self._on_progress, self._redact = on_progress, redact
        self._countdown: Countdown | None = None  # while the call lasts
        self._pauses = 0
        self._progress = 0.0
        self._total: float | None = None

    @property
    def summary(self) -> str:
        """What to say of a server once the time has run out."""
        return f"did not answer within {self.seconds * 1000:,.0f} ms ({self._setting})"

    async def __aenter__(self) -> None:
        scope = self._scope = await asyncio.timeout(None).__aenter__()
        self._countdown = Countdown(self.seconds, lambda: None if scope.expired() else scope.reschedule(0))
        self._start_again()

    async def __aexit__(self, *raised: Any) -> None:
        """Raises TimeoutError."""
        if self._countdown is not None:
            self._countdown.stop()
            self._countdown = None
        await self._scope.__aexit__(*raised)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """The server has its whole time again afterwards."""
        self._pauses += 1
        self._start_again()
        try:
            yield
        finally:
            self._pauses -= 1
            self._start_again()

    def note_progress(self, progress: float | None, total: float | None, message: str | None) -> None:
        """A report with no number, such as a task's new status, repeats the last numbers."""
        if self._countdown is None:
            return
        self._start_again()
        if progress is not None:
            self._progress, self._total = progress, total
        if self._on_progress is None:
            return
        shown = clip(self._redact(message), _MAX_MESSAGE_BYTES) if message else None
        try:
            self._on_progress(self._progress, self._total, shown)
        except Exception:  # This runs in a transport's reader, which every other call depends on.
            logger.exception("A call's progress could not be passed on.")

    def note_piece(self, piece: bytes) -> None:
        """A file that is still moving has not timed out."""
        self.note_progress(self._progress + len(piece) / 1e6, None, "MB moved")

    def _start_again(self) -> None:
        if self._countdown is not None and self._pauses:
            self._countdown.stop()
        elif self._countdown is not None:
            self._countdown.start(self.seconds)
