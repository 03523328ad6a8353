"""Keeps a run's program, error and writes for `history.days`. It works in the background, and no call waits for it."""

import asyncio

from callsheet.core.problems import MAX_MESSAGE_BYTES, Problem
from callsheet.history.masking import Mask
from callsheet.history.payloads import Excerpt, RunError, on_record, write_field
from callsheet.records.stored import encode
from callsheet.runs.call_notes import values_of
from callsheet.runs.context import RunContext
from callsheet.store.base import Change, GivesWay

# These are in characters. Once a run's writes have used their allowance, each later one keeps only its start.
_MAX_PROGRAM = 65_536
_MAX_ARGUMENTS = 8_192
_ALLOWANCE = 524_288
_MAX_ARGUMENTS_PAST_ALLOWANCE = 200

_REPLY_FIRST_S = 0.003
_WRITES_PER_COMMIT = 200


def note_end(context: RunContext, error: Problem | None) -> None:
    """A record says why its run failed, whether or not there is a history."""
    context.report.error = error
    _put_notes_on_record(context)
    if error is not None and context.journal.is_open:
        context.journal.set_fields({f"error:{context.journal.run}": _error_text(error, _mask_of(context))})


def _put_notes_on_record(context: RunContext) -> None:
    notes, journal = context.report.call_notes, context.journal
    if journal.is_open and notes.has_news_for("record"):
        texts = notes.take_for("record", _mask_of(context))
        journal.set_fields({on_record(name, journal.run): text for name, text in texts.items()})


class HistoryKeeper:
    """For one run. Each commit adds what is new, so a run whose gateway dies has lost about a second."""

    def __init__(self) -> None:
        self._has_program = False
        self._kept_writes: set[int] = set()
        self._notes: dict[str, str] = {}  # until the store has them
        self._spent = 0
        self._one_at_a_time = asyncio.Lock()

    def store_soon(self, context: RunContext) -> None:
        _put_notes_on_record(context)
        if context.services.settings.history.days and context.asked.code:
            context.services.background.spawn(self._store(context))

    async def _store(self, context: RunContext) -> None:
        """Raises StoreError, which is logged. The next commit then carries what this one could not."""
        await asyncio.sleep(_REPLY_FIRST_S)
        async with self._one_at_a_time:
            mask, error = _mask_of(context), context.report.error
            fields: dict[str, str | None] = {}
            if not self._has_program:
                fields["program"] = encode(Excerpt(*mask.start_of(context.asked.code, _MAX_PROGRAM)))
            if error is not None or not self._has_program:  # An earlier leg of a job may have left its own.
                fields["error"] = _error_text(error, mask) if error else None
            self._notes |= context.report.call_notes.take_for("history", mask)
            fields |= self._notes
            writes = self._new_writes(context)
            while fields or writes:
                batch, writes = writes[:_WRITES_PER_COMMIT], writes[_WRITES_PER_COMMIT:]
                fields |= {write_field(write_id): self._arguments_text(args, mask) for write_id, args in batch}
                ttl_s = context.services.settings.history.days * 86_400
                change = Change("history", context.journal.run, fields, ttl_s, gives_way=GivesWay.FIRST)
                await context.services.store.commit([change])
                self._has_program, self._notes, fields = True, {}, {}
                self._kept_writes.update(write_id for write_id, _ in batch)
                await asyncio.sleep(0)

    def _new_writes(self, context: RunContext) -> list[tuple[int, str]]:
        """A replayed write is in the history of the run that sent it."""
        own = (entry for entry in context.journal.entries.values() if not context.journal.epoch.inherits(entry))
        return [
            (entry.write_id, entry.args_json)
            for entry in own
            if entry.write_status and entry.write_id and entry.write_id not in self._kept_writes
        ]

    def _arguments_text(self, args_json: str, mask: Mask) -> str:
        max_length = _MAX_ARGUMENTS if self._spent < _ALLOWANCE else _MAX_ARGUMENTS_PAST_ALLOWANCE
        excerpt = Excerpt(*mask.start_of(args_json, max_length))
        self._spent += len(excerpt.text)
        return encode(excerpt)


def _mask_of(context: RunContext) -> Mask:
    services = context.services
    return Mask.of_connectors(services.settings, services.directory.connectors.values(), context.asked.caller.name)


def _error_text(error: Problem, mask: Mask) -> str:
    """Hints are left out, since they can quote results."""
    message, is_whole = mask.start_of(error.message, MAX_MESSAGE_BYTES)
    tool = error.tool and mask.start_of(error.tool, MAX_MESSAGE_BYTES)[0]
    return encode(
        RunError(error.code, message if is_whole else f"{message}…", error.line, tool, values_of(error, mask))
    )
