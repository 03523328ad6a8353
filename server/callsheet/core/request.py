"""What the gateway is asked to run, and what it gives back."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct, field

from callsheet.core.policy import Caller
from callsheet.core.values import Value

Decision = Literal["call", "tool", "decline", "dismiss"]  # "tool" approves that tool for the rest of the run
Settled = Literal["applied", "failed"]


class Question(Struct, frozen=True):
    """A call that needs a person's approval, or a whole plan."""

    tool: str
    args_json: str
    plan_summary: str | None = None
    changes: str = ""  # that one call would make, as lines of text
    rule: str = ""  # that asks about it, if one does


Ask = Callable[[Question], Awaitable[Decision]]

Elicitation = Mapping[str, Any]  # A server's own question, as MCP's `elicitation/create` carries it.
Answer = Mapping[str, Any]  # The person's `action`, and any `content`.
# It takes a question of the run with this id to a person, and gives None if that has failed. Raises RequestEnded.
Relay = Callable[[str, Elicitation], Awaitable[Answer | None]]


class RequestEnded(Exception):
    """The request that a question was put through has ended with no answer, so another may still get one."""


class Inquiry(Struct, frozen=True):
    """Servers' questions that go back in place of an envelope, while their run goes on."""

    run: str
    questions: Mapping[str, Elicitation]  # by id


class Pause(Struct, frozen=True):
    """Questions that go back in place of an envelope. The client sends the same request again, with its answers."""

    state: str
    questions: Mapping[str, Question]


class Continuation(Struct, frozen=True):
    state: str  # from the `Pause`
    decisions: Mapping[str, Decision]

    @property
    def run(self) -> str:
        return self.state.partition(".")[0]


class JobLeg(Struct, frozen=True):
    """Makes a run one stretch of a job, under the job's id and limits."""

    run: str
    goes_on: bool = False  # from the job's own record
    follows_decision: bool = False  # of a person, who may have taken hours
    after_epoch: int = 0  # that this gateway last held, if the job has not come from another


class WaitRequest(Struct, frozen=True):
    run: str | None  # None lists the caller's jobs
    wait_ms: int | None = None
    cancel: bool = False
    question_modes: frozenset[str] = frozenset()  # This and the next are as for a run.
    relay: Relay | None = None


class RunRequest(Value, frozen=True):
    caller: Caller
    code: str  # empty for the code on record
    inputs_json: str = "{}"
    timeout_ms: int | None = None
    read_only: bool = False
    resume: str | None = None
    ask: Ask | None = None  # reaches a person while the run waits
    may_pause: bool = False  # the client can reach a person only between requests
    continuation: Continuation | None = None
    question_modes: frozenset[str] = (
        frozenset()
    )  # Of "form" and "url", the servers' questions that the client can show.
    relay: Relay | None = None  # With modes and no relay, it can show them only between requests.
    settle: Mapping[int, Settled] = field(default_factory=dict)  # by the id of an unknown write
    overrides: tuple[str, ...] = ()  # the tokens of the stops that it may pass
    cancel_key: str | None = None  # under which any replica notes that the request was cancelled
    client: str | None = None  # the name that the MCP client gives itself
    background: bool = False
    plan: bool = False
    undo: str | None = None  # the run to make a plan against
    save: str | None = None  # the name to keep the program under, if it succeeds
    job: JobLeg | None = None

    @property
    def earlier_run(self) -> str | None:
        """The run whose record it goes on from."""
        if self.job is not None and self.job.goes_on:
            return self.job.run
        return self.continuation.run if self.continuation else self.resume

    @property
    def is_later_leg(self) -> bool:
        """Whether it goes on from a record without the agent having resumed it."""
        return self.continuation is not None or (self.job is not None and self.job.goes_on)


class Result(Value, frozen=True):
    ok: bool
    envelope_json: str
    blocks: Sequence[Mapping[str, Any]] = field(default=())
    pause: Pause | None = None
    code: str | None = None  # of its error
    is_final: bool = True  # False if it only says that a job goes on
    inquiry: Inquiry | None = None
