"""The errors of calls that are not sent, and the check of a call's arguments."""

from collections.abc import Callable
from itertools import filterfalse, islice
from typing import Any

import jsonpointer

from callsheet.catalog.defaults import with_defaults
from callsheet.catalog.file_arguments import may_hold_files, placeholder_for, with_files_as
from callsheet.catalog.signatures import signature
from callsheet.catalog.tool import Tool
from callsheet.catalog.validation import MAX_ISSUES, NO_SUCH_PROPERTY, unlisted_issue
from callsheet.catalog.wire_values import as_declared
from callsheet.core.policy import OUTBOUND, Ruling, reason_of
from callsheet.core.problems import CallRefused, Problem, RunEnded, quoted
from callsheet.core.text import dumps
from callsheet.rules.entry import Entry
from callsheet.rules.next_step import Step
from callsheet.rules.stand_ins import StandIns
from callsheet.rules.stops import cannot_resume
from callsheet.runs.asking import approval_required
from callsheet_sandbox.seam import Request

_CORRECT_THE_ARGUMENTS = (
    "Correct the arguments as `issues` says. Only if the schema itself is wrong, call the tool's .unchecked(args), "
    "which skips this check."
)
_WHERE_FILES_GO = "A file goes where {base64} or a string of base64 is taken. For text, pass await files.text(file)."
CANCELLED = Problem("cancelled", "The run was cancelled.")
STOPPED = Problem("cancelled", "The run was stopped, by a person or by wait_for_run.")
GONE_BACK = Problem("interrupted", "The store may have gone back in time, so the job was not taken up.")
SUPERSEDED = cannot_resume("already_resumed", "Another run has taken over this run's record, so this one has stopped.")


def denial_of(tool: Tool, ruling: Ruling, miss: str = "") -> Problem:
    hint = "Do not try it another way. Tell the person, who can change `policy` in Callsheet's config."
    why = reason_of(ruling.rule) or miss
    message = f"Policy denies {'this call to ' * bool(why)}{tool.address}. {why}".strip()
    return Problem("denied", message, tool.address, hints=(hint,), details={"rule": ruling.rule} if ruling.rule else {})


def outbound_in_a_plan(tool: Tool, line: int | None) -> Problem:
    return Problem("runtime_error", f"{tool.address} needs a person's approval. {reason_of(OUTBOUND)}", line=line)


def error_for(step: Step, tool: Tool, ruling: Ruling, miss: str = "") -> CallRefused | RunEnded:
    """`miss` says which rule came closest to letting the call through."""
    name = tool.address
    match step:
        case Step.CHANGE_PLAN:
            return RunEnded(Problem("plan_changed", f"This call to {name} is not in the plan, so it was not sent."))
        case Step.REFUSE_WRITE if ruling.rule == OUTBOUND:
            message = f"{name} was not called, since this run may only read. {reason_of(OUTBOUND)}"
            hint = (
                "Use execute_code, where a person approves it. A URL that stands whole in a result needs no approval."
            )
            return CallRefused(Problem("write_refused", message, name, hints=(hint,), details={"rule": OUTBOUND}))
        case Step.REFUSE_WRITE if miss:
            message = f"This call to {name} counts as a write, and this run may not write. {miss}"
            hint = "Use execute_code. SQL counts as a read only if it is one SELECT that calls only common functions."
            return CallRefused(Problem("write_refused", message, name, hints=(hint,)))
        case Step.REFUSE_WRITE:
            message = f"{name} is not known to be read-only, and this run may not write."
            hint = "Use execute_code. If the tool only reads, the person can list it under `policy.read`."
            return CallRefused(Problem("write_refused", message, name, hints=(hint,)))
        case Step.BEGIN_A_RECORD:
            return RunEnded(approval_required(name, ruling.rule))
        case Step.REFUSE_TWIN:
            message = f"An identical call to {name} may already have happened, so this one was not sent."
            hint = "A program may make it again only after a read that checks whether it happened."
            return CallRefused(Problem("outcome_unknown", message, name, hints=(hint,)))
        case Step.REFUSE_RESEND:
            return CallRefused(Problem("denied", "Policy now asks a person about it, so it was not sent again."))
    return CallRefused(denial_of(tool, ruling, miss))


