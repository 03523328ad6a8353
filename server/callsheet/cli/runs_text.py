"""What `callsheet runs` prints for a person."""

import math
import time
from collections.abc import Sequence

from callsheet.cli.terminal import say, table
from callsheet.config.per_caller import LOCAL
from callsheet.core.text import clip, dumps
from callsheet.history import outlook, run_text
from callsheet.history.attention import Items
from callsheet.history.chains import Listing, Work
from callsheet.history.payloads import Excerpt
from callsheet.history.plan_text import change_lines, summary_text
from callsheet.history.run_details import Account, Calls, Stopped, conflict_in
from callsheet.history.run_text import duration_text, size_text, writes_text
from callsheet.records.log_shapes import Row, Summary
from callsheet.rules.plan import Approval

_TOOLS_NAMED = 2
_DIFFED_ARGS_BYTES = 200
_COMMANDS: dict[outlook.Action | None, str] = {
    "settle": "Check, and then: callsheet run --resume {} --settle ID=applied (or ID=failed)",
    "resume": "Or resume it yourself: callsheet run --resume {}",
}


def show_listing(listing: Listing, *, is_narrowed: bool) -> None:
    if listing.work:
        _show_work(listing.work)
    else:
        say("No run matches." if is_narrowed else "No runs yet. Try: callsheet run -e 'return Object.keys(tools)'")
    if listing.older:
        say(f"For older runs, add --before {listing.older}", "dim")


def show_attention(found: Items) -> None:
    rows = [
        [
            item.summary.run,
            _instant(item.summary.began_at),
            item.summary.caller,
            item.shown_standing,
            " ".join(outlook.reasons_of(item)),
        ]
        for item in found.items
    ]
    if rows:
        table(["RUN", "BEGAN", "CALLER", "STATE", "WHY"], rows)
        say("`callsheet runs RUN` says how to go on, and with --dismiss takes it off this list.", "dim")
    else:
        say("Nothing needs attention.")
    if found.older:
        say(f"For older ones, add --before {found.older}", "dim")


def show_account(account: Account, calls: Calls, plan: Approval | None) -> None:
    summary = account.summary
    _show_work([Work([summary], account.standing)])
    say(f"Tools returned {size_text(summary.tool_bytes)}, and {size_text(summary.agent_bytes)} reached the agent.")
    if account.standing == "running":
        say(run_text.progress_text(summary, account.progress))
    if account.can_be_stopped:
        say(f"To stop it: callsheet cancel {summary.run}", "dim")
    if summary.resumed:
        say(f"It resumed {summary.resumed}.")
    if account.successor:
        last, standing = account.chain[-1]
        say(f"It was resumed as {account.successor}. The last run of its chain is {last.run} ({standing}).")
    for note in outlook.notes_of(account):
        say(note.text, "yellow" if note.action else "")
        if summary.caller == LOCAL and (command := _COMMANDS.get(note.action)):  # Only its caller can resume a run.
            say(f"    {command.format(summary.run)}", "dim")
    for event in account.events:
        say(f"{_instant(event.at)}: {event.text}")
    if account.stopped is not None:
        say(f"\nStopped: {outlook.STOP_NAMES[account.stopped.stop.reason]}.", "yellow")
        if account.error is None and account.stopped.message:
            say(account.stopped.message)
        _show_way_past(account.stopped)
    if account.console:
        say("\nIts console:\n" + "\n".join(account.console))
    _show_program(account)
    say()
    if account.rows:
        headings = ["CALL", "AT", "TOOK", "RESULT", "WRITE", "", "SENT", "RECEIVED"]
        table(headings, (_cells_of(row, summary) for row in account.rows))
    else:
        say("It made no calls.")
    _show_details(account, calls)
    if account.can_be_undone and not account.undone_by:
        say(f"\nTo take its writes back: callsheet undo {summary.run}", "dim")
    if plan is not None and plan.calls:
        say(f"\nIts plan:\n\n{summary_text(plan)}")
    if account.can_be_decided:
        say(f"\nTo decide: callsheet approve {summary.run}", "dim")


