"""A write happens once, and the agent is told of it."""

import asyncio
import json
import random

import pytest

from tests.kit.agent import warning_codes
from tests.kit.clients import WebClient
from tests.kit.faults import LIMITED, calls_to, release
from tests.kit.stage import eventually
from tests.kit.systems import deletes_open_files


@pytest.mark.parametrize(
    ("args", "status", "code"),
    [
        ({}, "applied", None),
        ({"error": "no"}, "failed", "tool_error"),
        ({"status": 422}, "failed", "connector_call_failed"),
        ({"status": 503, "headers": {"retry-after": "1"}}, "failed", "unavailable"),
        ({"rpc_error": -32602}, "failed", "invalid_args"),
        ({"rpc_error": -32603}, "unknown", "outcome_unknown"),
        ({"status": 502}, "unknown", "outcome_unknown"),
        ({"status": 200, "body": "garbled"}, "unknown", "outcome_unknown"),
        ({"drop": 1}, "unknown", "outcome_unknown"),
    ],
)
def test_a_write_is_reported_even_if_its_error_is_swallowed(agent, args, status, code):
    envelope = agent.run("return tools.web.write(inputs).then(() => null, (e) => e.code)", inputs=args)
    assert (envelope["value"], envelope["writes"]) == (code, {status: 1}) and envelope["run"]
    assert envelope.get("receipts") == (
        [{"id": 1, "tool": "web.write", "status": status, "args": args}] if status != "applied" else None
    )


def test_a_killed_program_still_has_its_receipts(writer):
    writer.value("await tools.s.read()")
    envelope = writer.run(
        "await tools.s.write({n: 1}); tools.s.write({hold: 1}); await tools.s.read(); for (;;);", timeout_ms=1500
    )
    assert [(each["status"], each["args"]) for each in envelope["receipts"]] == [
        ("unknown", {"hold": 1}),
        ("applied", {"n": 1}),
    ]
    assert f'resume: "{envelope["run"]}"' in envelope["error"]["hint"]


def test_a_failure_waits_for_sent_writes_and_sends_no_more(stage, open_agent, server):
    cue = stage.server(http=True)
    agent = open_agent({"s": server, "cue": cue}, limits={"maxConcurrentCalls": 2})
    calls = "await tools.s.read(); tools.s.write({hold: 1}); tools.s.read({hold: 1}); tools.s.write({queued: 1});"
    run = agent.begin(calls + "await tools.cue.read({hold: 1}); oops()")
    eventually(lambda: len(server.events("called")) == 3)
    WebClient(cue.port).handshake().call("release")
    eventually(lambda: server.events("cancelled"))
    WebClient(server.port).handshake().call("release")
    assert agent.finish(run)["writes"] == {"applied": 1} and server.written == [{"hold": 1}]


def test_a_chain_of_resumes_outlives_restarts_and_repeats_what_the_program_saw(open_agent, server):
    steps = [
        "const {count} = await tools.s.count(); await sleep(5);",
        "await Promise.all([1, 2].map((n) => tools.s.write({n, count, id: crypto.randomUUID(), at: Date.now()})));",
        "await tools.s.write({first: await Promise.race([tools.s.read({wait_ms: 30}), sleep(5)]) ?? Math.random()});",
        "await tools.s.write({at: new Date(), count});",
    ]
    run = None
    for known in (2, 3, 4):
        agent = open_agent({"s": server})
        envelope = agent.run("\n".join(steps[:known]) + "\noops()", resume=run)
        run = envelope["run"]
        agent.close()
    assert envelope["writes"] == {"applied": 1, "replayed": 3}
    assert len(server.written) == 4 and server.written[-1]["count"] == 1


def test_recorded_timers_do_not_wait_and_key_order_does_not_matter(writer, server):
    failed = writer.run("await sleep(2000); await tools.s.write({a: 1, b: 2}); oops()")
    envelope = writer.run(
        "await sleep(2000); return await tools.s.write({b: 2, a: 1})", resume=failed["run"], timeout_ms=1900
    )
    assert envelope["writes"] == {"replayed": 1} and len(server.written) == 1


def test_each_recorded_call_answers_one_call(writer, server):
    failed = writer.run("await tools.s.write(); oops()")
    assert writer.run("await tools.s.write(); await tools.s.write()", resume=failed["run"])["writes"] == {
        "applied": 1,
        "replayed": 1,
    }


def test_a_changed_write_is_not_sent_and_the_record_survives_the_attempt(writer, server):
    failed = writer.run("await tools.s.write({to: 'ann'}); oops()")
    refused = writer.run("await tools.s.write({to: 'Ann'})", resume=failed["run"])
    assert refused["error"]["code"] == "resume_failed" and all(
        name in refused["error"]["message"] for name in ("ann", "Ann")
    )
    broken = writer.run("await (", resume=refused["run"])
    assert writer.run("await tools.s.write({to: 'ann'})", resume=broken["run"])["writes"] == {"replayed": 1}
    assert server.written == [{"to": "ann"}]


