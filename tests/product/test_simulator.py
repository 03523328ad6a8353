"""The simulator's own promises: a seed fixes all that happens, a kill is a kill, and a failure can be replayed."""

import asyncio
import re
import sys
from random import Random

import pytest

from callsheet.store.base import Change, StoreError
from callsheet_connectors import clock
from checker.simulated.loop import Endless, Process, VirtualLoop, VirtualSource
from checker.simulated.store import MemoryStore, StoreServer
from tests.kit.outside import ROOT

ROUGH = ("--roughness", 10, "--always-strike", "--idle-hours", 0.5, "--transcripts", "--commits")


@pytest.fixture
def simulate(stage):
    """Runs the command in a process of its own, after `plant`, which is Python that changes the product."""

    def run(*arguments, plant="", hash_seed=0):
        stage.env["PYTHONHASHSEED"] = str(hash_seed)
        script = f"import sys\nfrom checker.simulated.command import main\n{plant}\nsys.exit(main())"
        done = stage.finish([sys.executable, "-c", script, *arguments], cwd=ROOT)
        assert "Failed jobs: " in done.out and not done.err, done.out[-2000:] + done.err
        return done

    return run


@pytest.fixture
def loop(monkeypatch):
    loop = VirtualLoop()
    monkeypatch.setattr(clock, "source", VirtualSource(loop, Random(0)))
    yield loop
    loop.close()


def shown_jobs(done):
    return done.out.rpartition("\nJobs: ")[0]


def test_a_seed_gives_one_transcript_alone_or_in_a_batch_under_any_hash_seed(simulate):
    batch = shown_jobs(simulate("--jobs", 24, *ROUGH, hash_seed=1))
    assert shown_jobs(simulate("--jobs", 24, "--processes", 2, *ROUGH, hash_seed=2)) == batch
    assert batch.endswith(shown_jobs(simulate("--only", 24, *ROUGH, hash_seed=3)))
    assert all(each in batch for each in ("kill gateway is over", "stop gateway is over", "a prompt", "is frozen"))


def test_a_reused_isolate_does_what_a_new_one_does(simulate):
    assert shown_jobs(simulate("--jobs", 10, *ROUGH)) == shown_jobs(simulate("--jobs", 10, *ROUGH, "--new-isolates"))


def test_every_job_can_have_a_kill_or_an_outage(simulate):
    jobs = simulate("--jobs", 20, "--always-strike", "--transcripts").out.split("To replay it")[1:]
    assert len(jobs) == 20 and all(re.search(r"disturbance: (kill gateway|\w+ store)", job) for job in jobs)


RARE_ORDERS = {
    "a struck call that got no answer": 529394,
    "a lost job that plans": 530718,
    "a job that was taken up while its gateway was frozen, and then an outage": 2004729,
    "a kill just after a call has left an approved plan": 2011377,
    "a passed-over write that waits for a person, before one that holds the time": 2066177,
    "an edit while an undo is being planned, and then a kill": 2093300,
    "a job that fails in an outage, and a kill before its end is stored": 3000612,
    "an undo that leaves an edit alone, and then plans only a part of itself again": 3061215,
    "a call that is kept beside a strike, and a plan that changes twice": 3168931,
    "a call that is kept beside one strike, and whose thing is struck later": 3084611,
    "an unknown write whose second try is cut from the receipts": 6007462,
}


@pytest.mark.parametrize("seed", RARE_ORDERS.values(), ids=RARE_ORDERS)
def test_a_rare_order_of_events_is_exact(simulate, seed):
    assert simulate("--only", seed, "--idle-hours", 144, "--always-strike").returncode == 0


def test_a_chain_that_goes_on_while_another_run_looks_at_it_stays_guarded(simulate):
    assert simulate("--only", 43543, "--roughness", 3, "--always-strike").returncode == 0


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(3158034, id="a person edits three things, each just after its write"),
        pytest.param(5052212, id="an ignored write is undone, although a later one to its thing is left"),
        pytest.param(5090921, id="the store loses a strike, and the person then approves that call"),
        pytest.param(5098464, id="a gateway is frozen while the answer to a read is on its way"),
    ],
)
def test_a_rare_job_is_exact(simulate, seed):
    assert simulate("--only", seed, "--idle-hours", 144).returncode == 0


def test_a_job_can_be_killed_after_each_of_its_commits(simulate):
    out = simulate("--only", 2, "--every-kill").out
    runs, kills = int(re.search(r"(\d+) jobs took", out)[1]), int(re.search(r"(\d+) kill gateway", out)[1])
    assert runs > 10 and kills == runs - 1


def test_a_failure_comes_with_a_command_that_replays_it(simulate):
    plant = (
        "from checker.simulated.store import MemoryStore\n"
        "async def read_nothing(*_): return {}\n"
        "MemoryStore.read = read_nothing"
    )
    batch = simulate("--jobs", 4, "--show", 4, plant=plant)
    alone = simulate(*re.findall(r"To replay it: python -m checker.simulated (.*)", batch.out)[-1].split(), plant=plant)
    assert batch.returncode == alone.returncode == 1 and shown_jobs(batch).endswith(shown_jobs(alone))


