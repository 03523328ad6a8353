"""Hands a call to its connector, within the bounds on how many go at once and how fast. Nothing else calls a tool."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from typing import Any

from callsheet.catalog.defaults import with_defaults
from callsheet.catalog.tool import Tool
from callsheet.core.policy import reason_of
from callsheet.core.problems import Problem, RunEnded
from callsheet.records.accounts import accounts_of
from callsheet.records.log_shapes import Row
from callsheet.rules.looks import REFUSALS, Look, look_at
from callsheet.rules.readers import Target
from callsheet.rules.servers import compare
from callsheet.rules.stops import server_changed
from callsheet.rules.things import Thing, name_of
from callsheet.runs import telemetry
from callsheet.runs.backoff import Backoff
from callsheet.runs.context import RunContext
from callsheet.runs.rulings import ruling_on
from callsheet.runs.run_files import FileSink
from callsheet.runs.server_questions import RunAsker
from callsheet.store.files import Keeping
from callsheet_connectors import clock
from callsheet_connectors.connector import Connector
from callsheet_connectors.heavy_replies import is_heavy, with_value
from callsheet_connectors.outcomes import Attempt, Failure, Reply, ToolCall
from callsheet_connectors.replies import error_of

_READ_AHEAD_LASTS_S = 0.25


class Outgoing:
    """It serves one pass through the program, or the reads of one undo."""

    def __init__(self, context: RunContext) -> None:
        at_once = context.services.settings.limits.max_concurrent_calls
        self.slots: dict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(at_once))
        self.backoff = Backoff(context.deadline, is_on=context.asked.job is not None)
        self._context, self._asker = context, RunAsker(context)
        self.quickest_read_s: dict[str, float] = {}  # of Callsheet's own, by tool
        self._ahead: tuple[str, asyncio.Task[tuple[Reply, float] | None]] | None = None  # with its thing's name

    def read_ahead(self, tool: Tool, args: dict[str, Any]) -> None:
        """The next such read is given this one's answer, if that has only just come."""

        async def read() -> tuple[Reply, float] | None:
            with suppress(RunEnded):
                async with self.slots[tool.connector]:
                    if isinstance(outcome := await self._read(tool, args, None, None), Reply):
                        return outcome, clock.monotonic()
            return None

        if not self.slots[tool.connector].locked():
            self._ahead = name_of(tool.address, args), self._context.services.background.spawn(read(), is_optional=True)

    def forget_read_ahead(self) -> None:
        if self._ahead is not None:
            self._ahead[1].cancel()
            self._ahead = None

    async def wait_for_turn(self, connector: str) -> None:
        await self.backoff.wait_for(connector)
        if (pace := self._context.services.directory.paces.get(connector)) is not None:
            await pace.wait_for_turn()
            if self.backoff.is_waiting_for(connector):
                await self.wait_for_turn(connector)  # Another call was refused while this one stood in line.

    async def read(
        self, tool: Tool, args: dict[str, Any], page_url: str | None = None, *, sink: FileSink | None = None
    ) -> Reply | Problem:
        """One of Callsheet's own, for which the caller holds a slot. The tool's own refusal is a reply too."""
        if self._ahead is not None and self._ahead[0] == name_of(tool.address, args) and not (page_url or sink):
            (_, reading), self._ahead = self._ahead, None
            if (found := await reading) is not None and clock.monotonic() - found[1] < _READ_AHEAD_LASTS_S:
                return found[0]
        began_at = clock.monotonic()
        outcome = await self._read(tool, args, page_url, sink)
        took_s = clock.monotonic() - began_at
        self.quickest_read_s[tool.address] = min(took_s, self.quickest_read_s.get(tool.address, took_s))
        return outcome

    async def _read(
        self, tool: Tool, args: dict[str, Any], page_url: str | None, sink: FileSink | None
    ) -> Reply | Problem:
        connector, tries = self._context.services.directory.connectors[tool.connector], 0
        args = with_defaults(args, tool.input_schema)
        while True:
            await self.wait_for_turn(tool.connector)
            outcome, failure = await self.send(
                connector, tool, ToolCall(tool.name, args, True, address=page_url, answer_to=sink), None, Attempt()
            )
            if isinstance(outcome, Reply) and (failure is None or failure.code in REFUSALS):
                return outcome
            assert failure is not None
            problem = Problem.from_failure(failure, tool.address)
            if not self.backoff.agrees_to_wait(tool.connector, problem, tries, is_read=True, is_own=True):
                return problem
            tries += 1

    async def look_before(self, write: Target, *, absent_as: str | None = None) -> Look | Problem:
        assert write.pair is not None and write.key is not None
        as_file: Keeping | None = "old" if write.sends_a_file else None
        return await self._look(write.pair.reader, write.key, absent_as=absent_as, as_file=as_file)

    async def look_after(self, reader: Tool, thing: Thing) -> Look | Problem:
        return await self._look(reader, thing.key, as_file="digest" if thing.is_a_file else None)

    async def _look(
        self, reader: Tool, key: dict[str, Any], *, absent_as: str | None = None, as_file: Keeping | None = None
    ) -> Look | Problem:
        """A thing that is a file is read as one. A folder's can have any size, and its write keeps the old bytes."""
        if not (ruling := ruling_on(self._context, reader, key)).is_an_unasked_read:
            message = f"Policy does not allow {reader.address} unasked. {reason_of(ruling.rule)}"
            return Problem("denied", message.strip(), reader.address)
        files, max_bytes = self._context.files, self._context.services.settings.limits.max_result_bytes
        sink = files.sink("digest") if reader.shows_files else files.sink(as_file, max_bytes) if as_file else None
        look = look_at(await self.read(reader, key | reader.args_for_checks, sink=sink), reader, absent_as=absent_as)
        self._context.things.note_look(reader, look)
        return look

    async def _stop_for_another_account(self) -> None:
        journal, connectors = self._context.journal, self._context.services.directory.connectors
        found = compare(journal.servers, connectors, await accounts_of(journal.servers, connectors))
        if found.differences:
            stop = server_changed(journal.run, found.differences, found.digest, has_begun=True)
            self._context.deadline.stop(stop)
            raise RunEnded(stop)

    async def send(
        self, connector: Connector, tool: Tool, call: ToolCall, row: Row | None, attempt: Attempt
    ) -> tuple[Reply | Failure, Failure | None]:
        """What came back, and the failure that it is or holds."""
        log, timeout = self._context.log, self._context.allowance.call_timeout_of(connector.spec)
        attempt.asker = self._asker
        if (server := self._context.journal.servers.get(connector.name)) is not None:
            attempt.account = server.account
        if row is not None:
            row.sent_ms = log.now_ms()

        def on_progress(done: float, total: float | None, message: str | None) -> None:
            amount = f"{done:g}" if total is None else f"{done:g} of {total:g}"
            log.latest_call_progress = f"{tool.address}: {amount}{f', {message}' if message else ''}"

        span, carried = telemetry.start_call_span(tool) or (None, None)
        code: str | None = "cancelled"
        try:
            limits = {"timeout_s": timeout.value / 1000, "timeout_setting": timeout.setting}
            outcome = await connector.call(
                call.replaced(meta=carried or {}, on_progress=on_progress, **limits), attempt
            )
            if attempt.met_another_account:
                await self._stop_for_another_account()
            failure = outcome if isinstance(outcome, Failure) else error_of(outcome, connector.redact)
            code = failure.code if failure else None
            if isinstance(outcome, Reply):
                self._context.services.directory.members[connector.name].answered_at = clock.now()
                if failure is None and isinstance(call.answer_to, FileSink):
                    outcome = await call.answer_to.kept(outcome, tool.address, is_read=call.read_only)
                    failure = outcome if isinstance(outcome, Failure) else None
                if isinstance(outcome, Reply) and is_heavy(outcome):
                    outcome = await with_value(outcome, connector.redact)
        finally:
            if span is not None:
                telemetry.mark(span, code)
                span.end()
        return outcome, failure
