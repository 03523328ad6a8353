"""Begins the calls of a wide fan-out a slice at a time.

No call begins until its whole step has been matched against the record, just as in a small step.
"""

import asyncio

from callsheet.runs.context import RunContext
from callsheet_connectors.turns import let_others_go
from callsheet_sandbox.seam import Request, Step

_CALLS_PER_PAUSE = 250  # for other runs
# Servers can work on the first reads while the rest are being prepared. Calls that write or need a person gain more by
# beginning together, since they then share a commit or a prompt.
_READS_PER_SLICE = 10


class FanOut:
    def __init__(self, step: Step, context: RunContext) -> None:
        count = len(step.started)
        is_finely_sliced = count > _READS_PER_SLICE and _has_only_plain_reads(step, context)
        self._slice_size = _READS_PER_SLICE if is_finely_sliced else _CALLS_PER_PAUSE
        self._slices = [asyncio.Event() for _ in range(0, count, self._slice_size)] if count > self._slice_size else []
        self.pauses_at = range(0, count if count > _CALLS_PER_PAUSE else 0, _CALLS_PER_PAUSE)

    def event_of(self, position: int) -> asyncio.Event | None:
        """What the call at this position in the step must wait for, if anything."""
        return self._slices[position // self._slice_size] if self._slices else None

    async def begin(self) -> None:
        for number, may_begin in enumerate(self._slices):
            may_begin.set()
            await asyncio.sleep(0)  # The slice's calls begin here, and would otherwise use up the pause.
            if number * self._slice_size in self.pauses_at:
                await let_others_go()


def _has_only_plain_reads(step: Step, context: RunContext) -> bool:
    policy, directory = context.asked.caller.policy, context.services.directory
    targets = {item.target for item in step.started if isinstance(item, Request)}
    tools = (directory.peek(*target) if target else None for target in targets)
    return bool(targets) and all(tool and policy.is_read(tool) and policy.verdict(tool) != "ask" for tool in tools)
