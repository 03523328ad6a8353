"""Stores that the releases of formats 1 and 2 wrote: all in them opens, and resumes with no write made twice."""

import json
from pathlib import Path

import pytest

from callsheet.config.entries import connector_of
from callsheet.directory.listing_codec import decode_listing
from callsheet.history import attention, chains
from callsheet.records.record import code_of, read_record
from callsheet.records.run_log import read_run
from callsheet.store.base import Change
from callsheet.store.tokens import StoredTokens
from callsheet_connectors.auth.account import account_of
from tests.store.released.loading import Released

only_format_1 = pytest.mark.parametrize("version", [1])
only_format_2 = pytest.mark.parametrize("version", [2])


@pytest.fixture(params=[1, 2])
def version(request):
    return request.param


@pytest.fixture
def released(version, chosen, stage, server):
    return Released(version, chosen, stage.folder / "home", server.entry["url"])


@pytest.fixture
def upgraded(released, open_agent, server, stage):
    """A gateway on that store. `resume` goes on from one of its runs, and gives the envelope and the new writes."""
    agent = open_agent({"s": server, "gated": server}, **released.settings)

    def resume(name, **arguments):
        before, code = len(server.written), released.codes[name] if released.version == 1 else None
        envelope = agent.end_of(agent.execute(code, resume=released.runs[name], **arguments))
        return envelope, sorted(write["n"] for write in server.written[before:])

    def done(name, **arguments):
        envelope, written = resume(name, **arguments)
        assert envelope.get("value") == "done", envelope
        return written

    agent.resume, agent.done = resume, done
    agent.command = lambda *words: stage.command(*words, "--config", agent.config)
    return agent


def test_runs_that_did_not_finish_resume(upgraded):
    for name in ("failed", "lost", "crashed"):
        envelope, written = upgraded.resume(name)
        assert (envelope.get("writes"), written) == ({"applied": 1, "replayed": 1}, [f"{name} 2"]), envelope
    assert upgraded.resume("unknown")[0]["error"]["code"] == "outcome_unknown"


def test_an_unknown_write_can_be_settled_by_its_id(upgraded):
    assert upgraded.done("unknown", settle={"1": "applied"}) == ["unknown 2"]


def test_a_run_that_did_not_finish_stops_a_repeat_and_one_that_did_does_not(released, upgraded, server):
    for name in ("failed", "unknown", "successor", "lost", "crashed", "waiting"):
        details = upgraded.error(released.codes[name])["details"]
        assert (details["reason"], details["runs"]) == ("repeat", [released.runs[name]])
    assert upgraded.error("await tools.s.write({n: 'failed 1'})")["details"]["reason"] == "repeat"
    assert server.written == []
    assert upgraded.value(released.codes["finished"]) == "done" and len(server.written) == 2


def test_a_run_that_was_resumed_leads_to_its_successor(released, upgraded):
    envelope, written = upgraded.resume("resumed")
    assert envelope["error"]["details"] == {"reason": "already_resumed", "successor": released.runs["successor"]}
    assert (envelope["run"], written) == (released.runs["successor"], [])
    shown = upgraded.command("runs", released.runs["resumed"]).out
    assert released.runs["successor"] in shown
    assert upgraded.done("successor") == ["resumed 2"]


def test_approvals_that_wait_or_were_decided_still_count(released, upgraded):
    assert upgraded.done("approved") == ["approved 1", "approved 2", "approved 3"]
    ids = (2, 3, 4) if released.version == 2 else (1, 2, 3)
    assert upgraded.command("approve", released.runs["waiting"], "--yes", "--except", ids[0]).returncode == 0
    assert upgraded.done("waiting") == ["waiting 2", "waiting 3"]


def test_kept_values_and_the_log_open(released, upgraded):
    assert upgraded.value(f"return results.get('{released.dump['handle']}')") == {"rows": [1, 2]}
    listed = {each["run"]: each for each in json.loads(upgraded.command("runs", "--json", "--limit", 100).out)}
    states = {name: listed[released.runs[name]]["state"] for name in ("finished", "failed", "crashed")}
    assert states == {"finished": "ok", "failed": "failed", "crashed": "crashed"}


def test_filters_and_the_attention_list_find_the_runs_of_a_released_log(released, in_store):
    async def check(store):
        everything = (await chains.listed(store, 100, chains.Filter())).work
        for standing in ("ok", "failed", "crashed", "waiting", "approved"):
            expected = [work.last.run for work in everything if work.standing == standing]
            found = await chains.listed(store, 100, chains.Filter(standing, caller="local"))
            assert [work.last.run for work in found.work] == expected != []
        gated = (await chains.listed(store, 100, chains.Filter(connector="gated"))).work
        assert released.runs["waiting"] in [work.last.run for work in gated] and len(gated) < len(everything)
        kinds = {item.summary.run: item.kinds for item in (await attention.listed(store, 100)).items}
        found = [kinds.get(released.runs[name]) for name in ("unknown", "lost", "crashed", "finished", "resumed")]
        assert found == [["doubt", "unfinished"], ["unfinished"], ["unfinished"], None, None]

    in_store(released.chosen, check)


