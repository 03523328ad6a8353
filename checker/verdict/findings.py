"""Holds the server's diary against the program's intent, and the envelopes against the diary."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from callsheet.rules.epoch import chain_of
from checker.actors.trial import Trial, Turn, details_of, stop_in
from checker.programs.ledger import Effect, Json
from checker.programs.program import Step
from checker.verdict.decisions import excused_writes, forgotten_decisions, unconfirmed_rows
from checker.verdict.items import false_undos, lost_edits, unheeded_quirks
from checker.verdict.unseen import unseen_writes

Kind = Literal[
    "repeated",
    "missing",
    "wrong",
    "misreported",
    "unseen",
    "forgotten",
    "sent in a plan",
    "sent after a cancel",
    "edit erased",
    "false undo",
    "dead end",
    "internal error",
    "exception",
]


class Finding(NamedTuple):
    kind: Kind
    detail: str


def judge(trial: Trial) -> list[Finding]:
    findings = [*_against_intent(trial), *_erased_edits(trial), *_receipt_ids(trial), *_sent_in_plans(trial)]
    findings += [Finding("unseen", detail) for detail in unseen_writes(trial)]
    findings += [*(Finding("forgotten", detail) for detail in forgotten_decisions(trial)), *_overtaking_writes(trial)]
    findings += [Finding("edit erased", detail) for detail in lost_edits(trial)]
    findings += [Finding("misreported", detail) for detail in unheeded_quirks(trial)]
    findings += [Finding("false undo", detail) for detail in false_undos(trial)]
    for number, turn in enumerate(trial.turns):
        if turn.envelope is not None:
            flaws = [*_counts(trial, number, turn.envelope), *_receipts(trial, number, turn.envelope)]
            flaws += _false_warnings(trial, turn.envelope)
            findings += [Finding("misreported", f"turn {number + 1}: {flaw}") for flaw in flaws]
            if turn.envelope.get("error", {}).get("code") == "internal_error":
                findings.append(Finding("internal error", f"turn {number + 1}: {turn.envelope['error']['message']}"))
    if trial.writes_after_a_cancel:
        findings.append(Finding("sent after a cancel", f"{trial.writes_after_a_cancel} writes were recorded"))
    if trial.gave_up is not None:
        findings.append(Finding("dead end", trial.gave_up))
    return findings


def _against_intent(trial: Trial) -> Iterator[Finding]:
    may_end_early = trial.ended_by_refusal and (trial.has_denial or trial.lacks_a_result)
    if trial.ended_by_refusal and not may_end_early:
        yield Finding("dead end", "the person only struck calls, and the job ended with `denied`")
    last_serial, has_finished = 0, trial.gave_up is None and not (may_end_early or trial.has_stopped_early)
    for step in trial.job.program.steps:
        effects = [each for each in trial.ledger.effects if each.label in (*step.writes, *step.cleanups)]
        meant = Counter(step.writes)
        if step.table is not None:
            rows = _rows_meant(trial, step, effects)
            meant = Counter(list(rows))
            if any(rows.get(each.label) != each.args["size"] for each in effects):
                yield Finding("wrong", f"{step.kind}: the writes are not those of any one answer")
            elif has_finished:
                yield from (Finding("forgotten", detail) for detail in unconfirmed_rows(trial, step, rows))
        made = Counter(each.label for each in effects if each.label in meant)
        if made - meant:
            yield Finding("repeated", f"{step.kind}: {', '.join(made - meant)}")
        if has_finished and (missing := sorted(meant - made - excused_writes(trial, meant, step))):
            yield Finding("missing", f"{step.kind}: {', '.join(missing)}")
        if effects and made == meant and has_finished:
            is_settled = not trial.settled_as_failed.isdisjoint(step.writes)
            flaw_in = step.flaw_once_settled if is_settled and step.flaw_once_settled else step.flaw
            is_whole = step.table is not None or trial.refused_labels.isdisjoint(step.cleanups)
            if is_whole and (flaw := flaw_in(effects)):
                yield Finding("wrong", f"{step.kind}: {flaw}")
            if step.leaves_rows:  # A resume makes those after the later steps.
                continue
            if effects[0].serial < last_serial:
                yield Finding("wrong", f"{step.kind}: it began before the step before it had finished")
            last_serial = effects[-1].serial


def _rows_meant(trial: Trial, step: Step, effects: Sequence[Effect]) -> dict[str, int]:
    """Of the server's answers about the table, the latest of those that are nearest to what was written."""
    written = {(each.label, each.args["size"]) for each in effects}

    def distance(rows: dict[str, int]) -> tuple[int, int]:
        return len(written - rows.items()), sum(
            label not in trial.refused_labels for label, _ in rows.items() - written
        )

    answers = list(trial.ledger.served_rows.get(step.table or "", []))
    if any((turn.envelope or {}).get("error", {}).get("code") == "deadline_exceeded" for turn in trial.turns):
        # Its resume replays the list, and a conflict then refreshes only the row that has changed.
        answers[:0] = [{label: answers[-1].get(label, size) for label, size in rows.items()} for rows in answers]
    return min(reversed(answers), key=distance, default={})


