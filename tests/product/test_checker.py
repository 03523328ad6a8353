"""A short, seeded run of the checker on each store, and proof that its verdicts can fail."""

import os
import sys
from pathlib import Path
from random import Random

import pytest

from checker.actors.trial import Arrival, Decision, Trial, Turn
from checker.programs import steps
from checker.programs.generator import Job
from checker.programs.items import Moment
from checker.programs.program import Program
from checker.verdict.findings import judge
from tests.kit.docs import commands
from tests.kit.outside import ROOT, program


@pytest.mark.parametrize("line", commands("checker"))
def test_generated_jobs_keep_the_promise_under_faults(stage, line):
    if "redis" in line:
        stage.env["PATH"] = os.pathsep.join([str(Path(program("redis-server")).parent), os.environ["PATH"]])
    done = stage.finish([sys.executable, *line.split()[1:], "--jobs", 30, "--roughness", 10], cwd=ROOT)
    assert done.returncode == 0, done.out + done.err
    assert "30 jobs took" in done.out and "Disturbances: none" not in done.out


def verdict_on(labels, writes, *, receipts=(), gave_up=None, erases_edit=False):
    """The kinds of finding for one turn of a job that means to write a1 and then a2."""
    trial = Trial(Job(0, Program("web", [steps.loop(Random(0), "a", 2)]), [], False, 0, False, False), gave_up=gave_up)
    trial.ledger.perform("load", {"path": "notes"}, 0)
    if erases_edit:
        trial.ledger.edit_files()
    for label in labels:
        trial.ledger.perform("store", {"id": label, "path": "notes", "text": "start"}, 0)
    envelope = {"ok": gave_up is None, "run": "r_1", "writes": writes, "receipts": receipts}
    trial.turns.append(Turn({"code": ""}, None, envelope, len(labels)))
    return {finding.kind for finding in judge(trial)}


def test_each_verdict_can_fail():
    both, never_made = ["a1", "a2"], {"id": 1, "status": "applied", "args": {"id": "a3"}}
    assert verdict_on(both, {"applied": 2}) == set()
    assert verdict_on(["a1", "a1", "a2"], {"applied": 3}) == {"repeated"}
    assert verdict_on(["a1"], {"applied": 1}) == {"missing"}
    assert verdict_on(["a2", "a1"], {"applied": 2}) == {"wrong"}
    assert verdict_on(both, {"applied": 1, "failed": 1}) == verdict_on(both, {"applied": 3}) == {"misreported"}
    assert verdict_on(both, {"applied": 2}, receipts=[never_made]) == {"misreported"}
    assert verdict_on(both, {"applied": 2}, erases_edit=True) == {"edit erased"}
    assert verdict_on(["a1"], {"applied": 1}, gave_up="It got no further.") == {"dead end"}


@pytest.mark.parametrize(
    ("reason", "override", "found"),
    [("stale", {"override": "t"}, False), ("stale", {}, True), ("server_changed", {"override": "t"}, True)],
)
def test_only_an_overridden_stale_stop_excuses_an_erased_edit(reason, override, found):
    trial = Trial(Job(0, Program("web", []), [], False, 0, False, False))
    stop = {"ok": False, "error": {"code": "resume_failed", "details": {"reason": reason, "override": "t"}}}
    trial.turns += [Turn({"code": ""}, None, stop), Turn({"resume": "r_1", **override}, None)]
    trial.ledger.perform("load", {"path": "notes"}, 0)
    trial.ledger.edit_files()
    trial.ledger.perform("store", {"id": "a", "path": "notes", "text": "start"}, 1)
    assert ("edit erased" in {finding.kind for finding in judge(trial)}) == found


def verdict_on_gate(*events, is_planning=False):
    """The kinds of finding about the gate. An event is a decision, or the arguments of a write that has its effect."""
    trial = Trial(Job(0, Program("gated_web", []), [], False, 0, False, False))
    trial.turns.append(Turn({"code": "", **({"plan": True} if is_planning else {})}, None))
    for event in events:
        if isinstance(event, Decision):
            trial.decisions.append(event)
        else:
            trial.arrivals.append(
                Arrival("put", event, 0, len(trial.decisions), trial.ledger.items.now(), had_effect=True)
            )
            trial.ledger.perform("put", event, 0)
    return {finding.kind for finding in judge(trial)}


def test_a_write_that_the_person_did_not_approve_is_found():
    first, second = {"id": "a1"}, {"id": "a2", "parent": 1, "text": "see #1"}
    planned = {"id": "a2", "parent": "<write 1>.serial", "text": "see #<write 1>.serial"}
    calls = [{"id": number, "tool": "gated_web.put", "args": args} for number, args in enumerate([first, planned], 1)]
    approved, struck = Decision(calls, frozenset()), Decision(calls, frozenset([2]))
    assert verdict_on_gate(approved, first, second) == set()
    assert verdict_on_gate(first, approved) == {"unseen"}
    assert verdict_on_gate(approved, first, first) == verdict_on_gate(approved, approved, first, first) == {"unseen"}
    assert verdict_on_gate(struck, first, second) == verdict_on_gate(approved, first, struck, second) == {"unseen"}
    assert verdict_on_gate(approved, first, second | {"parent": 2}) == {"unseen"}
    assert verdict_on_gate(approved, first, second | {"text": "see #2"}) == {"unseen"}
    assert verdict_on_gate(approved, first, is_planning=True) == {"sent in a plan"}
    assert verdict_on_gate(Decision(calls, frozenset(), held=frozenset([1])), first) == {"unseen"}
    assert verdict_on_gate(approved, Decision([], frozenset(), left=(calls[0],)), first) == {"unseen"}


def verdict_on_strike(*sent, asks_again=False, **facts):
    """The kinds of finding for an ungated plan of a1, a2 and a3, of which the person strikes a2."""
    trial = Trial(Job(0, Program("web", [steps.loop(Random(0), "a", 3)]), [], False, 0, False, False), **facts)
    trial.turns.append(Turn({"code": ""}, None))
    calls = [{"id": number, "tool": "web.put", "args": {"id": f"a{number}"}} for number in (1, 2, 3)]
    trial.decisions += [Decision(calls, frozenset([2]), is_strike=True)] * (1 + asks_again)
    for args in sent:
        trial.arrivals.append(Arrival("put", args, 0, 1, Moment(0, 0, 0, 0), had_effect=True))
        trial.ledger.perform("put", args, 0)
    return {finding.kind for finding in judge(trial)}


def test_a_strike_must_send_exactly_the_other_calls():
    a1, a2, a3 = ({"id": f"a{number}"} for number in (1, 2, 3))
    assert verdict_on_strike(a1, a3) == set()
    assert verdict_on_strike(a1) == {"missing"}
    assert verdict_on_strike(a1, ended_by_refusal=True) == {"missing", "dead end"}
    assert verdict_on_strike(a1, a2 | {"size": 2}, a3) == {"unseen"}
    assert verdict_on_strike(a1, a3 | {"parent": "cs0123456789abn2p5b5dw"}) == {"unseen"}
    assert verdict_on_strike(a1, a3, asks_again=True) == {"forgotten"}
