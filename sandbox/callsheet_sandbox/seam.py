"""What crosses between the host and a sandbox.

A run is a series of rounds in lock step. The host starts a program or delivers answers; the guest runs until its
microtasks are drained, and replies with a `Step`. Nothing happens in the guest between rounds. The host owns the
clock, the timers and the order of answers, which is what lets it replay a run exactly.

Every `*_json` field is valid JSON text that can be encoded as UTF-8: a lone surrogate is written as an escape.
"""

from enum import IntEnum
from typing import Any, Literal

from msgspec import Struct, structs

Op = Literal[
    "tool",  # target: (connector, tool) as the program spelled them; args: the arguments object, `{}` for none
    "tool.raw",  # the same
    "tool.file",  # the same
    "tool.page",  # the same; guest/pages.js describes the answer
    "search",  # for this and all below, the target is empty and args is the array of the function's arguments
    "describe",
    "results.get",
    "results.keep",
    "resources.list",
    "resources.read",
    "resources.file",
    "emit",
    "files.text",
    "files.bytes",  # The answer is base64.
    "files.create",  # args: a text or base64, whether it is a text, and the options
    "retry.guards",  # args: a connector and a tool; whether `retry` must keep a call to it from repeating
    "retry.spared",  # `retry` has answered a write from an earlier attempt
]

FailureCode = Literal[
    "syntax_error", "runtime_error", "invalid_output", "stalled", "memory_exceeded", "sandbox_crashed"
]


class Names(Struct, frozen=True):
    """What `Object.keys` shows of `tools`. A worker is sent the text only when `version` is new to it."""

    version: int
    names_json: str  # {"tools": {"connector": ["tool", ...]}, "aliases": {"alias": "connector"}}


class Clock(Struct, frozen=True):
    """The time as the guest sees it for one round."""

    now_ms: int  # since the epoch
    remaining_ms: int  # until the deadline, so that `retry` can give up early
    draws: tuple[int, int] = (0, 0)  # The guest skips random numbers and ids until it has drawn this many of each.


class Program(Struct, frozen=True):
    code: str
    inputs_json: str
    seed: str  # 64 hex digits, or 32 in an old record; fixes `Math.random` and `crypto.randomUUID`
    clock: Clock
    names: Names
    max_requests: int = 2**31  # The host ends a run before this many, so the guest need not gather more.
    saved_library: frozenset[str] = frozenset()  # the library's names in the saved programs that it could call


class SavedCode(Struct, frozen=True):
    address: str
    code: str


class Page(Struct, frozen=True):
    """Which page of which list a request is for."""

    list: int
    number: int  # as the host gave it, and 0 for the first
    is_for_all: bool  # The program called `all`, not `pages`.


class Request(Struct, frozen=True):
    """Something the program asked of the host. Requests and timers share one series of ids."""

    id: int
    op: Op
    target: tuple[str, ...]
    args_json: str  # empty if there is a problem
    args: Any = None  # the same, parsed
    line: int | None = None
    problem: str | None = None  # why the arguments are not JSON or are too large, with the path and the fix
    skips_schema: bool = False  # The program called the tool's `unchecked`.
    page_url: str | None = None  # for a page that is asked for by its address
    site: str = ""  # It is the same for all the requests of one call in the code.
    page: Page | None = None

    def with_args(self, args: Any) -> "Request":
        return structs.replace(self, args=args)


class Timer(Struct, frozen=True):
    """A wait that the host ends with an empty `Answer`. Each tick of an interval is a new timer."""

    id: int
    delay_ms: int


class Effect(IntEnum):
    """What `retry` needs to know of a call that has been answered."""

    NONE = 0
    STANDS = 1  # a write that was applied, or may have been
    REPEATABLE = 2  # such a write, to a tool that policy lets repeat


class Answer(Struct, frozen=True):
    id: int
    value_json: str = ""  # empty for `undefined`
    failed: bool = False  # the value is then an error's fields, and the promise rejects with an `Error` that has them
    effect: Effect = Effect.NONE
    is_stand_in: bool = False  # the value is then the prefix of its markers
    runs: SavedCode | None = None  # the value is then its address and inputs, and the call gives what it returns


class Thrown(Struct, frozen=True):
    """A reason that a promise was rejected with."""

    message: str
    line: int | None = None
    request_id: int | None = None  # set if this is a failed answer's own error, or has one among its causes
    wrapped: bool = False  # the program's own error, with the answer's as a cause
    hint: str | None = None
    needs_result: bool = False  # it did with a stand-in what only the real result allows
    saved_place: tuple[str, int | None] | None = None  # the saved program that it came out of, and the line there


class Returned(Struct, frozen=True):
    """The program returned, and the work that it started has drained."""

    value_json: str
    value: Any  # the same, parsed
    rejections: tuple[Thrown, ...] = ()  # unobserved, in order of creation
    rejections_dropped: int = 0
    timers_dropped: int = 0


class Failed(Struct, frozen=True):
    code: FailureCode
    thrown: Thrown


class Step(Struct, frozen=True):
    """What the guest did in one round. With no outcome, it waits on at least one request or timer."""

    started: tuple[Request | Timer, ...] = ()  # in the order that the program made them
    cleared: tuple[int, ...] = ()  # timers of earlier rounds that are no longer wanted
    listed: tuple[str, ...] = ()  # connectors whose tools the program enumerated
    outcome: Returned | Failed | None = None
    draws: tuple[int, int] = (0, 0)  # how many random numbers and ids it has drawn so far


class PoolLimits(Struct, frozen=True):
    memory_mb: int = 256
    max_value_bytes: int = 33_554_432  # one call's arguments, or the returned value
    max_log_bytes: int = 20_000
    max_concurrent_runs: int = 16
    max_runs_per_owner: int = 16
    max_queued_runs: int = 64
    queue_timeout_ms: int = 5_000


class PoolStats(Struct, frozen=True):
    running: int
    queued: int
    workers: int


class Protection(Struct, frozen=True):
    """One layer of a worker's confinement, as a live worker reports it."""

    name: str
    active: bool
    detail: str  # why not, if it is not active


class Overloaded(Exception):
    """No run was admitted. The message names the setting."""

    def __init__(self, message: str, retry_after_ms: int) -> None:
        super().__init__(message)
        self.retry_after_ms = retry_after_ms
