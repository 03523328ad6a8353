"""Puts in a run's summary what it leaves for somebody to deal with: its stop, and its writes that were not made."""

from callsheet.core.problems import Problem
from callsheet.records.log_shapes import Stop, stop_in
from callsheet.rules import passed_over
from callsheet.rules.entry import Entry
from callsheet.runs.context import RunContext


def note_in_summary(context: RunContext, error: Problem | None) -> None:
    summary, terms, entries = context.log.summary, context.terms, list(context.journal.entries.values())
    unmade = (
        [] if context.asked.plan else [each for each in passed_over.unmade(entries) if _is_a_failure(context, each)]
    )
    summary.unmade, summary.stop = len(unmade), _stop_of(context, error)
    summary.may_repeat_all = bool(summary.writes) and not any(map(terms.stands, entries))
    if unmade and error is None:
        following = terms.epoch.number + 1
        on_resume = terms.replaced(epoch=terms.epoch.replaced(number=following, resumed_in=following))
        wanted = passed_over.wanted_again(entries, on_resume)[0]
        summary.unmade_to_resend = sum(each.number in wanted for each in unmade)


def _is_a_failure(context: RunContext, entry: Entry) -> bool:
    """A conflict is a stop, and a refusal is somebody's wish. A call to a tool that nobody knows may be a read."""
    if entry.status == "failed":
        return True
    error = entry.outcome.value() if entry.outcome else None
    is_meant = isinstance(error, Problem) and error.code in ("denied", "write_refused")
    is_known = context.catalog.tool_at(entry.name) is not None
    return is_known and not (is_meant or entry.conflict or context.asked.read_only)


def _stop_of(context: RunContext, error: Problem | None) -> Stop | None:
    if (stop := stop_in(error)) is None:
        return None
    if (repeat := context.report.repeat) is not None and stop.reason == "repeat":
        runs = dict.fromkeys([repeat.latest.run, *(chain.latest.run for chain in repeat.chains)])
        write_digest = repeat.writes[0].digest if repeat.writes else ""
        return stop.replaced(repeats=tuple(runs), write_digest=write_digest, request_digest=context.request_digest)
    return stop if context.journal.is_open else stop.replaced(resume=context.asked.resume, undo=context.asked.undo)