def still_unknown(entry: Entry, cause: Problem) -> Problem:
    message = f"{entry.name} may or may not have happened, and its idempotency key did not settle that: {cause.message}"
    hint = (
        f'Resume again once that is mended. Or check with a read, and say what you found in settle: {{"{entry.write_id}'
        '": "applied"}; "failed" sends it anew.'
    )
    return Problem("outcome_unknown", message, entry.name, hints=(hint,), details=cause.details)


def check_paging(tool: Tool, *, is_write: bool) -> None:
    """Raises CallRefused."""
    if is_write:
        message = (
            f"{tool.address} counts as a write, which .all or .pages would make once for each page. It was not called."
        )
        hint = "If it only reads, the person can list it under `policy.read`."
        raise CallRefused(Problem("invalid_args", f"{message} {hint}", tool.address))


def check_arguments(
    tool: Tool, request: Request, stand_ins: StandIns | None = None, also_takes: Callable[[str], bool] | None = None
) -> dict[str, Any]:
    """The arguments to send. In a plan, whatever holds a stand-in is checked only when the plan is applied.

    `also_takes` tells the arguments that are used although the schema does not list them. Raises CallRefused.
    """
    if request.problem is not None:
        raise CallRefused(Problem("invalid_args", f"{tool.address} was not called: {request.problem}", tool.address))
    if also_takes is None and may_hold_files(request.args_json):
        return _check_with_files(tool, request, stand_ins)
    args: dict[str, Any] = request.args
    issues, strangers = [{"path": "", "code": "type", "expected": "object"}], list[str]()
    if isinstance(args, dict):
        issues = [] if request.skips_schema else tool.checker.issues(args)
        if issues:
            args = with_defaults(args, tool.input_schema)
            issues = _issues_on_the_wire(tool, args) if args != request.args or tool.method else issues
        if not request.skips_schema and (strangers := tool.listed_names.strangers_in(args)):
            strangers = list(islice(filterfalse(also_takes, strangers) if also_takes else strangers, MAX_ISSUES))
            unlisted = [unlisted_issue(name) for name in strangers]
            issues = [*unlisted, *(issue for issue in issues if issue not in unlisted)][:MAX_ISSUES]
    if stand_ins is not None:
        issues = [issue for issue in issues if not _concerns_a_stand_in(issue, request.args, stand_ins)]
    if not issues:
        return args
    faults = "; ".join(f"{issue['path'] or 'args'}: expected {issue['expected']}" for issue in issues)
    message = f"The arguments do not fit {tool.address}, so it was not called. {faults}."
    nearest = tuple(tool.listed_names.nearest(strangers[0])) if strangers else ()
    if nearest:
        message += f" The nearest that it takes: {quoted(', '.join(nearest))}."
    hints = (*[_CORRECT_THE_ARGUMENTS] * isinstance(args, dict), signature(tool, None))
    raise CallRefused(
        Problem("invalid_args", message, tool.address, hints=hints, issues=tuple(issues), suggestions=nearest)
    )


def _check_with_files(tool: Tool, request: Request, stand_ins: StandIns | None) -> dict[str, Any]:
    args = with_files_as(request.args, tool.input_schema, placeholder_for)
    try:
        checked = check_arguments(tool, request.with_args(args), stand_ins, lambda _: False)
    except CallRefused as refusal:
        raise CallRefused(refusal.problem.replaced(hints=(_WHERE_FILES_GO, *refusal.problem.hints))) from None
    return {**checked, **request.args}


def _issues_on_the_wire(tool: Tool, args: dict[str, Any]) -> list[dict[str, str]]:
    """A body that is given as text, under a type that the program has chosen, is the server's to judge."""
    issues = tool.checker.issues(as_declared(args, tool.input_schema, tool.sent_as_text))
    is_verbatim = isinstance(args.get("body"), str) and "json" not in str(args.get("Content-Type") or "json")
    return [issue for issue in issues if not (is_verbatim and issue["path"] == "/body")]


def _concerns_a_stand_in(issue: dict[str, str], args: object, stand_ins: StandIns) -> bool:
    if issue["expected"] == NO_SUCH_PROPERTY:
        return stand_ins.are_in(issue["path"])
    value = args
    for step in map(jsonpointer.unescape, issue["path"].split("/")[1:]):
        if isinstance(value, dict) and step in value:
            value = value[step]
        elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            return False
    return stand_ins.are_in(dumps(value))
