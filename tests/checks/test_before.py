"""Nobody's edit is erased, and what is no edit stops nothing."""

import itertools

import pytest

from callsheet.history.plan_text import summary_text
from tests.kit.agent import warning_codes
from tests.kit.board import Refused
from tests.kit.person import approve, shown

APPEND = "for (const {id, notes} of await list()) await update(id, {notes: `${notes}!`})"
ASSIGN = "for (const {id} of await list()) await update(id, {owner: 'bo'})"
ASK = {"policy": {"writes": "ask"}}
FACES = pytest.mark.parametrize("face", ["rest", "mcp"])


def plan(agent, code):
    return agent.run(code, read_only=True, plan=True)


def edit_after_first(board, id, **fields):
    board.once(board.after, "update_card", 1, lambda: board.edit(id, **fields))


@FACES
def test_a_program_builds_on_an_edit_that_is_made_while_it_runs(open_board, face):
    board, agent = open_board(face)
    edit_after_first(board, 3, notes="mine")
    done = agent.run(board.code(APPEND + "; console.log('end')"))
    assert board.column("notes") == ["notes 1!", "notes 2!", "mine!"] and board.count("update_card") == 3
    assert (done["writes"], done["calls"]["b.list_cards"], done["logs"]) == ({"applied": 3}, 1, ["end"])


def test_a_fan_out_starts_over_for_all_of_its_edits(open_board):
    board, agent = open_board(cards=30)
    board.once(board.after, "list_cards", None, lambda: [board.edit(id, notes="mine") for id in range(2, 31, 3)])
    agent.value(board.code("await Promise.all((await list()).map((c) => update(c.id, {notes: `${c.notes}!`})))"))
    assert board.column("notes").count("mine!") == 10 and board.count("update_card") == 30


@pytest.mark.parametrize("has_get", [True, False])
def test_a_card_that_was_deleted_before_a_resume_is_left_out(open_board, has_get):
    board, agent = open_board(cards=4, has_get=has_get)
    board.refuse_once("update_card", 2)
    failed = agent.run(board.code(APPEND))
    del board.cards[3]
    assert agent.run(resume=failed["run"])["ok"] and board.column("notes") == ["notes 1!", "notes 2!", "notes 4!"]


def test_a_card_that_has_only_moved_to_another_page_is_still_written(open_board):
    board, agent = open_board(cards=4, has_get=False)
    board.page_size, board.listed = 2, lambda card: card["owner"] == "ana" and card
    board.refuse_once("update_card", 3)
    failed = agent.run(
        board.code("for (const {id} of [...await list(1), ...await list(2)]) await update(id, {owner: 'bo'})")
    )
    assert agent.run(resume=failed["run"])["ok"] and board.column("owner") == ["bo"] * 4


@FACES
def test_a_token_overwrites_only_the_value_that_it_showed(open_board, face):
    board, agent = open_board(face)
    edit_after_first(board, 2, owner="cy")
    first = agent.run(board.code(ASSIGN))
    assert first["error"]["details"] | {"override": ""} == {
        "reason": "conflict", "override": "", "field": "owner", "seen": "ana", "now": "cy"
    }  # fmt: skip
    board.edit(2, owner="dee")
    second = agent.run(resume=first["run"], override=first["error"]["details"]["override"])
    assert second["error"]["details"]["now"] == "dee" and board.column("owner") == ["bo", "dee", "ana"]
    assert agent.run(resume=second["run"], override=second["error"]["details"]["override"])["ok"]
    assert board.column("owner") == ["bo"] * 3


def test_a_conflict_before_any_write_outlasts_a_resume_that_reads_afresh(open_board):
    board, agent = open_board()
    board.once(board.after, "get_card", 1, lambda: board.edit(1, owner="cy"))
    failed = agent.run(board.code("await get(1); await sleep(1); await update(1, {owner: 'bo'})"))
    assert agent.error(resume=failed["run"])["code"] == "conflict" and board.count("update_card") == 0


@pytest.mark.parametrize("rest", ["", "; await update(1, {title: 'Done'})"])
def test_a_conflict_that_is_caught_has_its_token_in_a_receipt(open_board, rest):
    board, agent = open_board()
    edit_after_first(board, 2, owner="cy")
    done = agent.run(board.code(ASSIGN + ".catch(() => {})" + rest))
    (receipt,) = done["receipts"]
    assert (done["ok"], receipt["status"], done["writes"]["conflict"]) == (True, "conflict", 1)
    assert "conflict" in warning_codes(done) and board.column("owner") == ["bo", "cy", "bo"]
    assert agent.run(resume=done["run"], override=receipt["override"])["ok"] and board.column("owner") == ["bo"] * 3