@pytest.mark.parametrize(
    ("module", "table", "reason", "finding"),
    [
        ("replay", "READS", "what came after it may depend on it", "dead end"),
        ("next_step", "WRITE", "another chain may have made it", "repeated"),
        ("next_step", "WRITE", "policy wants a person's word", "unseen"),
        ("next_step", "WRITE", "somebody may have edited it", "edit erased"),
        ("repeats", "_STANDINGS", "it failed, or was cancelled", "repeated"),
    ],
)
def test_a_rule_that_is_taken_out_is_missed(simulate, module, table, reason, finding):
    plant = (
        f"from callsheet.rules import {module} as rules\n"
        f"rules.{table} = tuple(rule for rule in rules.{table} if {reason!r} not in rule.because)"
    )
    done = simulate("--jobs", 200, "--until", finding, "--show", 0, plant=plant)
    assert done.returncode == 1 and finding in done.out.rpartition("Findings: ")[2]


@pytest.mark.parametrize(
    ("module", "fault", "finding"),
    [
        ("runs.check_before", "differences = lambda *_, **__: []", "edit erased"),
        ("rules.undo", "_fits = lambda *_: True", "edit erased"),
        ("rules.undo", "Restorer._old_values = lambda *_: {}", "false undo"),
        ("rules.surprises", "Lessons.wants_read_back = lambda *_: False", "misreported"),
    ],
)
def test_a_fault_in_the_checks_is_found(simulate, module, fault, finding):
    plant = f"import callsheet.{module} as module\nmodule.{fault}"
    done = simulate("--jobs", 200, "--until", finding, "--show", 0, plant=plant)
    assert done.returncode == 1 and finding in done.out.rpartition("Findings: ")[2]


@pytest.mark.parametrize(
    ("plant", "finding"),
    [
        (
            "async def life(*_, **__): return ''\nMemoryStore.life = life\nscenario._CHANCE_OF_GOING_BACK = 1",
            "repeated",
        ),
        ("cancels.unless_stopped = lambda run: Change('cancel', run, {}, 1)", "sent after a cancel"),
    ],
)
def test_a_lost_commit_or_a_cancel_that_goes_unheeded_is_found(simulate, plant, finding):
    names = "from callsheet.records import cancels\nfrom checker.simulated.store import Change, MemoryStore\n"
    names += "from checker.simulated import scenario\n"
    done = simulate("--jobs", 500, "--roughness", 12, "--until", finding, "--show", 0, plant=names + plant)
    assert done.returncode == 1 and finding in done.out.rpartition("Findings: ")[2]


@pytest.mark.parametrize("method", ["commit", "announce"])
def test_an_unexpected_exception_in_a_gateway_is_a_finding(simulate, method):
    plant = f"from checker.simulated.store import MemoryStore\nMemoryStore.{method} = lambda *_: 1 / 0"
    done = simulate("--jobs", 3, plant=plant)
    assert done.returncode == 1 and re.search(r"Job \d: exception: .*ZeroDivisionError", done.out)


def test_time_jumps_and_a_killed_process_runs_no_finally(loop):
    cleaned_up = []

    async def work(name):
        try:
            await asyncio.sleep(86_400)
        finally:
            cleaned_up.append(name)

    async def kill_one():
        killed, spared = Process(), Process()
        killed.spawn(work("killed"))
        task = spared.spawn(work("spared"))
        await asyncio.sleep(1)
        killed.is_dead = True
        await task

    loop.run(kill_one())
    assert cleaned_up == ["spared"] and loop.time() > 86_400


def test_the_loop_reports_an_error_that_nobody_saw_and_a_wait_that_cannot_end(loop):
    async def fail():
        raise KeyError

    async def wait_for_ever():
        Process().spawn(fail())
        await asyncio.Event().wait()

    with pytest.raises(Endless):
        loop.run(wait_for_ever())
    assert [type(error) for error in loop.unhandled_errors()] == [KeyError]


def test_commits_that_are_under_way_together_land_in_any_order(loop):
    async def last_to_land(seed):
        store = MemoryStore(StoreServer(Random(seed), is_remote=True))
        await asyncio.gather(*(store.commit([Change("kept", "a", {"x": value}, 60)]) for value in "12"))
        return await store.get("kept", "a", "x")

    assert {loop.run(last_to_land(seed)) for seed in range(20)} == {"1", "2"}


@pytest.mark.parametrize(
    ("outage", "left"), [("restarting", None), ("locked", None), ("frozen", "1"), ("losing replies", "1")]
)
def test_a_commit_that_fails_in_an_outage_may_have_landed(loop, outage, left):
    async def commit_in_outage():
        store = MemoryStore(server := StoreServer(Random(0), is_remote=True))
        server.begin_outage(outage, 7)
        with pytest.raises(StoreError):
            for _ in range(10):
                await store.commit([Change("kept", "a", {"x": "1"}, 60)])
        await asyncio.sleep(10)
        return await store.get("kept", "a", "x")

    assert loop.run(commit_in_outage()) == left
