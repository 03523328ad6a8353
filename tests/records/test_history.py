"""What is kept of a run for a person to read, and for how long."""

import json
import subprocess

import pytest

from callsheet.config.load import load_config
from callsheet.history import attention, chains, run_details
from callsheet.history.masking import Mask
from callsheet.records import settlements
from callsheet.store.base import Change
from tests.kit.stage import CALLSHEET, eventually
from tests.kit.systems import home_at

SECRET, OPERATOR = "made-up-header-value", "o" * 32
FAILS = f"""await tools.s.write({{id: 'order-' + 105, key: inputs.key, other: '{OPERATOR}'}});
    const found = await tools.s.read({{result: {{content: [{{type: 'text', text: 'only in ' + 'a result'}}]}}}});
    throw new Error('locked by ' + inputs.key)"""


def store_of(agent):
    return agent.gateway.for_operator().store


def erase(agent, space, run):
    """As time would."""
    agent.portal.call(store_of(agent).commit, [Change(space, run, {}, 60, replace=True)])


def kept(agent, run):
    return agent.portal.call(store_of(agent).read, "history", run)


def account_of(agent, run):
    mask = Mask.of_config(load_config(str(agent.config)))
    account = agent.portal.call(run_details.account_of, store_of(agent), run, mask)
    return account, agent.portal.call(run_details.arguments_of, store_of(agent), account, account.rows, mask)


def listed(agent, limit=20, before=None):
    return agent.portal.call(chains.listed, store_of(agent), limit, chains.Filter(), before)


@pytest.mark.parametrize("days", [0, 7])
def test_a_run_is_shown_masked_from_its_record_and_then_from_the_history(stage, open_agent, server, days):
    entry = server.entry | {"headers": {"x-key": SECRET}}
    agent = open_agent({"s": entry}, history={"days": days}, http={"operatorToken": OPERATOR})
    run = agent.run(FAILS, inputs={"key": SECRET})["run"]
    if days:
        stored = json.dumps(eventually(lambda: "error" in (fields := kept(agent, run)) and fields))
        assert not any(text in stored for text in (SECRET, OPERATOR, "only in a result"))
        erase(agent, "record", run)
    shown = stage.logged(run, agent.config)
    assert shown["rows"][0]["args"] == {"id": "order-105", "key": "[redacted]", "other": "[redacted]"}
    assert (shown["error"]["message"], shown["error"]["line"]) == ("locked by [redacted]", 3)
    assert shown["program"] == FAILS.replace(OPERATOR, "[redacted]")
    text = stage.command("runs", run, "--config", agent.config).out
    assert "order-105" in text and ">   3 " in text and SECRET not in text
    erase(agent, "record", run)
    assert bool(kept(agent, run)) == bool(account_of(agent, run)[0].program) == bool(days)


def test_the_history_has_runs_that_only_read_and_is_bounded(open_agent, server):
    agent = open_agent(
        {"s": server.entry | {"headers": {"x-key": SECRET}}}, history={"days": 1}, limits={"maxWrites": 99}
    )
    agent.finish(reading := agent.begin("await tools.s.read()", read_only=True))
    assert "tools.s.read" in eventually(lambda: kept(agent, reading.run.id))["program"]
    code = "for (let n = 0; n < 90; n++) await tools.s.write({t: 'x'.repeat(8170 + n) + inputs.key + 'y'.repeat(2e4)})"
    run = agent.run(code, inputs={"key": SECRET})["run"]
    stored = "".join(eventually(lambda: "write:90" in (fields := kept(agent, run)) and fields).values())
    assert len(stored) < 600_000 and SECRET[:4] not in stored
    assert all(excerpt.is_whole for excerpt in account_of(agent, run)[1].values())
    erase(agent, "record", run)
    assert [excerpt.is_whole for excerpt in account_of(agent, run)[1].values()] == [False] * 90


