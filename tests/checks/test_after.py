"""A write that did something other than it said is found at its first record."""

import pytest

from tests.kit.agent import warning_codes
from tests.kit.board import drop

RETITLE = "for (const {id} of await list()) await update(id, {title: 'New'})"


@pytest.mark.parametrize("face", ["rest", "mcp"])
def test_an_erasure_stops_even_the_last_write_until_its_token_is_given(open_board, face):
    board, agent = open_board(face, cards=1, erases=["notes", "owner"])
    stopped = agent.run(board.code(f"try {{ {RETITLE} }} catch {{}}"))
    assert stopped["error"]["details"]["erased"] == {"notes": "notes 1", "owner": "ana"}
    again = agent.run(resume=stopped["run"], override="erased:b.update_card:notes")
    assert again["error"]["details"]["override"] == "erased:b.update_card:owner"
    assert agent.run(resume=again["run"], override=again["error"]["details"]["override"])["ok"]


def test_an_erasure_is_found_although_the_first_things_had_nothing_to_erase(open_board):
    board, agent = open_board(cards=20, erases=["notes"])
    for id in range(1, 9):
        board.edit(id, notes="")
    code = "await Promise.all((await list()).map(({id}) => update(id, {title: 'New'})))"
    assert agent.error(board.code(code))["code"] == "unexpected_change" and board.column("notes").count("") == 9


def test_a_server_that_lags_is_no_surprise(open_board):
    board, agent = open_board(ignores=["title"])
    board.after["update_card"] = lambda id: board.once(board.after, "get_card", id, lambda: board.edit(id, title="New"))
    assert warning_codes(agent.run(board.code(RETITLE))) == []


def test_a_read_that_fails_afterwards_fails_no_write(open_board):
    board, agent = open_board()
    board.after["update_card"] = lambda id: board.refuse_once("get_card", id, 500)
    assert agent.run(board.code(RETITLE))["writes"] == {"applied": 3}


def test_an_ignored_field_is_named_once_and_counted(open_board):
    board, agent = open_board(cards=8, ignores=["title"])
    (warning,) = agent.run(board.code(RETITLE))["warnings"]
    assert warning["code"] == "write_ignored" and "`title`" in warning["message"] and "7 more" in warning["message"]


def test_only_the_first_three_writes_are_read_back(open_board):
    board, agent = open_board(cards=12)
    agent.value(board.code(RETITLE))
    assert (board.count("get_card"), board.count("list_cards")) == (12 + 3, 1)


def test_a_person_sees_what_changed_and_the_agent_how_to_check_a_doubt(stage, open_board):
    board, agent = open_board()
    board.edit(1, notes="one\ntwo\nthree\n")

    board.once(board.after, "update_card", 2, drop)
    failed = agent.run(board.code("await update(1, {notes: 'one\\n2\\nthree\\n'}); await update(2, {owner: 'bo'})"))
    assert 'tools.b.get_card({"id":2})' in failed["error"]["hint"]
    text = stage.command("runs", failed["run"], "--config", agent.config).out
    assert "-two" in text and "+2" in text and 'owner: "ana" → "bo"' in text and "callsheet undo" in text
    rows = stage.logged(failed["run"], agent.config)["rows"]
    assert rows[-1]["changes"] == [{"field": "owner", "from": "ana", "to": "bo"}]


def test_doctor_lists_the_pairs_and_what_is_wrong_with_an_entrys_own(stage, open_board):
    board, _ = open_board("mcp")
    readers = {"archive_card": "get_card", "add_comment": "list_card", "gone": False}
    text = stage.command("doctor", "--config", stage.config({"b": board.entry | {"readers": readers}})).out
    assert (
        "update_card (get_card)" in text and "archive_card (get_card)" in text and "create_card (delete_card)" in text
    )
    assert "With no reader: add_comment" in text and 'no tool "list_card"' in text and 'no tool "gone"' in text
    broken = stage.command("doctor", "--config", stage.config({"b": board.entry | {"readers": {"update_card": 7}}}))
    assert "names no read for 'update_card'" in broken.out


def test_a_member_that_goes_with_a_replaced_object_is_an_erasure(open_board):
    board, agent = open_board()
    for id in board.cards:
        board.edit(id, place={"city": "Oslo"} | ({"zip": "0150"} if id > 1 else {}))
    stopped = agent.run(board.code("for (const id of [1, 2, 3]) await update(id, {place: {city: 'Rome'}})"))
    assert stopped["error"]["details"]["erased"] == {"place.zip": "0150"} and board.cards[3]["place"]["zip"] == "0150"