def test_a_new_write_waits_until_the_old_ones_are_matched(writer, server):
    failed = writer.run("await tools.s.write({n: 1}); oops()")
    code = "await Promise.all([tools.s.write({n: 2}), tools.s.read({wait_ms: 20}).then(() => tools.s.write({n: 1}))])"
    assert writer.run(code, resume=failed["run"])["writes"] == {"applied": 1, "replayed": 1}


def test_a_failed_call_goes_out_again_unless_the_program_wrote_after_seeing_it_fail(writer, server):
    attempt = "const seen = await tools.s.read().then(() => 'worked', (e) => e.code);"
    for then, expected in (("", "worked"), ("await tools.s.write({seen});", "rate_limited")):
        writer.value("await tools.s.arm(inputs)", inputs={"after": 1, **LIMITED})
        code = f"await tools.s.write({{n: 1}}); {attempt} {then}"
        assert writer.value(code + "return seen", resume=writer.run(code + "oops()")["run"]) == expected


def test_once_a_new_write_is_sent_reads_go_out_too(writer):
    failed = writer.run("await tools.s.write(); await tools.s.count(); oops()")
    assert writer.value(
        "await tools.s.write(); await tools.s.write({new: 1}); return tools.s.count()", resume=failed["run"]
    ) == {"count": 2}


def test_a_record_is_resumed_once_and_then_names_its_successor(writer):
    failed = writer.run("await tools.s.write(); oops()")
    envelopes = [writer.finish(run) for run in [writer.begin("return 1", resume=failed["run"]) for _ in range(3)]]
    (winner,) = (each for each in envelopes if each["ok"])
    assert warning_codes(winner) == ["unmatched_writes"]
    assert all(winner["run"] in each["error"]["message"] for each in envelopes if not each["ok"])
    assert writer.error("return 1", resume="r_none")["code"] == "resume_failed"


@pytest.mark.parametrize("limits", [{"maxHostCalls": 4}, {"maxWrites": 3}, {"maxHostCalls": 7, "maxWrites": 3}])
@pytest.mark.parametrize(
    "job", ["for (const n of all) await tools.s.write({n})", "await Promise.all(all.map((n) => tools.s.write({n})))"]
)
def test_a_job_too_big_for_its_budget_gets_further_with_each_resume(open_agent, server, limits, job):
    agent, envelope = open_agent({"s": server}, limits=limits), {"ok": False, "run": None}
    for _ in range(4):
        envelope = agent.run(f"const all = [...Array(12).keys()]; {job}", resume=envelope["run"])
    assert envelope["ok"] and sorted(args["n"] for args in server.written) == list(range(12))


def test_the_writes_of_a_lost_run_are_refused_until_it_is_overridden(writer, server):
    code = "await Promise.all([tools.s.write({n: 1}), tools.s.write({n: 2})]);"
    lost = writer.begin(code + "await tools.s.read({hold: 1})")
    eventually(lambda: len(server.events("called")) == 3)
    writer.portal.call(lost.abandon)
    error = writer.error(code)
    assert error["code"] == "resume_failed" and lost.run.id in error["hint"] and len(server.written) == 2
    assert writer.error(code)["details"]["reason"] == "repeat"
    assert writer.run(code, override=lost.run.id)["writes"] == {"applied": 2}


def generated_job(chance):
    """A program whose writes each have a number and random arguments, and how many writes it has."""
    count, job = 0, chance.getrandbits(32)

    def write():
        nonlocal count
        count += 1
        extra = chance.choice(["", ", id: crypto.randomUUID()", ", at: Date.now()", ", luck: Math.random()", ", seen"])
        call = f"tools.s.write({{job: {job}, n: {count}{extra}}})"
        return f"sure(() => {chance.choice([call, f'retry(() => {call})'])})"

    def step():
        return chance.choice(
            [
                lambda: f"await {write()};",
                lambda: f"await Promise.all([{write()}, {write()}, tools.s.read()]);",
                lambda: (
                    f"await Promise.all([tools.s.read({{wait_ms: 3}}).then(() => "
                    f"{write()}), sleep(2).then(() => {write()})]);"
                ),
                lambda: f"for (const work of [() => {write()}, () => {write()}]) await work();",
                # An armed delay can take the place of the error, and the write is meant either way.
                lambda: f"try {{ throw await tools.s.read({{error: 'no'}}) }} catch {{ await {write()} }}",
                lambda: "seen = (await tools.s.count()).count;",
            ]
        )()

    steps = [step() for _ in range(chance.randint(3, 7))] + [f"await {write()};"]
    sure = "const sure = (work) => work().catch((e) => { if (e.code !== 'outcome_unknown') throw e });"
    return [f"let seen = 0; {sure}", *steps], count


