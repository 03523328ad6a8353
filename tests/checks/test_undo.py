"""An undo puts back exactly what it says."""

import pytest

from tests.kit.agent import warning_codes
from tests.kit.board import drop
from tests.kit.person import approve

ASSIGN = "for (const {id} of await list()) await update(id, {owner: 'bo'})"


def undo(agent, done):
    planned = agent.run(undo=done["run"], read_only=True)
    assert planned["ok"], planned
    return planned


def applied(agent, planned):
    return agent.value(resume=planned["run"])


def whys(planned):
    return [each["why"] for each in planned["plan"]["cannot"]]


@pytest.mark.parametrize("face", ["rest", "mcp"])
def test_an_undo_can_be_undone_in_turn(open_board, face):
    board, agent = open_board(face, cards=6)
    before, done = board.state(), agent.run(board.code(ASSIGN + "; await update(1, {owner: 'cy', points: 0})"))
    after, undone = board.state(), agent.run(resume=undo(agent, done)["run"])
    assert undone["value"] == {"undone": 7, "left": 0} and board.state() == before
    assert applied(agent, undo(agent, done)) == {"undone": 7, "left": 0} and board.count("update_card") == 13
    assert applied(agent, undo(agent, undone)) == {"undone": 6, "left": 0} and board.state() == after


@pytest.mark.parametrize("is_meanwhile", [False, True])
def test_an_edit_after_the_undo_was_planned_is_left_alone(open_board, is_meanwhile):
    board, agent = open_board()
    planned = undo(agent, agent.run(board.code(ASSIGN)))
    board.once(board.after, "update_card", 3, lambda: board.edit(2, owner="cy")) if is_meanwhile else board.edit(
        2, owner="cy"
    )
    changed = agent.run(resume=planned["run"])
    assert changed["error"]["code"] == "plan_changed" and [each["id"] for each in changed["plan"]["cannot"]] == [2]
    assert applied(agent, changed) == {"undone": 2, "left": 1} and board.column("owner") == ["ana", "cy", "ana"]


def test_an_edit_as_small_as_a_comma_is_left_alone(open_board):
    board, agent = open_board(cards=5)
    done = agent.run(board.code("for (const {id} of await list()) await update(id, {title: 'Well done'})"))
    board.edit(5, title="Well, done")
    assert applied(agent, undo(agent, done)) == {"undone": 4, "left": 1} and board.cards[5]["title"] == "Well, done"


def test_a_value_that_a_person_set_between_two_writes_is_the_one_that_comes_back(open_board):
    board, agent = open_board()
    board.once(board.after, "add_comment", 2, lambda: board.edit(1, owner="cy"))
    done = agent.run(
        board.code("await update(1, {owner: 'bo'}); await comment(2, {}); await update(1, {owner: 'dee'})")
    )
    assert applied(agent, undo(agent, done)) == {"undone": 2, "left": 1} and board.cards[1]["owner"] == "cy"


@pytest.mark.parametrize("has_happened", [True, False])
def test_an_unknown_write_is_undone_by_what_a_read_shows(open_board, has_happened):
    board, agent = open_board()

    board.once(board.after if has_happened else board.before, "update_card", 2, drop)
    failed = agent.run(code := board.code(ASSIGN))
    assert applied(agent, undo(agent, failed)) == {"undone": 2, "left": 0} and board.column("owner") == ["ana"] * 3
    assert agent.error(resume=failed["run"])["details"]["reason"] == "undone"
    assert agent.run(code)["writes"] == {"applied": 3}


def test_a_write_that_a_person_has_built_on_is_not_called_undone_for_a_later_one_that_never_came(open_board):
    board, agent = open_board()

    def edit():
        board.edit(1, title="Mine, and theirs")
        board.once(board.before, "update_card", 1, drop)

    board.once(board.after, "add_comment", 2, edit)
    code = "await update(1, {title: 'Mine'}); await comment(2, {}); await update(1, {title: 'Other'})"
    failed = agent.run(board.code(code))
    assert failed["writes"] == {"applied": 2, "unknown": 1}
    planned = undo(agent, failed)
    assert "Somebody has changed" in whys(planned)[0] and applied(agent, planned) == {"undone": 0, "left": 3}