def test_an_edit_that_a_sent_write_cannot_follow_is_a_conflict(open_board):
    board, agent = open_board()
    board.once(board.after, "update_card", 2, lambda: board.edit(1, notes="mine"))
    error = agent.error(
        board.code("const {notes} = await get(1); await update(2, {notes}); await update(1, {notes: ''})")
    )
    assert (error["code"], board.cards[1]["notes"], board.count("update_card")) == ("conflict", "mine", 1)


def test_an_edit_after_the_chains_own_write_is_kept(open_board):
    board, agent = open_board()
    board.once(board.after, "add_comment", 1, lambda: board.edit(1, owner="ana"))
    code = "await get(1); await update(1, {owner: 'bo'}); await comment(1, {}); await update(1, {owner: 'cy'})"
    assert agent.error(board.code(code))["code"] == "conflict" and board.cards[1]["owner"] == "ana"


def test_a_counter_that_somebody_raises_too_loses_no_step(open_board):
    board, agent = open_board()
    edit_after_first(board, 2, points=6)
    agent.value(board.code("for (const {id, points} of await list()) await update(id, {points: points + 1})"))
    assert board.column("points") == [6, 7, 6]


@pytest.mark.parametrize(("edit", "is_deleted"), [({"title": "Mine"}, False), ({"comments": 2}, True), ({}, True)])
def test_any_field_but_a_time_or_a_count_keeps_a_delete_back(open_board, edit, is_deleted):
    board, agent = open_board()
    board.cards[2]["comments"] = 1
    board.once(board.after, "delete_card", 1, lambda: board.edit(2, **edit))
    agent.run(board.code("for (const {id} of await list()) await remove(id)"))
    assert (2 not in board.cards) == is_deleted


@FACES
@pytest.mark.parametrize(
    "code",
    [
        "await get(1); await archive(1); await update(1, {owner: 'bo'})",
        "await list(); for (const notes of [' A ', 'B', ' C']) await update(1, {notes})",
        "await list(); await Promise.all([...'abcde'].map((notes) => update(1, {notes})))",
        "await get(1); await update(1, {owner: 'bo'}); await remove(1)",
        "await get(9).catch(() => create({title: 'a'})); await update(4, {title: 'b'})",
        "const card = await get(1); await comment(1, {notes: 'Hi'}); await update(1, {notes: card.notes + '!'})",
    ],
)
@pytest.mark.parametrize("has_get", [True, False])
def test_the_chains_own_changes_are_no_conflict(open_board, face, code, has_get):
    board, agent = open_board(face, entry=None if has_get else {"readers": False})
    board.stored = lambda name, value, old: value.strip().lower()
    done = agent.run(board.code(code))
    assert done["ok"] and warning_codes(done) == [], done


def test_a_field_that_differs_in_every_answer_is_no_conflict(open_board):
    board, agent = open_board()
    signatures = itertools.count()
    board.before["get_card"] = lambda id: board.cards[id].update(notes=f"link?signature={next(signatures)}")
    code = "const {title, notes} = await get(1); await sleep(1); await update(1, {title, notes, owner: 'bo'})"
    assert agent.run(board.code(code))["ok"] and board.cards[1]["owner"] == "bo"


def test_a_badly_guessed_reader_raises_no_conflict(open_board):
    board, agent = open_board(entry={"readers": {"update_card": {"tool": "get_card", "args": {"id": "body.points"}}}})
    code = "for (const {id, notes} of (await list()).slice(1)) await update(id, {notes: `${notes}!`, points: 1})"
    assert agent.run(board.code(code))["ok"] and board.column("notes") == ["notes 1", "notes 2!", "notes 3!"]


def test_a_write_waits_for_its_own_read_and_goes_unchecked_past_a_forbidden_reader(open_board):
    board, agent = open_board()
    board.once(board.after, "get_card", 1, lambda: board.refuse_once("get_card", 1, 500))
    error = agent.error(board.code("await get(1); await sleep(1); await update(1, {owner: 'bo'})"))
    assert "had to be read again" in error["message"] and board.count("update_card") == 0

    def forbid(_):
        board.calls.append(("forbidden", None))
        raise Refused(403)

    board.before["get_card"] = forbid
    assert agent.run(board.code(ASSIGN))["ok"] and board.count("forbidden") == 1