def _overtaking_writes(trial: Trial) -> Iterator[Finding]:
    for arrival in trial.arrivals:
        if arrival.overtook and trial.job.program.connector.endswith("pipe") and _ran_alone(trial, arrival.turn):
            yield Finding("wrong", f"turn {arrival.turn + 1}: {arrival.args['id']} did not wait for its turn on stdio")


def _sent_in_plans(trial: Trial) -> Iterator[Finding]:
    for arrival in trial.arrivals:
        if trial.turns[arrival.turn].is_planning:
            yield Finding("sent in a plan", f"turn {arrival.turn + 1}: {arrival.tool} {json.dumps(arrival.args)}")


def _erased_edits(trial: Trial) -> Iterator[Finding]:
    for effect in trial.ledger.effects:
        if effect.erased and not _overrode_an_edit(trial.turns[: effect.turn + 1]):
            yield Finding("edit erased", f"turn {effect.turn + 1}: {effect.label} erased {', '.join(effect.erased)}")


def _overrode_an_edit(turns: Sequence[Turn]) -> bool:
    envelopes = [each for turn in turns for each in (turn.envelope, turn.lost_jobs_envelope) if each is not None]
    tokens = [details_of(envelope)["override"] for envelope in envelopes if stop_in(envelope) in ("stale", "conflict")]
    return any(turn.arguments.get("override") in tokens for turn in turns)


def _false_warnings(trial: Trial, envelope: Json) -> Iterator[str]:
    if trial.ledger.edits < 2 and ".load gives another answer every time" in json.dumps(envelope.get("warnings")):
        yield f"it says that a file differs on every read, and the job's files were edited {trial.ledger.edits} times"


def _counts(trial: Trial, number: int, envelope: Json) -> Iterator[str]:
    counts = Counter[str](envelope.get("writes", {}))
    in_all = trial.turns[number].effects_by_then
    in_turn = sum(effect.turn == number for effect in trial.ledger.effects)
    error, resumed = envelope.get("error", {}), trial.turns[number].arguments.get("resume")
    # An envelope that points to a lost run may tell of that run's writes. To resume a job may be only to wait for it.
    may_tell_of_another_run = error.get("code") == "resume_failed" or (resumed and envelope.get("run") == resumed)
    if counts["applied"] > (in_all if may_tell_of_another_run else in_turn):
        yield f"it counts {counts['applied']} applied writes, and the server made {in_turn}"
    # A request that goes on after a prompt cannot know of its earlier writes while the store is down.
    if trial.turns[number].prompts and error.get("code") == "unavailable" and not counts:
        if in_turn and _ran_alone(trial, number) and "Nothing was run" in error["message"]:
            yield f"it says that nothing was run, and the server made {in_turn} writes before a prompt"
    elif _admits_a_loss(trial, number, envelope):
        return
    elif _ran_alone(trial, number) and in_turn > counts["applied"] + counts["unknown"]:
        yield f"the server made {in_turn} writes, and it counts only {dict(counts)}"
    if in_turn and _ran_alone(trial, number) and "run" not in envelope:
        yield "the run wrote, and the envelope has no `run`"
    is_last = envelope["ok"] and not trial.turns[number].is_planning
    by_its_end = len(trial.ledger.effects) if number == len(trial.turns) - 1 else in_all
    if is_last and by_its_end > counts["applied"] + counts["replayed"] + counts["unknown"]:
        yield f"the job made {by_its_end} writes, and its successful envelope counts only {dict(counts)}"
    if counts["skipped"] and not any(decision.is_strike for decision in trial.decisions):
        yield "it counts skipped writes, and the person struck none"
    # Inside `retry`, one write can be replayed many times.
    has_retry = "retry(" in trial.turns[0].arguments["code"]
    if not has_retry and counts["applied"] + counts["replayed"] > in_all:
        yield f"it counts {dict(counts)}, and the job had made only {in_all} writes"


