"""What `callsheet runs` prints for a person."""

import time
from collections.abc import Mapping, Sequence

from callsheet.cli.terminal import say, table
from callsheet.core.text import clip
from callsheet.history import run_text
from callsheet.history.chains import Listing, Work
from callsheet.history.payloads import Excerpt
from callsheet.history.plan_text import change_lines, summary_text
from callsheet.history.run_details import Account, Changes
from callsheet.history.run_text import duration_text, size_text, writes_text
from callsheet.records.log_shapes import Row, Summary
from callsheet.rules.plan import Approval

_TOOLS_NAMED = 2
_DIFFED_ARGS_BYTES = 200


def show_listing(listing: Listing, *, is_narrowed: bool) -> None:
    if listing.work:
        _show_work(listing.work)
    else:
        say("No run matches." if is_narrowed else "No runs yet. Try: callsheet run -e 'return Object.keys(tools)'")
    if listing.older:
        say(f"For older runs, add --before {listing.older}", "dim")


def show_account(
    account: Account, arguments: Mapping[int, Excerpt], changes: Mapping[int, Changes], plan: Approval | None
) -> None:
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
    for each in (*summary.settled, *account.words):
        later = ", for the next resume" if each in account.words else ""
        say(f"{each.by} settled write {each.write_id} ({each.tool}) as {each.status}{later}.")
    for decided in account.decisions:
        say(f"{_instant(decided.at)}: {run_text.decision_text(decided)}")
    _show_program(account)
    say()
    if account.rows:
        headings = ["CALL", "AT", "TOOK", "RESULT", "WRITE", "", "SENT", "RECEIVED"]
        table(headings, (_cells_of(row, summary) for row in account.rows))
    else:
        say("It made no calls.")
    if arguments:
        say()
        names = {row.write_id: row.name for row in account.rows}
        for write_id, excerpt in sorted(arguments.items()):
            is_diffed = any(change.diff for change in changes.get(write_id, ()))
            text = clip(excerpt.text, _DIFFED_ARGS_BYTES) if is_diffed else excerpt.text + "…" * (not excerpt.is_whole)
            say(f"Write {write_id}, {names[write_id]}: {text}")
            for line in change_lines(changes[write_id]) if write_id in changes else ():
                say(f"    {line}")
    if account.undone_by:
        say(f"\nIt was undone by {account.undone_by}.")
    elif account.can_be_undone:
        say(f"\nTo take its writes back: callsheet undo {summary.run}", "dim")
    if plan is not None and plan.calls:
        say(f"\nIts plan:\n\n{summary_text(plan)}")
    if account.can_be_decided:
        say(f"\nTo decide: callsheet approve {summary.run}", "dim")


def _show_work(listed: Sequence[Work]) -> None:
    def cells_of(work: Work) -> list[object]:
        last, tools = work.last, work.tools
        notes = ["job"] * last.is_job + [f"{len(work.runs)} runs"] * (len(work.runs) > 1)
        more = f" +{len(tools) - _TOOLS_NAMED}" if len(tools) > _TOOLS_NAMED else ""
        return [
            "\n".join([last.run, *notes]),
            _instant(last.began_at),
            f"{last.caller} ({last.client})" if last.client else last.caller,
            work.standing,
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
