"""What a run has left to deal with, and what each way of going on will do, as the page and `callsheet runs` say it.

Text between backticks is code. The facts come from the account, which has them from the rules.
"""

from typing import Any, Literal

from msgspec import Struct

from callsheet.history.attention import Item
from callsheet.history.run_details import Account, Stopped
from callsheet.history.run_text import counted
from callsheet.rules.entry import Entry
from callsheet.rules.epoch import Epoch, Terms
from callsheet.rules.settling import Settlement
from callsheet.rules.stops import what_a_token_allows
from callsheet_connectors import clock

Action = Literal["review", "settle", "problems", "resume"]

STOP_NAMES = {
    "repeat": "it would repeat earlier work",
    "conflict": "somebody has changed what it would overwrite",
    "erased": "a write erased what it was not given",
    "server_changed": "its server may be another account",
    "stale": "it would act on old answers",
    "record_incomplete": "the record may lack writes",
}
IF_APPLIED = "A resume takes it as made, and does not send it again."
IF_FAILED = (
    "A resume sends it again, unless the program would then no longer make a write that is on record. "
    "If policy asks about it, it needs a new approval."
)
IF_REPEATABLE = "There is nothing to settle: `policy.repeat` has every resume make this write again."
DISMISSING = "Dismissing only takes an item off the list. It lifts no stop, and settles nothing."


class Note(Struct, frozen=True):
    tone: str  # the state whose colour it has
    text: str
    action: Action | None = None


def reasons_of(item: Item) -> list[str]:
    """Why it needs attention, in the order of its kinds."""
    summary = item.summary
    how = "Its answer never reached the agent" if summary.state == "ok" else "Its work is unfinished"
    stop = STOP_NAMES.get(item.stop.reason, item.stop.reason) if item.stop else ""
    texts = {
        "stop": f"Stopped: {stop}." if stop else f"{counted(item.conflicts, 'write')} met somebody's change.",
        "doubt": f"{counted(item.in_doubt, 'write')} may or may not have happened.",
        "caught": f"{counted(item.caught, 'write')} failed, and the program went on.",
        "unfinished": f"{how}.",
    }
    return [texts[kind] for kind in item.kinds]


def notes_of(account: Account) -> list[Note]:
    return [*_of_its_state(account), *_of_its_writes(account)]


def _of_its_state(account: Account) -> list[Note]:
    run, notes = account.summary, []
    if account.can_be_decided:
        notes.append(Note("waiting", "Its calls wait for a person.", "review"))
    elif account.can_be_struck and account.is_a_persons and not run.calls:  # It is the plan of an undo.
        notes.append(Note("", "There is nothing that can be taken back."))
    elif account.can_be_struck:
        who = "It is applied once you approve it." if account.is_a_persons else "The agent can apply it without asking."
        notes.append(Note("planned", f"Nobody has decided its plan. {who}", "review"))
    elif account.standing == "waiting":
        notes.append(Note("waiting", "Its client is asking a person."))
    elif account.standing == "lapsed" and not account.successor:
        notes.append(Note("waiting", "Nobody decided its calls in time, so they were not sent."))
    elif account.after_decision:
        notes.append(Note(account.standing, account.after_decision, "resume" if account.can_go_on else None))
    if account.standing == "crashed":
        notes.append(Note("failed", "Its gateway stopped before it ended."))
    if account.is_unattended:
        goes_on = "It has been stopped, so it will not go on" if account.is_stopping else "It goes on by itself"
        notes.append(Note("waiting", f"No gateway has this job. {goes_on} when its endpoint takes it up."))
    if account.undoes:
        notes.append(Note("", f"It is an undo of `{account.undoes}`."))
    if account.undone_by:
        notes.append(Note("", f"It was undone by `{account.undone_by}`."))
    elif account.closed_by:
        notes.append(Note("", f"Run `{account.closed_by}` has made it all again, so it cannot be resumed."))
    elif account.successor and (run.state != "ok" or run.has_leftovers):
        notes.append(Note("", f"It was resumed. Its chain ends with `{account.chain[-1][0].run}`."))
    return notes


