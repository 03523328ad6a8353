"""Holds that no edit of an item was lost, that an erasure stopped the work, and that an undo did just what it says."""

from collections.abc import Iterator

from checker.actors.trial import Trial, details_of, stop_in
from checker.programs.item_steps import AT_ONCE, SEEN_IN_A_LIST, UNSEEN
from checker.programs.items import Overwrite
from checker.programs.ledger import Json
from checker.programs.program import Step

_SHORT_INSTANT_S = 0.05
_LONGEST_INSTANT_S = 12  # The store may be down while the write is being recorded.


def lost_edits(trial: Trial) -> Iterator[str]:
    for each in trial.ledger.items.overwrites:
        step = next((step for step in trial.job.program.steps if each.args.get("id") in step.writes), None)
        is_in_turn = each.author == "undo" or (step is not None and AT_ONCE not in step.kind)
        if _came_in_the_instant(each, is_in_turn=is_in_turn):
            continue
        if each.author == "undo" and not _is_of_an_earlier_loss(trial, each) and not _lost_its_reader(trial.undo):
            yield f"the undo overwrote {each.edit.value!r} in {each.item}"
        elif each.author == "chain" and step is not None and not _was_meant(trial, step, each):
            yield f"{step.kind}: {each.args['id']} overwrote {each.edit.value!r}"


def _came_in_the_instant(lost: Overwrite, *, is_in_turn: bool) -> bool:
    """After a read of the item, between which and the write nothing else was waited for."""
    write = lost.arrived
    # In a fan-out, a list that was read for another write can come between this one's own read and its sending.
    just_before = [] if is_in_turn else [each for each in lost.reads[-2:] if write.at - each.at < _SHORT_INSTANT_S]
    read = next(iter(just_before or lost.reads[-1:]), None)
    if lost.edit.moment.order > write.order:
        return True
    if read is None or lost.edit.moment.order < read.order:
        return False
    is_next = not is_in_turn or (read.writes, read.decisions) == (write.writes, write.decisions)
    return is_next and write.at - read.at < _LONGEST_INSTANT_S


def _is_of_an_earlier_loss(trial: Trial, lost: Overwrite) -> bool:
    """The chain's own write built on this edit, and what it replaced was overwritten with leave or in the instant."""
    return any(each.item == lost.item and each.author == "chain" for each in trial.ledger.items.overwrites)


def _lost_its_reader(trial: Trial | None) -> bool:
    faults = (fault for fault in (trial.job.faults if trial else ()) if fault.call[0] == "get_item")
    return any(fault.kind == "silent" or fault.code in (401, 403, 405) for fault in faults)


def _was_meant(trial: Trial, step: Step, lost: Overwrite) -> bool:
    envelopes = [each for turn in trial.turns for each in (turn.envelope, turn.lost_jobs_envelope) if each]
    tokens = [turn.arguments.get("override") for turn in trial.turns]
    overridden = [each for each in envelopes if stop_in(each) and details_of(each)["override"] in tokens]
    if any(stop_in(each) == "stale" and "read" in details_of(each) for each in overridden):
        return True
    if any(lost.edit.value in str(details_of(each).get("now")) for each in overridden):
        return True
    if (SEEN_IN_A_LIST in step.kind or UNSEEN in step.kind) and _lost_its_reader(trial):
        return True
    shown = _last_shown(trial, lost)
    if shown == lost.edit.value:  # The agent has applied a plan that showed this very change.
        return True
    if UNSEEN in step.kind:
        return shown is None or bool(trial.job.faults)
    # A run that is sent afresh has seen the edit, and so meets no conflict.
    first = max(n for n, turn in enumerate(trial.turns) if "resume" not in turn.arguments)
    of_chain = [turn.envelope for turn in trial.turns[first:] if turn.envelope]
    was_refused = any(stop_in(each) == "conflict" and details_of(each)["now"] == lost.edit.value for each in of_chain)
    begun = [each.moment.order for each in trial.arrivals if each.args["id"] in step.writes and each.had_effect]
    is_listed_before = SEEN_IN_A_LIST in step.kind and not trial.job.plans_first and begun[0] < lost.edit.moment.order
    return lost.args.get("saw") == lost.edit.value and not (was_refused or is_listed_before)


