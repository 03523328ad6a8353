"""Turns how a program ended into the error that the agent reads. A hint opens with the next step."""

import json
import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice

from callsheet.catalog.names import Spellings, member
from callsheet.catalog.shapes import shape_of
from callsheet.catalog.signatures import shape_text
from callsheet.catalog.tool import Tool
from callsheet.core.allowance import Allowance
from callsheet.core.digests import digest_of
from callsheet.core.problems import Problem
from callsheet.core.text import clip, dumps
from callsheet.history.plan_text import overview_of
from callsheet.rules.entry import Entry
from callsheet.rules.plan import Approval
from callsheet.rules.stand_ins import StandIns
from callsheet.runs.report import Report
from callsheet.runs.server_text import inner_text_hint, text_hint
from callsheet_connectors.jsontext import sample_of
from callsheet_sandbox.seam import Failed, FailureCode, Thrown

_UNDEFINED = re.compile(r"ReferenceError: (\S+) is not defined")
_MANY_CALLS = 8
_OVERVIEW_BYTES = 500
_PARTIAL_BYTES = 400
_SHAPE_LENGTH = 600
_MAX_NAMED_WRITES = 20
_OWN_MESSAGE_BYTES = 512
_LARGE_RESULTS_BYTES = 4 * 2**20
_FAULTS_OF_THE_CODE = (
    *("syntax_error", "runtime_error", "invalid_output", "stalled", "memory_exceeded"),
    *("invalid_args", "unknown_tool", "result_too_large"),
)
_FAULTS_OF_A_CALL = ("tool_error", "not_found", "connector_call_failed")
_USUAL_HINTS = {
    "timeout": "Ask the tool for less, or send it again if it is usually quick.",
    "tool_error": "Mend what the message names. It is the tool's own answer, so the same call would fail again.",
    "not_found": "Check the id or the path with a read that lists them.",
    "internal_error": "Tell the person, who can look in Callsheet's log.",
}


def problem_of(code: FailureCode, thrown: Thrown, report: Report) -> Problem:
    """Only an error that the host itself gave keeps a host's code."""
    own = report.problems.get(thrown.request_id) if code == "runtime_error" and thrown.request_id is not None else None
    if own is None:
        return Problem(code, thrown.message, line=thrown.line, hints=(thrown.hint,) if thrown.hint else ())
    if thrown.wrapped:
        context = clip(thrown.message.replace(own.message, "").strip(" :."), _OWN_MESSAGE_BYTES)
        own = own.replaced(message=f"{context}: {own.message}" if context else own.message)
    return own.replaced(line=thrown.line)


def explained(failed: Failed, report: Report, connectors: Spellings[str], mask: Callable[[str], str]) -> Problem:
    """A program that stumbled has often guessed wrong at a result's shape, so it is shown the real ones."""
    problem = problem_of(failed.code, failed.thrown, report)
    hints = list(problem.hints)
    if (missing := _UNDEFINED.fullmatch(problem.message)) and connectors.get(missing[1]):
        hints.insert(0, f"Write tools.{missing[1]}.<tool>(args): connectors are under `tools`.")
    if problem.code == "memory_exceeded" and report.result_bytes > _LARGE_RESULTS_BYTES:
        hints.insert(
            0, "To move a large result without holding it, get it with the tool's .file(args), and pass that on."
        )
    if problem.code not in ("runtime_error", "invalid_args"):
        return problem.replaced(hints=tuple(hints))
    recent = list(reversed(report.recent_values.items()))
    texts = [text_hint(*report.latest_text, mask)] if report.latest_text is not None else []
    inner = (inner_text_hint(address, *seen, mask) for address, seen in recent)
    hints += [*texts, *islice(filter(None, inner), 1)]
    for address, (value_json, _) in recent if problem.code == "runtime_error" else ():
        with suppress(ValueError):
            hints.append(f"{address} returned (observed): {shape_text(shape_of(sample_of(value_json)), _SHAPE_LENGTH)}")
    return problem.replaced(hints=tuple(hints))


def fingerprint_of(problem: Problem) -> str:
    """The same for a failure that repeats, even if corrected code has moved its line."""
    return digest_of([problem.code, problem.tool, "" if problem.code == "outcome_unknown" else problem.message])