def assert_each_written_once(written, count, unknown):
    numbers = [args["n"] for args in written]
    assert len(numbers) == len(set(numbers)) and set(range(1, count + 1)) - set(numbers) <= unknown


def unknown_in(envelope):
    return {each["args"]["n"] for each in envelope.get("receipts", ()) if each["status"] == "unknown"}


def test_generated_jobs_resume_through_any_fault_with_no_write_repeated(stage, open_agent):
    server = stage.server(http=True)
    agent = open_agent({"s": server})
    for seed in range(60):
        chance, before = random.Random(seed), len(server.written)
        steps, count = generated_job(chance)
        faults = [{"drop": 1}, {"status": 500}, LIMITED, {"error": "no"}, {"wait_ms": 400}, None]
        run, unknown = None, set()
        for fault in [*chance.sample(faults, 2), *[{}] * 8]:
            faulty = list(steps)
            if fault is None:
                faulty.insert(chance.randint(1, len(steps)), "oops();")
            elif fault:
                agent.value("await tools.s.arm(inputs)", inputs={"after": chance.randrange(3), **fault})
            envelope = agent.run("\n".join(faulty), resume=run, timeout_ms=150 if "wait_ms" in (fault or {}) else None)
            run, unknown = envelope.get("run"), unknown | unknown_in(envelope)
            assert envelope.get("error", {}).get("code") != "resume_failed", (seed, envelope)
            if envelope["ok"]:
                break
        assert envelope["ok"], (seed, envelope)
        assert_each_written_once(server.written[before:], count, unknown)


@pytest.mark.parametrize("seed", range(4))
def test_generated_jobs_resume_after_the_gateway_is_killed(stage, open_agent, seed):
    chance, server = random.Random(seed), stage.server(http=True)
    steps, count = generated_job(chance)
    config = stage.config({"s": server})
    client = stage.serve(config)
    client.start("\n".join(steps) + "await tools.s.read({hold: 1})")
    killed_after = chance.randint(1, count)
    eventually(lambda: len(server.written) >= killed_after)
    client.process.kill()
    client.process.wait()
    (crashed,) = json.loads(stage.command("runs", "--json", "--config", config).out)
    envelope = open_agent({"s": server}).run("\n".join(steps), resume=crashed["run"])
    assert crashed["state"] == "crashed" and envelope["ok"], envelope
    assert_each_written_once(server.written, count, unknown_in(envelope))


def test_after_a_crash_the_same_code_is_stopped_at_its_first_repeated_write(stage, open_agent, server):
    client = stage.serve(stage.config({"s": server}))
    client.start("await tools.s.write({hold: 1})")
    eventually(lambda: server.written)
    client.process.kill()
    client.process.wait()
    agent = open_agent({"s": server})
    lost = agent.error("await tools.s.write({hold: 1})")["details"]["run"]
    assert (
        agent.error("await tools.s.write({hold: 1})", resume=lost)["code"] == "outcome_unknown"
        and len(server.written) == 1
    )


@deletes_open_files
def test_a_live_run_that_was_taken_for_dead_sends_no_more_writes(stage, open_agent, writer, server):
    code = "await tools.s.write({n: 1}); await tools.s.read(inputs); await tools.s.write({n: 2})"
    other = open_agent({"s": server})
    other.value("await tools.s.count()")
    live = writer.begin(code, inputs={"hold": 1})
    eventually(lambda: calls_to(server, "read"))
    writer.portal.call(live.run.journal.flush)
    for presence in (stage.folder / "home" / "processes").iterdir():
        presence.unlink()
    other.value(code, inputs={"now": 1}, resume=live.run.id)
    WebClient(server.port).handshake().call("release")
    error = writer.finish(live)["error"]
    assert (error["code"], server.written) == ("resume_failed", [{"n": 1}, {"n": 2}])
    assert "taken over" in error["message"]


def test_a_record_that_is_opened_while_a_commit_waits_loses_no_entry(writer, server, monkeypatch):
    store, waits = writer.gateway.for_operator().store, []
    announce = store.announce

    async def announce_once_open():
        waits.append(True)
        while not run.run.journal.is_open:
            await asyncio.sleep(0.01)
        await announce()

    run = writer.begin("await tools.s.read({hold: 1}); await tools.s.write({n: 1}); oops()")
    monkeypatch.setattr(store, "announce", announce_once_open)
    eventually(lambda: waits and calls_to(server, "read"))
    release(server)
    writer.run(resume=writer.finish(run)["run"])
    assert (server.written, calls_to(server, "read")) == ([{"n": 1}], 1)
