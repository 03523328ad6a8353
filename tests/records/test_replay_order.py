"""The order of a record, where only a rare timing shows it from the outside."""

from callsheet.records.entry import Arrival, Entry
from callsheet.records.replay import Replay, Terms, Treatment


def test_a_planned_call_goes_on_record_after_the_rounds_that_really_came_before_it():
    planned = Entry(0, "s.write", "digest", 0, True, "planned", Arrival(1, 0, 1_000, 500), write_id=1, planned_as=1)
    replay = Replay([planned], Terms(), frozenset(), is_planning=False)
    for _ in range(3):
        replay.begin_live_round([])
    taken = replay.take(1, "s.write", "digest")
    assert taken.treatment is Treatment.REFRESH
    assert taken.entry.asked_in_round == 3
    assert taken.entry.arrival == Arrival(4, 0, 1_000, 500)