def with_resume_hint(problem: Problem, run: str, unknown_ids: Sequence[int], *, is_listening: bool) -> Problem:
    if problem.replayed:
        return problem.replaced(hints=(f'{problem.hints[0]} Pass resume: "{run}".', *problem.hints[1:]))
    hint = (
        f"{_resume_step(problem, run)} Writes already made are answered from the record. The program is not run "
        f'afresh unless override: "{run}" asks to make them again.'
    )
    if problem.code in _FAULTS_OF_THE_CODE:
        hint += " If one of those must itself change, send new code without `resume`, with only what is left to do."
    if is_listening:
        hint += " A write was still under way. Resuming waits for its answer."
    elif unknown_ids:
        return problem.hinting_first(f"{_settle_advice(unknown_ids)} {hint}")
    if problem.code == "auth_required" and problem.hints:
        return problem.replaced(hints=(f"{problem.hints[0]} {hint}", *problem.hints[1:]))
    return problem.hinting_first(hint)


def _resume_step(problem: Problem, run: str) -> str:
    """What must come before the resume is said first, since an unchanged resume would fail in the same way."""
    resume = f'call execute_code with resume: "{run}"'
    if problem.code in _FAULTS_OF_THE_CODE:
        return f"Correct the code, and {resume} and the whole corrected `code`."
    if problem.code == "auth_required":
        return f"After that, {resume}."
    if problem.code in ("rate_limited", "unavailable"):
        return f"{_wait(problem)}, then {resume}. It needs no code."
    if problem.code in _FAULTS_OF_A_CALL:
        return f"Mend what the message names, then {resume}, with `code` only if that needs correcting."
    return f"To go on, {resume}, and `code` only if it needs correcting."


def _wait(problem: Problem) -> str:
    return f"Wait {math.ceil(problem.retry_after_ms / 1000):,} s" if problem.retry_after_ms else "Wait a moment"


def with_usual_hint(problem: Problem) -> Problem:
    """For a failure that has left nothing to resume, and has no advice of its own."""
    if problem.hints:
        return problem
    if problem.code in ("rate_limited", "unavailable", "overloaded"):
        in_code = " In a program, retry(() => ...) around the call does that." * (problem.tool is not None)
        return problem.hinting_first(f"{_wait(problem)}, then send it again.{in_code}")
    return problem.hinting_first(hint) if (hint := _USUAL_HINTS.get(problem.code)) else problem


def with_no_progress_hint(problem: Problem, run: str, unknown_ids: Sequence[int]) -> Problem:
    if unknown_ids:
        step = f'{_settle_advice(unknown_ids)} It goes beside resume: "{run}".'
    elif problem.replayed:
        step = f'Correct the code as follows, and pass resume: "{run}". Resuming it unchanged cannot help.'
    else:
        step = (
            f'Mend the cause, or correct the code, before you pass resume: "{run}" again. Or send a new program, '
            "without `resume`, that makes only the writes which `receipts` lacks."
        )
    return problem.hinting_first(f"{step} This resume sent no write, and failed just as the run before it did.")


def _settle_advice(unknown_ids: Sequence[int]) -> str:
    example = f'{{"{unknown_ids[0]}": "applied"}}'
    return (
        "First check with a read whether each unknown write in `receipts` happened, and say so by its id, as in "
        f'settle: {example}; "failed" sends it again.'
    )


def with_looks_failed_hint(problem: Problem, run: str, write_id: int) -> Problem:
    hint = (
        f'If this means that the write did nothing, call execute_code with resume: "{run}" and settle: '
        f'{{"{write_id}": "failed"}}, with corrected `code` if the call must change. If it was made, settle it as '
        '"applied". The server did not mark it as an error, so until then it counts as unknown.'
    )
    return problem.hinting_first(hint)


def with_reader_calls(problem: Problem, unknown: Sequence[tuple[Entry, Tool | None]]) -> Problem:
    """For unknown writes, each with its reader."""
    calls = [
        f"write {entry.write_id} with tools{member(reader.connector)}{member(reader.name)}({dumps(entry.thing.key)})"
        for entry, reader in unknown
        if entry.thing is not None and reader is not None
    ]
    return problem.hinting_first(clip(f"Check {', and '.join(calls)}.", _SHAPE_LENGTH)) if calls else problem


def with_data_hint(problem: Problem, run: str) -> Problem:
    go_on = f'call execute_code with resume: "{run}" and override: "{problem.details["override"]}"'
    if problem.code == "conflict":
        hint = (
            f'Tell the person. To keep that edit, correct the code to leave this write out, and pass resume: "{run}". '
            f"Only if the edit is to be overwritten, {go_on}."
        )
    else:
        hint = (
            f'To put the old values back, call execute_read_code with undo: "{run}", and apply that plan. Then send '
            f"the work again, with those fields in each write. Only if they are meant to be erased, {go_on}."
        )
    return problem.replaced(hints=(hint,))