def _of_its_writes(account: Account) -> list[Note]:
    if (item := account.item) is None:
        return []
    notes, reasons = [], dict(zip(item.kinds, reasons_of(item), strict=True))
    if item.in_doubt:
        text = reasons["doubt"] + " Its record is gone, so nothing can be settled." * (not account.has_record)
        notes.append(Note("unknown", text, "settle" if account.has_record else None))
    for word in account.words[:1] if len(account.words) == 1 else ():
        notes.append(Note("", f"Write {word.write_id} is settled as {word.status}. {effect_of(word)}"))
    if len(account.words) > 1:
        notes.append(Note("", f"{len(account.words):,} writes are settled. Each one's row says what a resume does."))
    if item.caught:
        notes.append(Note("unknown", f"{reasons['caught']} {_how_failures_go_out(account)}".strip(), "problems"))
    if item.conflicts:
        how = " Each can be overridden where it is listed." * account.can_be_resumed
        notes.append(Note("unknown", reasons["stop"] + how, "problems"))
    if account.can_go_on and not account.after_decision:
        why = reasons.get("unfinished", "")
        how = (
            "It can be resumed."
            if account.is_a_persons
            else f'To go on, tell the agent `resume: "{account.summary.run}"`.'
        )
        notes.append(Note("", f"{why} {how}".strip(), "resume"))
    return notes


def effect_of(word: Settlement) -> str:
    return IF_APPLIED if word.status == "applied" else IF_FAILED


def values_of(stopped: Stopped) -> list[tuple[str, Any]]:
    """What a person compares before they override it, each with its label."""
    values, shown = stopped.values, []
    for each in (values, *values.get("others", ())) if "seen" in values else ():
        name = f"`{each['field']}`" if each.get("field") else "The thing"
        shown += [(f"{name} as the program saw it", each.get("seen")), (f"{name} when it was stopped", each.get("now"))]
    erased = values.get("erased", {})
    shown += [(f"`{name}` had", old) for name, old in erased.items()] if isinstance(erased, dict) else [("Had", erased)]
    calls = {"read": "The read that has changed", "unmatched": "The write that was made"}
    return shown + [(label, values[name]) for name, label in calls.items() if name in values]


def _how_failures_go_out(account: Account) -> str:
    summary = account.summary
    if not account.can_be_resumed:
        return "It has no record to resume, so only a new run can make them."
    if summary.unmade is None:
        return ""
    again = summary.unmade_to_resend + sum(word.status == "failed" for word in account.words)
    which = f"{again:,} of them" if again < summary.failed_writes else "it" if again == 1 else "them"
    tried = f"A resume tries {which} again, unless the program would then no longer make a write that is on record."
    rest = (
        f"{'The others go' if again else 'They go'} out only if the agent corrects them, or settles them as `failed`."
    )
    return " ".join([tried] * bool(again) + [rest] * (again < summary.failed_writes))


def way_past(stopped: Stopped) -> str:
    """What can be done about a stop that still holds."""
    stop, override = stopped.stop, f'override: "{stopped.stop.token}"'
    if stopped.resume is not None:
        return f'The agent gets past it with `resume: "{stopped.resume}"` and `{override}`.'
    if stop.undo is not None:
        return f'The agent gets past it with `undo: "{stop.undo}"` and `{override}`.'
    finish = f"To finish the earlier work without repeating a write, resume `{stopped.to_finish}`. "
    again = f"Only if it is meant to go ahead, the agent sends its request again with `{override}`."
    return finish * bool(stopped.to_finish) + again


def effects_of(account: Account, stopped: Stopped | None, *, as_a_job: bool) -> list[str]:
    """What a person sets off who resumes a run, or overrides its stop."""
    summary, stop = account.summary, stopped.stop if stopped else None
    allowed = [what_a_token_allows(stop.reason, is_of_one_write=bool(stop.write_digest))] if stop else []
    if stop is not None and stop.undo is not None:
        return [*allowed, f"The undo of `{stop.undo}` is planned again. Nothing is sent until you approve that plan."]
    run = stopped.resume if stopped else summary.run
    if run is None:
        what = [f"The whole program is run anew in the name of {summary.caller}, with the same code and inputs."]
    else:
        what = [
            f"Run `{run}` is resumed in the name of {summary.caller}, with the program and inputs on its record. "
            "Writes that it has made are not made again, and the rest of the program is run.",
            *["Any `code`, `inputs` or `settle` that the stopped request brought is not used."] * (run != summary.run),
        ]
    limits = " It runs as a job, with a job's limits, in the process that serves this page." * as_a_job
    told = " If it resumes the same run later, it is given the id of the new one." * (run is not None)
    policy = f"Policy still applies, and a call that needs approval waits for it.{limits}"
    return [*allowed, *what, policy, f"The agent is not told.{told}"]


def if_left_unsettled(write: Entry) -> str:
    if Terms(Epoch("", clock.now())).key_can_settle(write):
        return "You need not choose: a resume sends it again with its idempotency key, so it is made only once."
    guard = " An identical write of another run is stopped." * (not write.is_idempotent)
    return f"Until it is settled, a resume does not send it again.{guard}"