def _show_details(account: Account, calls: Calls) -> None:
    rows = [row for row in account.rows if calls.arguments_of(row) or calls.note_of(row).message]
    if rows or calls.refused:
        say()
    for row in sorted(rows, key=lambda row: row.write_id or math.inf):
        excerpt, changes, note = calls.arguments_of(row), calls.changes_of(row), calls.note_of(row)
        text = _text_of(excerpt) if excerpt else ""
        text = clip(text, _DIFFED_ARGS_BYTES) if any(change.diff for change in changes or ()) else text
        say(f"Write {row.write_id}, " * bool(row.write and row.write_id) + f"{row.name}: {text}".rstrip())
        for line in () if changes is None else change_lines(changes):
            say(f"    {line}")
        if note.message:
            say(f"    {run_text.result_of(row, account.summary)}: {note.message}", "yellow")
        if word := account.settled.get(row.write_id or 0):
            say(f"    Settled as {word.status}. {outlook.effect_of(word) * (word in account.words)}".rstrip())
        if conflict := conflict_in(account, note):
            _show_way_past(conflict)
    for call in calls.refused:
        say(f"Struck or denied: call {call.id}, {call.tool}: {_text_of(call.args)}")


def _show_way_past(stopped: Stopped) -> None:
    for label, value in outlook.values_of(stopped):
        say(f"    {label}: {dumps(value)}")
    if stopped.holds:
        say(f"    {outlook.way_past(stopped)}")


def _text_of(excerpt: Excerpt) -> str:
    return excerpt.text + "…" * (not excerpt.is_whole)


def _show_work(listed: Sequence[Work]) -> None:
    def cells_of(work: Work) -> list[object]:
        last, tools = work.last, [*(f"saved.{name}" for name in work.programs), *work.tools]
        notes = ["job"] * last.is_job + [f"{len(work.runs)} runs"] * (len(work.runs) > 1)
        more = f" +{len(tools) - _TOOLS_NAMED}" if len(tools) > _TOOLS_NAMED else ""
        return [
            "\n".join([last.run, *notes]),
            _instant(last.began_at),
            f"{last.caller} ({last.client})" if last.client else last.caller,
            work.shown_standing,
            last.code if work.standing == "failed" else None,
            duration_text(work.total("duration_ms")),
            round(work.total("calls")),
            writes_text(work.writes),
            ", ".join(tools[:_TOOLS_NAMED]) + more,
        ]

    table(["RUN", "BEGAN", "CALLER", "STATE", "CODE", "TOOK", "CALLS", "WRITES", "TOOLS"], map(cells_of, listed))


def _show_program(account: Account) -> None:
    error, program = account.error, account.program
    if error is not None:
        say(f"\n{error.code}{f' at line {error.line}' if error.line else ''}: {error.message}", "red")
    if program is None:
        say("\nIts program is not kept. `history.days` in the config keeps programs, errors and writes.", "dim")
        return
    say()
    for number, line in enumerate(run_text.lines_of(program.text), 1):
        has_failed = error is not None and error.line == number
        say(f"{'>' if has_failed else ' '}{number:4}  {line}", "red" if has_failed else "")
    if not program.is_whole:
        say("The rest of the program was not kept.", "dim")


def _cells_of(row: Row, summary: Summary) -> list[object]:
    result, took_ms = run_text.result_of(row, summary), run_text.times_of(row, summary).took_ms
    write = f"{row.write_id or ''} {'' if result == 'in flight' else row.write}".strip() if row.write else None
    sizes = size_text(row.args_bytes), size_text(row.result_bytes)
    took = None if took_ms is None else duration_text(took_ms)
    return [row.name, duration_text(row.began_ms), took, result, write, "replayed" * row.replayed, *sizes]


def _instant(seconds: float) -> str:
    return time.strftime("%b %d %H:%M:%S", time.localtime(seconds))
