"""A run's calls of saved programs, the versions that its record keeps, and saving its own.

Such a call reaches no connector. Its answer is the program's code, which the sandbox runs in the caller's own isolate,
so all that the program does is the run's own. That answer depends only on the run's shelf, and is not recorded unless
a person had to approve it. The record keeps each program that was called instead, as it keeps the run's own code.
"""

import asyncio

from callsheet.catalog.names import member
from callsheet.catalog.tool import Tool
from callsheet.core.problems import CallRefused, Problem, RunEnded, quoted
from callsheet.core.text import dumps
from callsheet.programs.program import CONNECTOR, SavedProgram, decode_program, encode_program
from callsheet.programs.shelf import Shelf
from callsheet.programs.stored import NotSaved
from callsheet.rules.next_step import Step
from callsheet.runs.answers import Answers
from callsheet.runs.budget import Budget
from callsheet.runs.context import RunContext
from callsheet.runs.refusals import check_arguments, denial_of, error_for
from callsheet.runs.rulings import by_policy
from callsheet.store.base import StoreError
from callsheet_sandbox.seam import Answer, Request, SavedCode

_FIELD = "saved:"


def _keep_on_record(context: RunContext, program: SavedProgram) -> None:
    if context.keeps_entries and not context.journal.fields.get(_FIELD + program.name):
        context.journal.set_fields({_FIELD + program.name: encode_program(program)})


async def load_shelf(context: RunContext) -> Shelf:
    """A resume runs the versions that are on record, unless it was given code. Either way it says what has changed."""
    if context.shelf is not None:
        return context.shelf
    fields = (
        (name.removeprefix(_FIELD), text) for name, text in context.journal.fields.items() if name.startswith(_FIELD)
    )
    recorded = {name: decode_program(name, text) for name, text in fields if text}
    shelf = await context.services.shelves.of(context.asked.caller.name)
    changed = [
        name for name, old in recorded.items() if (new := shelf.programs.get(name)) is None or new.code != old.code
    ]
    if changed and shelf.failure is None:
        addresses = quoted(", ".join(recorded[name].address for name in changed))
        if context.has_given_code:
            context.journal.set_fields({_FIELD + recorded.pop(name).name: None for name in changed})
            context.asking.withdraw_approvals()
            outcome = "This run was given code, so it used what is saved now. Earlier approvals no longer count."
        else:
            outcome = "This run used the version on record. To use what is saved now, pass `code` beside `resume`."
        context.report.warn("program_changed", f"Since the earlier run, {addresses} was changed or removed. {outcome}")
    context.shelf = shelf.overlaid_with(recorded) if changed and recorded else shelf
    return context.shelf


async def check_name(context: RunContext) -> None:
    """Before anything runs, since the agent would otherwise have to run it again for another name. Raises RunEnded."""
    asked = context.asked
    if asked.save is None or asked.plan or asked.is_later_leg:
        return
    try:
        await context.services.shelves.check_name(
            asked.caller.name, asked.save, asked.code, may_replace=not asked.read_only
        )
    except NotSaved as refusal:
        raise RunEnded(Problem("invalid_args", f"{refusal} Nothing was run."), run=asked.resume) from None


async def save(context: RunContext, deadline: float) -> str | None:
    """Gives how a program calls it. What stands in the way is only a warning, since the run's work is done."""
    asked = context.asked
    if asked.plan and asked.save is not None:
        context.report.warn("not_saved", "A plan saves nothing. Pass `save` again when you apply it.")
    if (name := asked.save) is None or asked.plan:
        return None
    program = SavedProgram.from_run(name, asked.code, asked.inputs_json, is_read_only=asked.read_only)
    try:
        async with asyncio.timeout_at(deadline):
            await context.services.shelves.save(asked.caller.name, program, may_replace=not asked.read_only)
    except (NotSaved, StoreError) as error:
        context.report.warn("not_saved", f"The run succeeded, but its program was not saved. {error}")
    except TimeoutError:
        context.report.warn(
            "not_saved", "The run succeeded, but the store was too slow to say if its program is saved."
        )
    else:
        context.log.note_program(name)
        return f"tools.{CONNECTOR}{member(name)}"
    return None


class SavedCalls:
    """It serves one pass through the program."""

    def __init__(self, context: RunContext, answers: Answers, call_budget: Budget) -> None:
        self._context, self._answers = context, answers
        advice = "Have the saved program take the whole list, so that it is called once."
        self._budget = call_budget.like("calls of saved programs", advice)

    def is_one(self, request: Request) -> bool:
        return bool(request.target) and self._context.is_saved(request.target[0])

    def needs_approval(self, request: Request) -> bool:
        """Whether policy says that a person must approve this call itself."""
        tool = self._shelf.tool_set.tools.get(request.target[1])
        if tool is None or by_policy(self._context, tool, request.args).verdict != "ask":
            return False
        _keep_on_record(self._context, self._shelf.programs[tool.name])  # This version is the one to be approved.
        return True

    def tool_of(self, request: Request) -> Tool:
        """Raises CallRefused."""
        return self._shelf.tool_named(request.target[1])

    def answer(self, request: Request) -> Answer:
        """Raises RunEnded."""
        try:
            self._budget.spend()
        except CallRefused as refusal:
            return self._answers.failure(request, refusal.problem)
        return self._started(request)

    def after_approval(self, request: Request, answer: Answer) -> Answer:
        """The answer to any recorded call, or the program if that call was a person's approval of one.

        A plan lists that call and runs the program too, so that the person decides on it together with its writes.
        """
        return self._started(request) if self.is_one(request) and not answer.failed else answer

    def _started(self, request: Request) -> Answer:
        try:
            program, inputs = self._checked(request)
        except CallRefused as refusal:
            return self._answers.failure(request, refusal.problem)
        _keep_on_record(self._context, program)
        self._context.log.note_program(program.name)
        started = dumps({"address": program.address, "inputs": inputs})
        return Answer(request.id, started, runs=SavedCode(program.address, program.code))

    @property
    def _shelf(self) -> Shelf:
        assert self._context.shelf is not None
        return self._context.shelf

    def _checked(self, request: Request) -> tuple[SavedProgram, dict[str, object]]:
        """Raises CallRefused."""
        context, tool = self._context, self.tool_of(request)
        if (ruling := by_policy(context, tool, request.args)).verdict == "deny":
            raise CallRefused(denial_of(tool, ruling))
        if context.asked.read_only and not context.asked.plan and not ruling.is_read:
            raise error_for(Step.REFUSE_WRITE, tool, ruling)
        if request.op != "tool":
            message = f"{tool.address} has no .raw, .file, .pages or .all, since it is a program. Call it as it is."
            raise CallRefused(Problem("invalid_args", message, tool.address))
        program = self._shelf.programs[tool.name]
        inputs = check_arguments(tool, request, context.stand_ins, program.may_read)
        described = tool.input_schema.get("properties", {}).items()
        return program, {name: p["default"] for name, p in described if "default" in p} | inputs
