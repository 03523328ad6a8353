"""One host call while it is under way."""

import asyncio
from dataclasses import dataclass, field
from typing import Any

from callsheet.catalog.tool import Tool
from callsheet.core.policy import Policy
from callsheet.records.call_states import Status
from callsheet.records.entry import Entry
from callsheet.records.log_rows import Row
from callsheet.records.run_log import RunLog
from callsheet.runs.consent import Grant
from callsheet_connectors.outcomes import Attempt
from callsheet_sandbox.seam import Request


@dataclass(slots=True, eq=False)
class Call:
    request: Request
    entry: Entry
    log: RunLog
    earlier: Entry | None = None  # the recorded entry of the same call, if it is being made again
    args: dict[str, Any] = field(default_factory=dict)  # as they are sent, once they have been checked
    is_known: bool = False  # whether the catalog had its tool when it was made
    row: Row | None = None  # None while it is held back
    attempt: Attempt = field(default_factory=Attempt)
    task: asyncio.Task[None] = field(init=False)
    tool: Tool | None = None  # once it is resolved
    checked_against: Policy | None = None
    has_consent: bool = False
    used_grant: Grant | None = None
    is_over_budget: bool = False
    may_begin: asyncio.Event | None = None  # for a call of a large fan-out, which begins a slice at a time

    def move_to(self, status: Status) -> None:
        self.entry.move_to(status)
        if self.row is not None:
            self.log.follow(self.row, status)

    @property
    def keeps_its_round(self) -> bool:
        """Whether its answer is to arrive when the recorded one did."""
        return self.entry.arrival is not None

    @property
    def is_sent_write(self) -> bool:
        return self.entry.is_write and self.attempt.sent

    @property
    def may_be_write(self) -> bool:
        return bool(self.request.target) and (self.tool is None or self.entry.is_write)