def _admits_a_loss(trial: Trial, number: int, envelope: Json) -> bool:
    """Whether the store went back in this turn, and the envelope says that it may not know of every write."""
    if number != trial.turn_when_store_went_back:
        return False
    is_gone = envelope.get("error", {}).get("code") == "not_found" or "no record" in json.dumps(envelope.get("error"))
    return is_gone or details_of(envelope).get("reason") in ("record_incomplete", "no_record", "not_ended")


def _receipts(trial: Trial, number: int, envelope: Json) -> Iterator[str]:
    receipts, effects = envelope.get("receipts", []), trial.ledger.effects[: trial.turns[number].effects_by_then]
    unknown = envelope.get("writes", {}).get("unknown", 0)
    if sum(receipt["status"] == "unknown" for receipt in receipts) != unknown:
        yield f"it counts {unknown} unknown writes, and has another number of such receipts"
    for receipt in receipts:
        same = [effect for effect in effects if effect.args == receipt["args"]]
        if receipt["status"] in ("applied", "replayed") and not same:
            yield f"the server never made the write of {receipt}"
        if receipt["status"] == "failed" and _ran_alone(trial, number) and not _admits_a_loss(trial, number, envelope):
            admitted = [each for each in receipts if each["args"] == receipt["args"] and each["status"] != "failed"]
            is_complete = len(receipts) == sum(n for status, n in envelope["writes"].items() if status != "skipped")
            if is_complete and sum(effect.turn == number for effect in same) > len(admitted):
                yield f"the server made the write of {receipt}"


def _receipt_ids(trial: Trial) -> Iterator[Finding]:
    """Along a chain of resumes, the id of a write that happened stays that write's."""
    by_chain: defaultdict[str | None, dict[object, Json]] = defaultdict(dict)
    for turn in trial.turns:
        args_by_id = by_chain[chain_of((turn.envelope or {}).get("run", ""))]
        for receipt in (turn.envelope or {}).get("receipts", []):
            if args_by_id.get(receipt["id"], receipt["args"]) != receipt["args"]:
                yield Finding("misreported", f"the id of {receipt} was that of {args_by_id[receipt['id']]}")
            elif receipt["status"] in ("applied", "replayed"):
                args_by_id[receipt["id"]] = receipt["args"]


def _ran_alone(trial: Trial, number: int) -> bool:
    """Whether every write that arrived during this turn is surely its own, and no straggler of an earlier run."""
    if trial.turns[number].lost_jobs_envelope is not None:
        return False
    has_lost_a_job = trial.job.in_background and any(turn.envelope is None for turn in trial.turns[:number])
    for turn in reversed(trial.turns[:number]):
        if turn.envelope is None:
            return False
        # A lost job can still be writing. A run that was refused may point to one, and one with no write never met it.
        if has_lost_a_job and not turn.envelope.get("writes"):
            return False
        if turn.envelope.get("calls") and turn.envelope.get("error", {}).get("code") != "resume_failed":
            # A job whose end could not be stored is taken up if its gateway then falls silent.
            may_go_on = trial.job.in_background and "could not be recorded" in json.dumps(turn.envelope.get("error"))
            return "unknown" not in turn.envelope.get("writes", {}) and not may_go_on
    return True
