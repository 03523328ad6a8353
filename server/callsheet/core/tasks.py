"""Reports the errors of work that no request waits for."""

import logging

from callsheet.store.base import StoreError

logger = logging.getLogger(__name__)


class ErrorLog:
    """The `on_error` of the server's task owners."""

    def __init__(self) -> None:
        self._last_complaint = ""

    def __call__(self, error: BaseException) -> None:
        complaint = f"{error} {error.fix}" if isinstance(error, StoreError) else describe_bug(error)
        # A store that is down fails in the same way for every run, and once is enough to hear of it.
        if complaint != self._last_complaint:
            self._last_complaint = complaint
            logger.warning("%s", complaint)


def describe_bug(error: BaseException) -> str:
    """Where an unexpected exception came from, without its text, which may quote a payload or a secret."""
    place, frames = "", error.__traceback__
    while frames is not None:
        module = frames.tb_frame.f_globals.get("__name__", "")
        if module.startswith("callsheet"):
            place = f" in {module}:{frames.tb_lineno}"
        frames = frames.tb_next
    return f"Callsheet met an unexpected {type(error).__name__}{place}."
