"""The requests that depend on nothing outside the run. They spend no budget, and are not recorded."""

from msgspec.structs import replace

from callsheet.core.problems import CallRefused, Problem, RunEnded
from callsheet.runs.answers import Answers
from callsheet.runs.context import RunContext
from callsheet_sandbox.seam import Answer, Request

INSTANT_OPS = frozenset({"emit", "retry.guards", "retry.spared"})
MAX_REFUSED_EMITS = 200


class InstantFunctions:
    def __init__(self, context: RunContext, answers: Answers) -> None:
        self._context, self._answers = context, answers
        self._refused_emits = 0

    def answer(self, request: Request) -> Answer:
        """Raises RunEnded."""
        if request.op == "emit":
            return self._emit(request)
        if request.op == "retry.spared":
            self._context.log.writes_spared_by_retry += 1
            return Answer(request.id)
        return Answer(request.id, "true" if self._must_not_repeat(request) else "false")

    def _emit(self, request: Request) -> Answer:
        try:
            if request.problem is not None:
                raise CallRefused(Problem("invalid_args", f"Nothing was emitted: {request.problem}"))
            self._context.report.blocks.emit(next(iter(request.args), None))
        except CallRefused as error:
            self._refused_emits += 1
            if self._refused_emits > MAX_REFUSED_EMITS:
                raise RunEnded(replace(error.problem, line=request.line)) from None
            return self._answers.failure(request, error.problem)
        return Answer(request.id)

    def _must_not_repeat(self, request: Request) -> bool:
        """Whether `retry` has to guard calls to this tool. One that is not known yet may be a write."""
        match request.args:
            case [str(connector), _] if self._context.is_saved(connector):
                return False  # Its own calls are guarded one by one.
            case [str(connector), str(name)] if tool := self._context.services.directory.peek(connector, name):
                policy = self._context.asked.caller.policy
                return not policy.is_read(tool) and not policy.may_repeat(tool.address)
        return True