def test_a_chain_outlasts_its_records_and_is_one_piece_of_work_on_any_page(open_agent, server):
    agent = open_agent({"s": server}, history={"days": 1})
    first = agent.run("await tools.s.write({n: 1}); throw new Error('first')")["run"]
    between = agent.run("await tools.s.write({n: 0})")["run"]
    last = agent.run("await tools.s.write({n: 1}); await tools.s.write({n: 2})", resume=first)["run"]
    eventually(lambda: "write:2" in kept(agent, last) and "error" in kept(agent, first))
    for run in (first, last):
        erase(agent, "record", run)
    assert (account := account_of(agent, first)[0]).successor == last and account.error.message == "first"
    assert [excerpt.text for excerpt in account_of(agent, last)[1].values()] == ['{"n":1}', '{"n":2}']
    newest = listed(agent, 1)
    assert [(work.last.run, work.standing, work.writes) for work in newest.work] == [(last, "ok", {"applied": 2})]
    older = listed(agent, 1, newest.older)
    assert ([work.last.run for work in older.work], older.older) == ([between], None)


def test_a_run_that_waited_reads_as_what_came_of_it_after_its_request_is_gone(stage, open_agent, server):
    agent = open_agent({"s": server}, policy={"writes": "ask"})
    runs = [agent.run(f"await tools.s.write({{n: {number}}})")["run"] for number in range(3)]
    for verb, run in zip(("approve", "deny"), runs, strict=False):
        stage.command(verb, run, "--yes", "--config", agent.config)
    for run in runs:
        erase(agent, "approval", run)
    shown = json.loads(stage.command("runs", "--json", "--config", agent.config).out)
    assert [(each["state"], each["standing"]) for each in shown] == [
        ("paused", standing) for standing in ("lapsed", "denied", "approved")
    ]


def settle(agent, run, status):
    agent.portal.call(lambda: settlements.settle(store_of(agent), run, 1, status, by="a person"))


def test_work_needs_attention_until_it_is_finished_even_if_its_only_write_is_settled_as_failed(writer, server):
    def kinds():
        return [item.kinds for item in writer.portal.call(attention.listed, store_of(writer), 5).items]

    writer.value("await tools.s.arm({after: 0, drop: true})")
    run = writer.run("await tools.s.write({n: 1})")["run"]
    assert kinds() == [["doubt", "unfinished"]]
    settle(writer, run, "failed")
    assert kinds() == [["unfinished"]]
    assert writer.run(resume=run)["ok"] and kinds() == []


def test_a_late_answer_beats_a_persons_word(writer, server):
    writer.value("await tools.s.read()")
    run = writer.run("return tools.s.write({hold: true})", timeout_ms=1500)["run"]
    settle(writer, run, "failed")
    writer.value("await tools.s.release()")
    assert writer.value(resume=run) == {"hold": True} and len(server.written) == 1
    with pytest.raises(settlements.NothingToSettle, match="has been resumed"):
        settle(writer, run, "applied")


def test_a_persons_word_approves_nothing(open_agent, server):
    async def approve(question):
        return "call"

    agent = open_agent({"s": server}, policy={"writes": "ask"})
    run = agent.run("await tools.s.write({drop: true})", ask=approve)["run"]
    settle(agent, run, "failed")
    resumed = agent.run(resume=run)
    assert resumed["error"]["code"] == "approval_required" and len(server.written) == 1
    assert [(each.by, each.status) for each in account_of(agent, resumed["run"])[0].summary.settled] == [
        ("a person", "failed")
    ]


def test_the_command_follows_a_run_until_it_ends(stage, writer):
    going = writer.begin("await tools.s.write({hold: true})")
    eventually(lambda: listed(writer).work)
    argv = [*CALLSHEET, "runs", going.run.id, "--follow", "--config", writer.config]
    following = stage.start(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    assert "1 under way. Writes: 1 in flight." in following.stderr.readline()
    writer.value("await tools.s.release()")
    assert writer.finish(going)["ok"] and "1 applied" in following.communicate(timeout=60)[0]


def test_a_new_config_keeps_a_week_and_an_existing_one_is_left_at_none(stage):
    stage.env |= home_at(stage.folder)
    configs = [stage.folder / "new.json", stage.config({})]
    for config in configs:
        stage.command("init", "--config", config)
    assert [load_config(str(config)).settings.history.days for config in configs] == [7, 0]
