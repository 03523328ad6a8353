"""The one shape of every error, and how it is made to fit its bound."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

from msgspec import field

from callsheet.core.text import clip, masked_value, size_of
from callsheet.core.values import Value
from callsheet.store.base import StoreError
from callsheet_connectors import outcomes
from callsheet_sandbox.seam import FailureCode

HostCode = Literal[
    "unknown_tool",
    "budget_exceeded",
    "write_refused",
    "denied",
    "approval_required",
    "code_too_large",
    "deadline_exceeded",
    "cancelled",
    "interrupted",
    "plan_changed",
    "conflict",
    "incomplete_list",
    "unexpected_change",
    "resume_failed",
    "internal_error",
    "overloaded",
]
Code = outcomes.Code | FailureCode | HostCode

RETRYABLE: frozenset[Code] = frozenset({"rate_limited", "timeout", "unavailable", "overloaded"})
MAX_ERROR_BYTES = 3_700
MAX_MESSAGE_BYTES = 2_000
MAX_QUOTED_BYTES = 200  # a name or a handle that the caller wrote, repeated in a message


class Problem(Value, frozen=True):
    code: Code
    message: str
    tool: str | None = None
    line: int | None = None
    hints: tuple[str, ...] = ()  # most needed first; joined into `hint`
    retry_after_ms: int | None = None
    issues: tuple[Mapping[str, Any], ...] = ()
    suggestions: tuple[str, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    replayed: bool = False  # from a record, so that trying again gives the same

    def hinting_first(self, hint: str) -> "Problem":
        return self.replaced(hints=(hint, *self.hints))

    def masked(self, mask: Callable[[str], str]) -> "Problem":
        """A stop's token and reason stay as they are, since they are passed back."""
        quoting = {
            name: masked_value(self.details[name], mask) for name in self.details.keys() - {"override", "reason"}
        }
        texts = {"message": mask(self.message), "hints": tuple(map(mask, self.hints))}
        return self.replaced(details={**self.details, **quoting}, **texts)

    def fields(self) -> dict[str, Any]:
        """The error as programs and agents see it. An optional part that does not fit is dropped whole."""
        shown: dict[str, Any] = {
            "code": self.code,
            "message": clip(self.message, MAX_MESSAGE_BYTES),
            "retryable": self.code in RETRYABLE and not self.replayed,
            **({"replayed": True} if self.replayed else {}),
        }

        def offer(name: str, value: object) -> None:
            if size_of(shown | {name: value}) <= MAX_ERROR_BYTES:
                shown[name] = value

        for name, number in (("line", self.line), ("retryAfterMs", None if self.replayed else self.retry_after_ms)):
            if number is not None:
                offer(name, number)
        if self.tool is not None and size_of(self.tool) <= 512:
            offer("tool", self.tool)
        for hint in self.hints[:1]:
            offer("hint", hint)
        for name, parts in (("issues", self.issues), ("suggestions", self.suggestions)):
            for part in parts:
                offer(name, [*shown.get(name, ()), part])
        for hint in self.hints[1:]:
            offer("hint", f"{shown['hint']}\n{hint}" if "hint" in shown else hint)
        for name, detail in self.details.items():
            offer("details", shown.get("details", {}) | {name: detail})
        return shown

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> "Problem":
        return cls(
            fields["code"],
            fields["message"],
            tool=fields.get("tool"),
            line=fields.get("line"),
            hints=(fields["hint"],) if "hint" in fields else (),
            retry_after_ms=fields.get("retryAfterMs"),
            issues=tuple(fields.get("issues", ())),
            suggestions=tuple(fields.get("suggestions", ())),
            details=fields.get("details", {}),
        )

    @classmethod
    def from_failure(cls, failure: outcomes.Failure, tool: str | None) -> "Problem":
        return cls(
            failure.code,
            failure.message,
            tool=tool,
            hints=(failure.hint,) if failure.hint else (),
            retry_after_ms=failure.retry_after_ms,
            details=failure.details,
        )

    @classmethod
    def from_store(cls, error: StoreError, consequence: str) -> "Problem":
        code: Code = "unavailable" if error.passing else "internal_error"
        return cls(code, f"{consequence} {error}", hints=(error.fix,), retry_after_ms=1000 if error.passing else None)


class CallRefused(Exception):
    """A call fails with this problem, which the program can catch."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.code)
        self.problem = problem


class RunEnded(Exception):
    """The whole run fails with this problem. `run` is the one to resume, if the problem itself decides that."""

    def __init__(self, problem: Problem, *, run: str | None = None) -> None:
        super().__init__(problem.code)
        self.problem, self.run = problem, run


def code_too_large(size: int, limit: int) -> Problem:
    hint = "Have the program fetch its data, or keep the data with results.keep and pass the handle."
    message = f"The code and inputs are {size:,} bytes, over the limit of {limit:,} (limits.maxCodeBytes)."
    return Problem("code_too_large", message, hints=(hint,))


def quoted(text: str) -> str:
    return clip(text, MAX_QUOTED_BYTES)
