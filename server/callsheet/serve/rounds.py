"""Counts the times that one stateless call has come back with answers. The count travels in its `requestState`."""

import re

import mcp_types as types

# The official SDKs give up after ten, and drop the result. Asking for roots can take one, and so can a large answer.
_MOST_ROUNDS = 8
_COUNTED = re.compile(r"(.*)~([0-9]{1,4})", re.DOTALL)


class Rounds:
    def __init__(self, state: str | None) -> None:
        counted = _COUNTED.fullmatch(state or "")
        self.state: str | None = counted[1] if counted else state
        self._count = int(counted[2]) if counted else 0

    @property
    def are_spent(self) -> bool:
        return self._count >= _MOST_ROUNDS

    def counting(self, result: types.InputRequiredResult) -> types.InputRequiredResult:
        return result.model_copy(update={"request_state": f"{result.request_state}~{self._count + 1}"})
