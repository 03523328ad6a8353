"""A plan reads each thing while the write before it is under way, and still erases nobody's edit."""

import threading

import pytest

from callsheet.runs import outgoing, read_ahead

APPEND = "for (const {id, notes} of await list()) await update(id, {notes: `${notes}!`})"


@pytest.fixture
def planned(open_board, monkeypatch):
    """Gives a board whose fifth update is answered only after the sixth card was read, and what applies its plan."""
    monkeypatch.setattr(read_ahead, "_WORTH_IT_FROM_S", 0)
    board, agent = open_board(cards=7)
    run = agent.run(board.code(APPEND), read_only=True, plan=True)["run"]
    board.was_read, board.meanwhile = threading.Event(), lambda: None

    def hold(tool, id):
        if (tool, id) == ("update_card", 4):
            board.calls.clear()
            board.once(board.after, "get_card", 6, board.was_read.set)
        if (tool, id) == ("update_card", 5) and board.was_read.wait(20):
            board.meanwhile()

    board.hold = hold
    return board, lambda: agent.run(resume=run)


def test_the_read_overlaps_the_write_before_it_and_is_made_once(planned, monkeypatch):
    monkeypatch.setattr(outgoing, "_READ_AHEAD_LASTS_S", 60)
    board, apply = planned
    assert apply()["writes"] == {"applied": 7} and board.column("notes") == [f"notes {n}!" for n in range(1, 8)]
    assert board.calls.index(("get_card", 6)) < board.calls.index(("update_card", 5))
    assert board.calls.count(("get_card", 6)) == 1


def test_an_edit_that_the_early_read_shows_changes_the_plan(planned):
    board, apply = planned
    board.once(board.after, "update_card", 4, lambda: board.edit(6, notes="mine"))
    assert apply()["error"]["code"] == "plan_changed" and board.cards[6]["notes"] == "mine"


def test_a_read_that_has_waited_for_a_slow_write_is_made_again(planned, monkeypatch):
    monkeypatch.setattr(outgoing, "_READ_AHEAD_LASTS_S", 0)
    board, apply = planned
    board.meanwhile = lambda: board.edit(6, notes="mine")
    assert apply()["error"]["code"] == "plan_changed" and board.cards[6]["notes"] == "mine"