def test_its_own_reads_wait_out_a_rate_limit_and_spend_no_budget(open_board):
    board, agent = open_board(settings={"limits": {"maxHostCalls": 4}})
    board.refuse_once("get_card", 2, 429)
    edit_after_first(board, 2, notes="mine")
    assert agent.run(board.code(APPEND))["ok"] and board.cards[2]["notes"] == "mine!"


def test_with_one_call_at_a_time_a_trial_waits_for_no_slot(open_board):
    board, agent = open_board(cards=6, settings={"limits": {"maxConcurrentCalls": 1}})
    board.edit(1, title="", notes="")
    agent.value(board.code("await Promise.all((await list()).map(({id}) => update(id, {owner: 'bo'})))"))
    assert board.column("owner") == ["bo"] * 6


def test_a_plan_shows_each_call_from_what_the_calls_before_it_leave(open_board):
    board, agent = open_board()
    code = "await update(1, {owner: 'bo'}); await update(1, {owner: 'cy'}); await remove(2); await create({title: 'a'})"
    first, second, delete, create = plan(agent, board.code(code))["plan"]["calls"]
    assert [each["changes"][0]["from"] for each in (first, second)] == ["ana", "bo"]
    assert {"field": "title", "from": "Card 2", "to": None} in delete["changes"] and "changes" not in create
    assert [each["undo"] for each in (first, delete, create)] == [True, False, True]


@pytest.mark.parametrize("has_get", [True, False])
def test_an_approval_does_not_pass_to_another_change(open_board, has_get):
    board, agent = open_board(has_get=has_get, settings=ASK)
    approve(agent, run := plan(agent, board.code(ASSIGN))["run"])
    board.edit(2, owner="cy")
    changed = agent.run(resume=run)
    assert changed["error"]["code"] == "plan_changed" and '"cy"' in changed["error"]["message"]
    assert [call.id for call in shown(agent, changed["run"]).gated] == [2] and board.count("update_card") == 0
    approve(agent, changed["run"])
    assert agent.run(resume=changed["run"])["ok"] and board.column("owner") == ["bo"] * 3


def test_a_prompt_shows_the_change_and_comes_again_if_that_is_no_longer_so(open_board):
    board, agent = open_board(settings=ASK)
    asked = []

    async def ask(question):
        asked.append(question.changes)
        board.edit(1, owner="cy")
        return "call"

    assert agent.run(board.code("await update(1, {owner: 'bo'})"), ask=ask)["writes"] == {"applied": 1}
    assert asked == ['owner: "ana" → "bo"', 'owner: "cy" → "bo"']


def test_a_thing_that_changes_before_every_resume_is_still_read_again(open_board):
    board, agent = open_board()
    code = "const {notes} = await get(1); await comment(2, {}); await update(1, {notes: `${notes}!`})"
    board.refuse_once("update_card", 1)
    envelope = agent.run(board.code(code))
    for edit in ("first", "second", "third"):
        board.edit(1, notes=edit)
        if edit != "third":
            board.refuse_once("update_card", 1)
        envelope = agent.run(resume=envelope["run"])
    assert envelope["ok"] and board.cards[1]["notes"] == "third!" and board.count("add_comment") == 1


def test_a_plan_names_its_things_and_sums_up_what_does_not_fit(open_board):
    board, agent = open_board(cards=40)
    planned = plan(agent, board.code(ASSIGN))
    assert len(planned["plan"]["calls"]) < 40 and "Of all 40: 40 things change. Fields: owner (40)." in planned["hint"]
    assert '{"id": 40} ("Card 40")' in summary_text(shown(agent, planned["run"]))


def test_a_field_that_the_reader_leaves_out_is_not_shown_as_empty(open_board):
    board, agent = open_board()
    del board.cards[1]["notes"]
    planned = plan(agent, board.code("await update(1, {notes: 'new', owner: 'bo'})"))
    assert 'notes: (not read) → "new"' in summary_text(shown(agent, planned["run"]))


def test_a_plan_is_still_held_to_what_it_showed_after_a_second_approval(open_board):
    board, agent = open_board(settings={"policy": {"ask": ["b.add_comment"]}})
    planned = agent.run(board.code("await comment(1, {}); await update(2, {owner: 'bo'})"), plan=True, read_only=True)
    approve(agent, planned["run"])
    board.refuse_once("add_comment", 1, 400)
    waiting = agent.run(resume=agent.run(resume=planned["run"])["run"])
    approve(agent, waiting["run"])
    board.once(board.after, "add_comment", 1, lambda: board.edit(2, owner="cy"))
    assert agent.error(resume=waiting["run"])["code"] == "plan_changed" and board.cards[2]["owner"] == "cy"