def test_every_record_and_log_is_read_whole(released, in_store):
    async def check(store):
        for run in released.runs.values():
            record, (summary, _) = await read_record(store, run, with_reads=True), await read_run(store, run)
            assert record.has_had(run) and summary.run == run and record.settlements is not None
            assert all(
                entry.outcome
                for entry in record.entries
                if entry.status in ("applied", "answered") and not entry.is_timer
            )
            assert bool(await store.get("log", run, "kept_until")) == bool(summary.writes)
        assert await store.get("log", released.runs["resumed"], "successor") == released.runs["successor"]
        assert set(await store.read("reads", released.runs["failed"])) == {"outcome:0", "outcome:2"}

    in_store(released.chosen, check)


def test_the_catalog_is_known_before_its_server_is_asked(released, open_agent, server, in_store):
    async def listings(store):
        return [await decode_listing(text) for _, text in await store.newest("listing", "listing", 10)]

    assert all(listing.tools for listing in in_store(released.chosen, listings))
    agent = open_agent({"s": server.entry | {"lazy": True}}, **released.settings)
    assert "size?: number" in str(agent.search(query="typed")) and server.events("connected") == []


def test_a_sign_in_still_holds(released, in_store):
    async def account(store):
        spec = connector_of("protected", released.dump["protected"], Path("config.json"))
        return await account_of(spec, StoredTokens(store, "key", must_encrypt=bool(released.chosen)))

    assert in_store(released.chosen, account) is not None


@only_format_1
def test_a_record_with_no_code_asks_for_it(released, upgraded):
    assert "`code`" in upgraded.error(resume=released.runs["failed"])["hint"]


@only_format_1
@pytest.mark.parametrize(
    ("name", "left"),
    [
        ("retried", "3"),
        ("retried otherwise", "3"),
        ("retried by hand", "3"),
        ("retried in vain", "23"),
        ("retried in part", "23"),
    ],
)
def test_a_retry_that_made_its_writes_afresh_resumes(upgraded, name, left):
    assert upgraded.done(name) == [f"{name} {n}" for n in left]


@only_format_2
def test_a_run_that_was_resumed_still_shows_its_code_and_error(released, in_store, stage):
    async def without_history(store):
        await store.commit([Change("history", released.runs["resumed"], {}, 1, replace=True)])
        return await code_of(store, released.runs["resumed"])

    assert in_store(released.chosen, without_history) == released.codes["resumed"]
    shown = stage.command("runs", released.runs["resumed"], "--config", stage.config({}, **released.settings)).out
    assert "resumed 2" in shown and "No." in shown


@only_format_2
def test_a_strike_and_a_settlement_still_count(upgraded):
    assert upgraded.done("struck") == ["struck 1", "struck 3"]
    assert upgraded.done("settled") == ["settled 2"]


@only_format_2
def test_a_plan_is_applied(upgraded, server):
    upgraded.done("plan")
    assert server.written == [{"n": "plan 1"}, {"n": "plan 2", "after": "plan 1"}]


@only_format_2
def test_a_changed_plan_that_reached_the_agent_is_applied(released, upgraded, server):
    upgraded.value("await tools.s.count()")  # The count is then the one that the changed plan has.
    assert upgraded.run(resume=released.runs["changed plan"])["ok"] and server.written == [{"count": 2}]


@only_format_2
def test_the_writes_that_a_run_borrowed_are_guarded_by_the_run_that_made_them(released, upgraded):
    envelope, written = upgraded.resume("borrower")
    assert (envelope["error"]["details"]["runs"], written) == ([released.runs["lost"]], [])


@only_format_2
def test_saved_programs_run_and_a_record_keeps_its_version(upgraded, server):
    upgraded.value("await tools.saved.note({n: 'again'})")
    upgraded.value("await tools.s.write({other: inputs.n})", inputs={"n": 1}, save="note")
    assert server.written == [{"n": "again"}, {"other": 1}]
    assert upgraded.done("calls saved") == ["calls saved 2"]


@only_format_2
def test_jobs_can_be_asked_about_and_resumed(released, upgraded, server):
    assert upgraded.wait(released.runs["ended job"])["value"] == "done"
    for name in ("interrupted job", "waiting job"):
        assert upgraded.error(released.codes[name])["details"]["reason"] == "repeat"
    assert upgraded.wait(released.runs["interrupted job"])["error"]["code"] == "interrupted"
    assert upgraded.done("interrupted job") == ["interrupted job 2"]
    assert upgraded.command("approve", released.runs["waiting job"], "--yes").returncode == 0
    assert upgraded.done("waiting job") == ["waiting job 1", "waiting job 2", "waiting job 3"]
    assert upgraded.value(released.codes["ended job"]) == "done"
