"""What a record does with a call that matches one of its entries, and the order of its rounds."""

import pytest

from callsheet.core.outcomes import KeptOutcome
from callsheet.rules.entry import TIMER, Arrival, Entry
from callsheet.rules.epoch import Epoch, Terms
from callsheet.rules.replay import Recorded, Replay, Treatment, spaced_out, treatment_of
from callsheet.rules.replay_retries import Way

RESUMED = Terms(Epoch("process", 100, number=2, resumed_in=2), lambda name: name == "s.navigate")
ARRIVED = {"arrival": Arrival(1, 0, 1_000, 500), "outcome": KeptOutcome("1")}


def read(**facts):
    return Entry(0, "s.read", "digest", 0, **{"status": "answered"} | ARRIVED | facts)


def write(name="s.write", **facts):
    return Entry(0, name, "digest", 0, is_write=True, **{"status": "applied"} | ARRIVED | facts)


def timer():
    return Entry(0, TIMER, "5", 0, status="answered", arrival=ARRIVED["arrival"])


@pytest.mark.parametrize(
    ("entry", "facts", "treatment"),
    [
        (write(), {}, "REPLAY"),
        (write(status="unknown"), {}, "REPLAY"),
        (write(arrival=None), {}, "REPLAY_LATE"),
        (write("s.navigate"), {}, "REFRESH"),
        (write("s.navigate"), {"is_planning": True}, "REPLAY"),
        (write("s.navigate", epoch=2), {}, "REPLAY"),
        (write(status="unknown", idempotency_key="k"), {}, "RESEND"),
        (write(status="unknown", idempotency_key="k", epoch=2), {}, "REPLAY"),
        (write(status="unknown", idempotency_key="k", answered_at_ms=-(10**8)), {}, "REPLAY"),
        (write(status="failed"), {}, "SEND"),
        (write(status="failed", epoch=2), {}, "REPLAY"),
        (write(status="failed"), {"led_to_a_sent_write": True, "others_are_unmatched": True}, "HOLD_BACK"),
        (
            write(status="failed"),
            {"led_to_a_sent_write": True, "others_are_unmatched": True, "is_chosen_failure": True},
            "REPLAY",
        ),
        (write(seen_as_unknown=True), {}, "HOLD_BACK"),
        (write(status="planned", planned_as=1), {}, "REFRESH"),
        (write(status="planned", planned_as=1), {"is_planning": True}, "REPLAY"),
        (write(status="planned", planned_as=1, arrival=None), {"is_planning": True}, "REPLAY_LATE"),
        (write(status="open", arrival=None), {}, "SEND"),
        (write(status="waiting", outcome=None, goes_early=True), {}, "REFRESH"),
        (write(status="waiting", outcome=None, goes_early=True, planned_as=1), {"is_planning": True}, "REFRESH"),
        (read(), {}, "SEND"),
        (read(epoch=2), {}, "REPLAY"),
        (read(), {"led_to_a_sent_write": True}, "REPLAY"),
        (read(outcome=None), {"led_to_a_sent_write": True}, "REFRESH"),
        (read(), {"led_to_a_sent_write": True, "predates_an_answered_write": True}, "SEND"),
        (read(), {"led_to_a_shown_write": True}, "REFRESH"),
        (read(changes_in_a_row=2), {"led_to_a_shown_write": True}, "REPLAY"),
        (read(is_guess=True), {}, "SEND"),
        (read(is_guess=True), {"led_to_a_shown_write": True}, "REFRESH"),
        (read(), {"terms": RESUMED.replaced(keeps_late_reads=True)}, "REPLAY"),
        (timer(), {}, "SEND"),
        (timer(), {"led_to_a_sent_write": True}, "REPLAY"),
        (timer(), {"terms": RESUMED.replaced(keeps_late_reads=True)}, "REPLAY"),
        (timer(), {"terms": RESUMED.replaced(keeps_late_reads=True), "follows_a_failure": True}, "SEND"),
    ],
)
def test_the_first_rule_that_holds_decides(entry, facts, treatment):
    assert treatment_of(Recorded(entry, **{"terms": RESUMED} | facts)).then is Treatment[treatment]


def test_a_planned_call_goes_on_record_after_the_rounds_that_really_came_before_it():
    replay = Replay([write(status="planned", planned_as=1)], RESUMED, Way(), is_planning=False)
    *_, latest = (replay.begin_live_round([]) for _ in range(3))
    taken = replay.take(1, "s.write", "digest")
    assert (taken.entry.asked_in_round, taken.entry.arrival) == (latest, Arrival(latest + 1, 0, 1_000, 500))


def test_a_write_that_a_plan_met_as_refused_does_not_wait_for_its_own_answer():
    planned = Entry(1, "s.write", "later", 1, status="planned", is_write=True, planned_as=2)
    replay = Replay([write(status="refused", is_guess=True), planned], RESUMED, Way(), is_planning=False)
    assert replay.take(1, "s.write", "digest").treatment is Treatment.REFRESH and replay.may_write


def test_a_new_write_may_go_only_once_the_recorded_ones_have_been_made_and_answered():
    replay = Replay([write()], RESUMED, Way(), is_planning=False)
    assert replay.take(1, "s.write", "another digest").treatment is Treatment.SEND and not replay.may_write
    assert replay.take(2, "s.write", "digest").treatment is Treatment.REPLAY and not replay.may_write
    assert replay.next_round(lambda _: True)[0] == [2] and replay.may_write


def test_rounds_are_renumbered_only_if_they_lack_room():
    replay = Replay([], RESUMED, Way(), is_planning=False)
    roomy = [read(arrival=Arrival(replay.begin_live_round([]), 0, 0, 0)) for _ in range(3)]
    tight = [read(arrival=Arrival(number, 0, 0, 0)) for number in (1, 2, 3)]
    assert spaced_out(roomy) == [] and [e.arrival for e in spaced_out(tight)] == [e.arrival for e in roomy]