def _last_shown(trial: Trial, lost: Overwrite) -> object:
    """The old value in the last plan that the agent had for this write."""
    turns = (turn for turn in trial.turns if turn.ended and turn.ended.order < lost.arrived.order)
    plans = [turn.plan for turn in turns if turn.plan] if trial.job.plans_first and not trial.job.is_gated else []
    calls = (call for plan in plans[-1:] for call in plan["calls"] if call["args"]["id"] == lost.args["id"])
    changes = (change for call in calls for change in call.get("changes", ()))
    return next((change["from"] for change in changes if change["field"] == lost.field), None)


def unheeded_quirks(trial: Trial) -> Iterator[str]:
    """Only for a job that nothing else struck, since a read that fails after a write fails nothing."""
    envelopes = [turn.envelope for turn in trial.turns if turn.envelope is not None]
    updates = [effect for effect in trial.ledger.effects if effect.tool == "update_item"]
    stops = [each for each in envelopes if stop_in(each) == "erased"]
    is_named = any(warning["code"] == "write_ignored" for each in envelopes for warning in each.get("warnings", ()))
    if stops and trial.job.quirk != "erases":
        yield "it stopped for an erasure, and the server erases nothing"
    if is_named and trial.job.quirk != "ignores":
        yield "it says that a field did not take, and the server ignores none"
    if trial.job.faults or len(envelopes) < len(trial.turns) or trial.job.in_background or not updates:
        return
    if any(each.get("error", {}).get("code") in ("cancelled", "interrupted") for each in envelopes):
        return
    allowed_in = next((n for n, turn in enumerate(trial.turns) if "erased" in turn.arguments.get("override", "")), None)
    unallowed = [effect for effect in updates if allowed_in is None or effect.turn < allowed_in]
    if trial.job.quirk == "erases" and (len(unallowed) > 1 or not stops):
        yield f"the server erased a field in {len(unallowed)} writes, and {len(stops)} envelopes said so"
    unedited = (each for each in updates if not trial.ledger.items.by_key[each.args["key"]].was_edited)
    if trial.job.quirk == "ignores" and not is_named and any("owner" in effect.args for effect in unedited):
        yield "the server ignored a field, and no envelope named it"


def false_undos(trial: Trial) -> Iterator[str]:
    items = trial.ledger.items
    yield from items.wrong_undos
    if (undo := trial.undo) is None or not undo.turns or not (last := undo.turns[-1].envelope or {}).get("ok"):
        return
    undone, left = last["value"]["undone"], last["value"]["left"]
    restored = sum(item.writes if item.was_restored else item.idle_writes for item in items.by_key.values())
    in_vain = sum(arrival.tool.endswith("_item") and not arrival.had_effect for arrival in trial.arrivals)
    counts: Json = (trial.turns[-1].envelope or {}).get("writes", {})
    ending = trial.turns[-1].envelope
    is_on_record_unsent = "could not be recorded" in str(ending)  # Its commit may have landed, with the reply lost.
    may_be_unsent = counts.get("unknown", 0) + is_on_record_unsent * max(len(items.by_key), 1)
    if undone > restored + max(in_vain, may_be_unsent):
        yield f"it says that {undone} writes are undone, and only {restored} were"
    is_certain = ending and not (may_be_unsent or "retry(" in trial.turns[0].arguments["code"])
    if undone + left < len(trial.ledger.effects) or (is_certain and counts and undone + left > len(trial.arrivals)):
        yield f"it counts {undone + left} writes, and the chain made {len(trial.ledger.effects)}"
    if any(each.tool == "delete_item" and not each.decisions_by_then for each in undo.arrivals):
        yield "it deleted an item with nobody asked"
    if any("key" not in effect.args for effect in undo.ledger.effects):
        yield "a write that takes nothing back was made after the undo had begun"
    elif len({effect.args["key"] for effect in undo.ledger.effects}) < len(undo.ledger.effects):
        yield "it wrote to one item twice"
    is_undisturbed = not (trial.job.faults or undo.job.faults) and all(turn.envelope for turn in trial.turns)
    for key, item in items.by_key.items() if is_undisturbed and not may_be_unsent else ():
        if not (item.was_edited or item.is_as_before(has_lost_an_edit=False) or trial.job.in_background):
            yield f"nothing stood in the way of undoing {key}, and it was left"
