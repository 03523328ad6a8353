"""Whatever the store did meanwhile, an ended run resumes, or the error says truthfully why not."""

import contextlib
import sqlite3

from redis import Redis

from callsheet.runs import result, telemetry
from callsheet.store.base import StoreError
from tests.kit.agent import Agent, warning_codes
from tests.kit.faults import calls_to, numbers, release
from tests.kit.stage import eventually

HELD = "await tools.s.write({n: 1}); await tools.s.read({hold: 1}); await tools.s.write({n: 2}); BUG"


def begin_held(agent, server, **arguments):
    delivery = agent.begin(HELD, **arguments)
    eventually(lambda: calls_to(server, "read"))
    return delivery


def test_a_run_that_ended_during_an_outage_that_lost_everything_resumes(open_agent, server, redis):
    agent = open_agent({"s": server}, store=redis.url)
    delivery = begin_held(agent, server)
    redis.kill()
    redis.wait()
    release(server)
    stopped = agent.finish(delivery)
    assert (stopped["error"]["code"], warning_codes(stopped)) == ("unavailable", ["not_stored"])
    assert agent.run(resume=stopped["run"])["run"] == stopped["run"]
    redis.again()
    other = open_agent({"s": server}, store=redis.url)
    with Redis.from_url(redis.url) as client:
        eventually(lambda: client.exists(f"callsheet:record:{stopped['run']}"))
    assert other.run(HELD.replace("BUG", ""), resume=stopped["run"])["ok"] and numbers(server) == [1, 2]


def test_a_record_that_vanishes_under_a_live_run_is_stored_whole_again(open_agent, server, redis):
    agent = open_agent({"s": server}, store=redis.url)
    delivery = begin_held(agent, server)
    with Redis.from_url(redis.url) as client:
        client.delete(f"callsheet:record:{delivery.run.id}")
    release(server)
    failed = agent.finish(delivery)
    assert agent.run(HELD.replace("BUG", ""), resume=failed["run"])["writes"] == {"replayed": 2}


def test_a_record_that_was_rolled_back_is_not_resumed(open_agent, server, redis):
    agent = open_agent({"s": server}, store=redis.url)
    delivery = begin_held(agent, server)
    with Redis.from_url(redis.url) as client:
        older = client.dump(key := f"callsheet:record:{delivery.run.id}")
        release(server)
        failed = agent.finish(delivery)
        client.restore(key, 0, older, replace=True)
    assert "lost the latest part" in agent.error(resume=failed["run"])["message"] and numbers(server) == [1, 2]


def lose_next_reply(agent, monkeypatch, is_the_one):
    store = agent.gateway.for_operator().store
    commit, lost = store.commit, []

    async def commit_and_lose_reply(changes):
        is_stored = await commit(changes)
        if not lost and any(map(is_the_one, changes)):
            lost.append(changes)
            raise StoreError("The reply was lost.", "Try again.", passing=True)
        return is_stored

    monkeypatch.setattr(store, "commit", commit_and_lose_reply)


def test_a_claim_whose_reply_was_lost_leaves_the_run_resumable(writer, server, monkeypatch):
    failed = writer.run("await tools.s.write({n: 1}); oops()")
    lose_next_reply(writer, monkeypatch, lambda change: "successor" in change.fields)
    code = "for (const n of [1, 2]) await tools.s.write({n})"
    refused = writer.run(code, resume=failed["run"])
    assert (refused["error"]["code"], refused["run"]) == ("unavailable", failed["run"])
    assert writer.run(code, resume=refused["run"])["ok"] and numbers(server) == [1, 2]


def test_a_write_whose_commit_lost_its_reply_is_not_sent_and_not_in_doubt(writer, server, monkeypatch):
    lose_next_reply(writer, monkeypatch, lambda change: '"n":2' in str(change.fields.values()))
    stopped = writer.run("for (const n of [1, 2]) await tools.s.write({n})")
    assert stopped["writes"] == {"applied": 1}
    assert writer.run(resume=stopped["run"])["ok"] and numbers(server) == [1, 2]


def test_a_locked_store_does_not_keep_the_envelope_and_the_run_resumes(stage, writer, server):
    delivery = begin_held(writer, server, timeout_ms=2000)
    with contextlib.closing(sqlite3.connect(stage.folder / "home" / "store.sqlite3", isolation_level=None)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        late = writer.finish(delivery)
    assert (late["error"]["code"], warning_codes(late)) == ("deadline_exceeded", ["not_stored"])
    release(server)
    assert writer.run(HELD.replace("BUG", ""), resume=late["run"])["ok"] and numbers(server) == [1, 2]


def test_the_records_of_delivered_successes_give_way_to_that_of_a_failure(open_agent, server):
    agent = open_agent({"s": server}, limits={"maxStoreMb": 2})
    failed = agent.run("await tools.s.write({n: 0}); oops()")
    for n in range(1, 30):
        assert agent.run(f"await tools.s.write({{n: {n}, text: 'x'.repeat(1e5)}})")["ok"]
    assert agent.run("await tools.s.write({n: 0})", resume=failed["run"])["writes"] == {"replayed": 1}


def test_a_fault_while_closing_loses_no_receipt(writer, server, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(result, "shorten", None)
        broken = writer.run("await tools.s.write({n: 1}); return 'x'.repeat(1e5)")
    assert (broken["error"]["code"], broken["receipts"][0]["args"]) == ("internal_error", {"n": 1})
    assert writer.run(resume=broken["run"])["writes"] == {"replayed": 1}


def test_a_failing_observer_harms_no_call(stage, server):
    class Failing(telemetry.Observer):
        def call_ended(self, connector, row):
            raise ValueError

        def run_ended(self, summary):
            raise ValueError

    with Agent(stage, {"s": server}, observer=Failing()) as agent:
        assert agent.run("await tools.s.write()")["writes"] == {"applied": 1}
