"""The run log as a person reads it, on the command line or the operator page."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from callsheet.records import approvals
from callsheet.records.log_shapes import Decided, Row, Summary
from callsheet.records.record import fields_of
from callsheet.records.run_log import decisions_of, read_run, read_summary
from callsheet.rules import receipts
from callsheet.rules.settling import Settlement
from callsheet.store.base import Store
from callsheet_connectors import clock

PARTIAL = "partial"  # It is `ok`, but a write is in doubt, failed, or met a conflict.
STANDINGS = ("running", "waiting", "ok", PARTIAL, "failed", "crashed", "planned", "approved", "denied", "lapsed")
AFTER_WAITING = ("approved", "denied", "lapsed")

_CLOCKS_DIFFER_BY_S = 1
_STRUCK_NAMED = 50


class Times(Struct, frozen=True):
    """How a call spent its time, in this order."""

    person_ms: float
    queue_ms: float  # for a connection, a free slot or the record
    took_ms: float | None  # None if it never got past a person


async def one(store: Store, run: str) -> tuple[Summary, list[Row]] | None:
    """Raises StoreError."""
    found = await read_run(store, run) if run.isascii() else None
    return found and (as_of_now(found[0], await standing_of(store, found[0])), found[1])


async def standing_of(store: Store, summary: Summary) -> str:
    """The run's state, except that one which stopped for approval reads as what came of that. Raises StoreError."""
    if summary.state not in ("waiting", "planned"):
        return summary.state
    is_open, verdict = await approvals.standing_of(store, summary.run)
    if is_open or any(await fields_of(store, summary.run, "pause")):  # A client's prompt has no request.
        return "waiting"
    verdict = verdict or await _logged_verdict(store, summary)
    return verdict or ("planned" if summary.state == "planned" else "lapsed")


async def _logged_verdict(store: Store, summary: Summary) -> str | None:
    """A job can have waited before, and what was decided then says nothing of its last wait."""
    waited_from = summary.began_at + summary.duration_ms / 1000 - _CLOCKS_DIFFER_BY_S
    if later := [each for each in await decisions_of(store, summary.run) if each.at >= waited_from]:
        return later[-1].verdict
    run = await store.get("log", summary.run, "successor")
    if run is not None and (successor := await read_summary(store, run)) and successor.follows_prompt:
        return next((each.verdict for each in await decisions_of(store, run)), None)
    return None


def as_of_now(summary: Summary, standing: str) -> Summary:
    """The log has a run as it was last stored, but its clock goes on, and its wait may be over."""
    if standing == "running":
        return replace(summary, duration_ms=max(summary.duration_ms, round((clock.now() - summary.began_at) * 1000)))
    return replace(summary, state="paused") if summary.state == "waiting" and standing != "waiting" else summary


def with_words(summary: Summary, words: Sequence[Settlement]) -> Summary:
    """Its unknown writes count as somebody has since said. A late answer may have made a word needless."""
    if not (said := Counter(word.status for word in words[: summary.writes.get("unknown", 0)])):
        return summary
    counts = Counter(summary.writes) + Counter[str]({**said}) - Counter(unknown=said.total())
    unmade = None if summary.unmade is None else summary.unmade + said["failed"]
    return replace(summary, writes=receipts.in_order(counts), unmade=unmade)


def shown_standing(summary: Summary, standing: str) -> str:
    return PARTIAL if standing == "ok" and summary.has_leftovers else standing


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def write_counts(summary: Summary) -> dict[str, int]:
    """A write that is on its way is in doubt only if its run is no longer there to hear the answer."""
    in_flight = summary.writes_in_flight if summary.state == "running" else 0
    counts = summary.writes | {"unknown": summary.writes.get("unknown", 0) - in_flight, "in flight": in_flight}
    return {status: count for status, count in counts.items() if count > 0}


def result_of(row: Row, summary: Summary) -> str:
    """What became of a call, in a few words."""
    if row.ended_ms is None and summary.state == "running":
        is_with_person = row.asked_ms is not None and row.decided_ms is None
        return "waits for a person" if is_with_person else "in flight" if row.write else "no answer yet"
    if row.is_planned:
        return "planned"
    if row.is_skipped:
        return "skipped"
    if row.code == "approval_required":
        return "needed approval"
    if row.denied_by is not None:
        return "denied by policy" if row.denied_by == "policy" else "denied by a person"
    return row.code or ("no answer" if row.ended_ms is None else "ok")


def times_of(row: Row, summary: Summary) -> Times:
    """A call that has not ended has lasted as long as its run."""
    ended_ms = max(summary.duration_ms, row.began_ms) if row.ended_ms is None else row.ended_ms
    person_ms = 0 if row.asked_ms is None else max((row.decided_ms or ended_ms) - row.asked_ms, 0)
    if row.asked_ms is not None and row.sent_ms is None and row.write is None and (row.code or not row.decided_ms):
        return Times(person_ms, 0, None)
    sent_ms = row.sent_ms or row.decided_ms or row.began_ms
    return Times(person_ms, max(sent_ms - row.began_ms - person_ms, 0), max(ended_ms - sent_ms, 0))


def lines_of(program: str) -> list[str]:
    return program.replace("\r\n", "\n").rstrip().expandtabs(4).split("\n")


def size_text(size_bytes: int) -> str:
    if size_bytes < 1000:
        return f"{size_bytes} B"
    return f"{size_bytes / 1000:.1f} kB" if size_bytes < 10**6 else f"{size_bytes / 10**6:.1f} MB"


def duration_text(duration_ms: float) -> str:
    if duration_ms < 120_000:
        return f"{duration_ms:.0f} ms" if duration_ms < 1000 else f"{duration_ms / 1000:.1f} s"
    minutes, seconds = divmod(round(duration_ms / 1000), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def writes_text(writes: dict[str, int]) -> str:
    return ", ".join(f"{count} {status}" for status, count in writes.items())


def decision_text(decided: Decided) -> str:
    calls = ", ".join(f"{count:,} × {tool}" for tool, count in decided.calls.items()) or "no calls"
    text = f"{decided.verdict.capitalize()} by {decided.by}: {calls}."
    if decided.struck:
        more = f" and {len(decided.struck) - _STRUCK_NAMED:,} more" if len(decided.struck) > _STRUCK_NAMED else ""
        ids = ", ".join(map(str, decided.struck[:_STRUCK_NAMED]))
        text += f" Struck: call{'s' * (len(decided.struck) > 1)} {ids}{more}."
    return text + " Later calls to these tools are approved too." * decided.rest


def progress_text(summary: Summary, call_progress: str) -> str:
    """For a run that is running."""
    text = f"Calls: {summary.calls - summary.open_calls:,} done, {summary.open_calls:,} under way."
    text += f" Writes: {writes_text(counts)}." if (counts := write_counts(summary)) else ""
    return f"{text} {call_progress}".rstrip()