def not_sent_again(failed: Sequence[Entry]) -> str:
    """A write that was settled as failed has been rehearsed, and could not go."""
    ids = ", ".join(str(entry.write_id) for entry in failed[:_MAX_NAMED_WRITES])
    more = f" and {len(failed) - _MAX_NAMED_WRITES:,} more" * (len(failed) > _MAX_NAMED_WRITES)
    said = f"Failed writes that the program had gone on past were not sent again, by id: {ids}{more}."
    if (unsettled := next((entry for entry in failed if not entry.is_settled), None)) is not None:
        return f'{said} To send one, resume with settle: {{"{unsettled.write_id}": "failed"}}.'
    return f"{said} With them it would not make all the recorded writes. Add them to the code after its last write."


def with_key_hint(error: Problem, *, is_only_doubt: bool) -> Problem:
    """With no other write in doubt, the advice to check with a read would only be a detour."""
    hint = "An unknown write that had an idempotency key needs no check: resuming sends it again with that key."
    return error.replaced(hints=(hint, *(() if is_only_doubt and error.code == "outcome_unknown" else error.hints)))


def with_job_hint(problem: Problem, run: str | None, of_job: Allowance, *, comes_first: bool) -> Problem:
    """A failure that says the work is too large or too slow for one request offers to make it a job."""
    if problem.code == "budget_exceeded" and "(limits." in problem.message:
        when, gets = "To do it all", f"{of_job.host_calls.value:,} calls and {of_job.writes.value:,} writes"
    elif problem.code == "deadline_exceeded":
        when, gets = "If the work needs more time", f"{of_job.timeout_ms.value / 1000:,g} s"
    elif problem.code == "timeout":
        when = "If the call needs more time, which no retry gives it"
        gets = f"{of_job.call_timeout_ms.value / 1000:,g} s for each call"
    else:
        return problem
    step = f'call execute_code with resume: "{run}" and' if run else "send the same work again as a program, with"
    offer = f"{when}, {step} background: true. It then runs as a job, which gets {gets}."
    if problem.code == "budget_exceeded" and (bound := of_job.writes.how_to_lift or of_job.host_calls.how_to_lift):
        offer += f" {bound}"
    first, *rest = problem.hints or ("",)
    return problem.replaced(hints=((f"{offer} {first}" if comes_first else f"{first} {offer}").strip(), *rest))


def how_to_apply(plan: Approval) -> str:
    if not plan.calls and plan.cannot:
        return "This takes nothing back, and the writes in `plan.cannot` still stand. Any other has its old value."
    if not plan.calls and plan.undoes:
        return "There is nothing to send, since everything already has its old value."
    if not plan.calls and not plan.partial:
        return "The program makes no writes, so there is nothing to apply."
    hint = f'To make the writes in `plan`, call execute_code with resume: "{plan.run}". None has been sent.'
    if plan.gated:
        hint += " A person is then asked once for all of it."
    if plan.partial:
        hint += " The plan is partial: that also runs the rest of the program, whose writes are not listed."
    if len(plan.calls) >= _MANY_CALLS:
        overview = clip(overview_of(plan.calls).replace("\n", " "), _OVERVIEW_BYTES)
        hint += f" `plan.calls` has only as many as fit. Of all {len(plan.calls):,}: {overview}"
    return hint


def about_a_read(address: str) -> str:
    return (
        f"{address} counts as a write, since its server does not say that it only reads. If it does, the person can "
        "list it under `policy.read`."
    )


def about_a_read_in_plan(address: str) -> str:
    return f"{about_a_read(address)} Until then, run it by itself, and plan the rest with its result in `inputs`."


def with_denial_hint(problem: Problem, run: str) -> Problem:
    hint = (
        "If the rest of the work makes sense without the denied call, correct the code to "
        f'skip that call or catch `denied`, and pass resume: "{run}". No write is repeated, and approvals still hold.'
    )
    return problem.hinting_first(hint)


def why_partial(problem: Problem, stand_ins: StandIns) -> str:
    place = f"Line {problem.line}: " if problem.line else ""
    failed = f"{problem.tool} failed ({problem.code}): " if problem.tool else ""
    return clip(json.loads(stand_ins.shown(dumps(f"{place}{failed}{problem.message}"))), _PARTIAL_BYTES)


def ask_the_person(run: str, page_url: str | None) -> str:
    page = f"the operator page at {page_url}" if page_url else "the page that `callsheet ui` opens"
    return f"Ask the person to run `callsheet approve {run}`, or to use {page}. Do not approve it yourself."


def with_approval_hint(problem: Problem, run: str, waiting: int, page_url: str | None) -> Problem:
    then = f'When they have, call execute_code with resume: "{run}". No earlier write is repeated.'
    hint = f"{ask_the_person(run, page_url)} {then}"
    others = f" {waiting} calls wait in all." if waiting > 1 else ""
    return problem.replaced(message=problem.message + others).hinting_first(hint)