def test_the_writes_that_are_left_stay_guarded(open_board):
    board, agent = open_board()
    failed = agent.run(code := board.code("await comment(1, {notes: 'Hi'}); await update(1, {owner: 'bo'}); oops()"))
    assert applied(agent, undo(agent, failed)) == {"undone": 1, "left": 1}
    assert "was undone" in agent.error(code)["hint"] and board.count("add_comment") == 1


def test_what_an_erasing_tool_would_erase_is_sent_along(open_board):
    board, agent = open_board(cards=5, erases=["notes"])
    before = board.state()
    done = agent.run(board.code("for (const {id, notes} of await list()) await update(id, {owner: 'bo', notes})"))
    board.edit(5, notes="mine")
    assert applied(agent, undo(agent, done)) == {"undone": 5, "left": 0}
    assert board.state() == before | {5: before[5] | {"notes": "mine"}}


@pytest.mark.parametrize(("old", "why"), [("********", "masked"), ("sk-****1234", "masked"), ("caf\ufffd", "not text")])
def test_an_old_value_that_is_not_the_real_one_is_never_sent(open_board, old, why):
    board, agent = open_board()
    board.edit(1, notes=old)
    planned = undo(agent, agent.run(board.code("await update(1, {notes: 'new'})")))
    assert planned["plan"]["calls"] == [] and why in whys(planned)[0]


def test_a_tool_that_appends_is_not_given_the_old_value(open_board):
    board, agent = open_board()
    board.stored = lambda name, value, old: old + value
    planned = undo(agent, agent.run(board.code("await update(1, {notes: ' more'})")))
    assert planned["plan"]["calls"] == [] and "adds to" in whys(planned)[0]


def test_a_reference_is_sent_back_in_the_form_that_the_write_takes(open_board):
    board, agent = open_board()
    board.stored = lambda name, value, old: {"id": len(value), "login": value}
    board.edit(1, owner={"id": 3, "login": "ana"})
    done = agent.run(board.code("await update(1, {owner: 'bo'})"))
    assert "warnings" not in done and applied(agent, undo(agent, done)) == {"undone": 1, "left": 0}
    assert board.cards[1]["owner"]["login"] == "ana"


def test_only_what_was_provably_made_and_left_untouched_is_deleted(open_board):
    board, agent = open_board()
    done = agent.run(board.code("for (const title of 'abc') await create({title}); await remove(1)"))
    board.edit(5)
    waiting = agent.run(resume=(planned := undo(agent, done))["run"])
    assert waiting["error"]["code"] == "approval_required" and "Card 1" in whys(planned)[1]
    approve(agent, waiting["run"])
    assert applied(agent, waiting) == {"undone": 2, "left": 2} and sorted(board.cards) == [2, 3, 5]

    board, agent = open_board("mcp")
    assert "not there before" in whys(undo(agent, agent.run(board.code("await create({title: 'a'})"))))[0]


def test_an_undo_whose_chain_has_gone_on_sends_nothing(open_board):
    board, agent = open_board()
    board.refuse_once("update_card", 3)
    planned = undo(agent, failed := agent.run(board.code(ASSIGN)))
    assert agent.run(resume=failed["run"])["ok"]
    assert agent.error(resume=planned["run"])["details"]["reason"] == "already_resumed"
    assert applied(agent, undo(agent, failed)) == {"undone": 3, "left": 0}


def test_an_undo_is_only_for_the_same_servers_and_takes_no_code(open_agent, open_board):
    board, agent = open_board()
    done = agent.run(board.code(ASSIGN))
    other = open_agent({"b": board.entry | {"headers": {"x-key": "another"}}})
    stop = other.error(undo=done["run"], read_only=True)
    assert stop["details"]["reason"] == "server_changed" and "undo:" in stop["hint"]
    assert other.run(undo=done["run"], read_only=True, override=stop["details"]["override"])["ok"]
    assert agent.error("return 1", resume=undo(agent, done)["run"])["code"] == "invalid_args"
    assert agent.error(undo="r_000000000000", read_only=True)["details"]["reason"] == "no_record"


def test_the_command_shows_the_plan_and_undoes_all_but_what_is_struck(stage, open_board):
    board, agent = open_board(settings={"policy": {"ask": ["b.add_*"]}})
    run, words = agent.run(board.code(ASSIGN))["run"], ("--config", agent.config)
    unasked = stage.command("undo", run, *words)
    assert 'owner: "bo" → "ana"' in unasked.out and "--yes" in unasked.err and board.column("owner") == ["bo"] * 3
    assert "Undone: 2 writes. Left: 1." in stage.command("undo", run, "--yes", "--except", "1", *words).out
    assert board.column("owner") == ["ana", "ana", "bo"]


