"""One host call while it is under way, and the gate at which calls wait for the program to catch up."""

import asyncio
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from callsheet.catalog.tool import Tool
from callsheet.core.digests import digest_of, digest_of_call
from callsheet.core.policy import Policy, Ruling
from callsheet.records.log_shapes import Row
from callsheet.records.run_log import RunLog
from callsheet.rules.entry import Entry, Status
from callsheet.rules.grants import Grant
from callsheet.rules.next_step import Facts
from callsheet.rules.readers import Target
from callsheet_connectors.outcomes import Attempt
from callsheet_sandbox.seam import Request


def digest_of_request(request: Request) -> str:
    return digest_of_call(request.args, request.problem, request.page_url)


def digest_of_file_read(request: Request) -> str:
    """A write is the same write with or without `.file`, but a read keeps another answer."""
    return digest_of([digest_of_request(request), request.op])


@dataclass(slots=True, eq=False)
class Call:
    request: Request
    entry: Entry  # as it is now, which the record may not have yet
    log: RunLog
    earlier: Entry | None = None  # the recorded entry of the same call, if it is being made again
    may_begin: asyncio.Event | None = None  # for a call of a large fan-out, which begins a slice at a time
    sources: int = 0  # how many had given the program data when it made this call
    ruled_under: Policy | None = None  # A policy that is saved while the call waits has it decided again.
    ruling: Ruling = field(init=False)
    facts: Facts = field(default_factory=Facts)
    attempt: Attempt = field(default_factory=Attempt)
    task: asyncio.Task[None] = field(init=False)
    row: Row | None = None  # None while it is held back
    tool: Tool | None = None  # once it is resolved
    target: Target | None = None  # for a write that is made anew
    is_being_checked: bool = False  # It stays so if the check before it refuses it.
    check_holds_until: float = math.inf  # by the monotonic clock
    was_absent: bool = False  # The program had seen that its thing was not there.
    used_grant: Grant | None = None
    has_spent_a_write: bool = False
    is_over_budget: bool = False

    def move_to(self, status: Status, **facts: Any) -> None:
        self.entry = self.entry.changed(status=status, **facts)
        if self.row is not None:
            self.log.follow(self.row, self.entry)

    @property
    def keeps_its_round(self) -> bool:
        """Whether its answer is to arrive when the recorded one did."""
        return self.entry.arrival is not None

    @property
    def is_sent_write(self) -> bool:
        return self.entry.is_write and self.attempt.sent

    @property
    def is_only_being_checked(self) -> bool:
        """Whether it is a write that has had its answer, and is being read back."""
        return self.is_sent_write and self.entry.status == "applied"

    @property
    def may_be_write(self) -> bool:
        return bool(self.request.target) and (self.tool is None or self.entry.is_write)


class Gate:
    """It opens when the program has caught up with the record, and stays open."""

    def __init__(self, on_held: Callable[[], None]) -> None:
        self.is_open = False
        self.held: dict[Call, asyncio.Future[None]] = {}
        self._on_held = on_held
        self._let_through_early: set[Call] = set()

    def is_open_to(self, call: Call) -> bool:
        return self.is_open or call in self._let_through_early

    async def wait(self, call: Call) -> None:
        if not self.is_open_to(call):
            self.held[call] = asyncio.get_running_loop().create_future()
            self._on_held()
            await self.held[call]

    def open(self) -> None:
        self.is_open = True
        for call in list(self.held):
            self._let_through(call)

    def let_a_recorded_call_through(self, unmatched: Iterable[Entry]) -> bool:
        """Let the program get on with a write that the record has as failed or unsent, and that nothing came after.

        Corrected code often makes in turn the writes that were made at once. Such a write is the same call as its own
        entry, so it is no other recorded write in disguise, unless one of those is identical to it.
        """
        unmatched_keys = {entry.key for entry in unmatched}
        for call in self.held:
            if call.earlier is not None and call.row is not None and call.entry.key not in unmatched_keys:
                self._let_through_early.add(call)
                self._let_through(call)
                return True
        return False

    def _let_through(self, call: Call) -> None:
        if not (turn := self.held.pop(call)).done():
            turn.set_result(None)