@pytest.mark.parametrize(
    ("beside", "afterwards"),
    [
        pytest.param([0, 0, 0, 0], [5, 5, 5, 5], id="the tool resets it"),
        pytest.param([0, 0, 8, 0], [5, 5, 8, 5], id="the tool resets it, and a person edits one"),
        pytest.param([5, 0, 5, 5], [5, 0, 5, 5], id="a person edits one"),
        pytest.param([1, 2, 3, 4], [1, 2, 3, 4], id="people edit each"),
        pytest.param([0, 0, 5, 0], [0, 0, 5, 0], id="another bulk edit keeps pace with most"),
    ],
)
def test_what_a_tool_changes_unasked_comes_back_and_an_edit_beside_a_write_does_not(open_board, beside, afterwards):
    board, agent = open_board(cards=4)
    board.after["update_card"] = lambda id: board.edit(id, points=beside[id - 1])
    done = agent.run(board.code(ASSIGN))
    board.after.clear()
    assert applied(agent, undo(agent, done)) == {"undone": 4, "left": 0}
    assert board.column("points") == afterwards and board.column("owner") == ["ana"] * 4


def test_a_field_that_a_tool_derives_from_what_it_is_given_comes_back(open_board):
    board, agent = open_board()
    before = board.state()
    board.after["update_card"] = lambda id: board.edit(id, notes=board.cards[id]["title"].lower().replace(" ", "-"))
    done = agent.run(board.code("for (const {id} of await list()) await update(id, {title: `New Title ${id}`})"))
    board.after.clear()
    assert applied(agent, undo(agent, done)) == {"undone": 3, "left": 0} and board.state() == before


def test_an_undo_sends_the_version_that_the_thing_has_now(open_board):
    board, agent = open_board()
    board.edit(1, version=1)
    board.stored = lambda name, value, old: (old + 1 if value == old else 1 / 0) if name == "version" else value
    run = agent.run(board.code("await update(1, {title: 'New', version: (await get(1)).version})"))["run"]
    assert agent.value(resume=agent.run(undo=run, read_only=True)["run"]) == {"undone": 1, "left": 0}
    assert (board.cards[1]["title"], board.cards[1]["version"]) == ("Card 1", 3)


@pytest.mark.parametrize("takes_null", [True, False])
def test_a_member_that_was_merged_in_is_taken_away_or_the_undo_says_so(open_board, takes_null):
    def merged(name, value, old):
        given = {each: member for each, member in value.items() if takes_null or member}
        return {each: member for each, member in (old | given).items() if member}

    board, agent = open_board()
    board.edit(1, place={"city": "Oslo"})
    board.stored = merged
    run = agent.run(board.code("await update(1, {place: {zip: '0150'}})"))["run"]
    undone = agent.run(resume=agent.run(undo=run, read_only=True)["run"])
    assert undone["value"]["undone"] == takes_null == (board.cards[1]["place"] == {"city": "Oslo"})
    assert ("not_undone" in warning_codes(undone)) != takes_null


@pytest.mark.parametrize("is_after_the_approval", [False, True])
def test_an_edit_is_left_alone_by_an_undo_that_has_needed_a_second_approval(open_board, is_after_the_approval):
    board, agent = open_board(settings={"policy": {"writes": "ask"}})
    approve(agent, (waiting := agent.run(board.code(ASSIGN)))["run"])
    approve(agent, (planned := undo(agent, agent.run(resume=waiting["run"])))["run"])
    board.refuse_once("update_card", 3, 400)
    envelope = agent.run(resume=planned["run"])
    if is_after_the_approval:
        approve(agent, (envelope := agent.run(resume=envelope["run"]))["run"])
        board.once(board.after, "get_card", 3, lambda: board.edit(3, owner="cy"))
    else:
        board.edit(3, owner="cy")
    changed = agent.run(resume=envelope["run"])
    assert changed["error"]["code"] == "plan_changed" and "left alone" in whys(changed)[0]
    assert applied(agent, changed) == {"undone": 2, "left": 1} and board.column("owner") == ["ana", "ana", "cy"]
