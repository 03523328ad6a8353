"""Whatever a program does, the gateway goes on."""

import asyncio
import json
import sys
from pathlib import Path

import psutil
import pytest

from callsheet_sandbox import launch
from callsheet_sandbox.pool import NoWorker, Pool
from callsheet_sandbox.seam import Clock, Names, Overloaded, PoolLimits, Program
from callsheet_sandbox.wire import Kind, frame
from tests.kit.stage import eventually, is_running

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has these protections.")


def workers_of(pool):
    return [psutil.Process(worker.pid) for worker in list(pool._workers)]


async def outcome_of(pool, code, owner="one"):
    sandbox = await pool.acquire(owner)
    try:
        return (await sandbox.start(Program(code, "{}", "1" * 32, Clock(1, 1), Names(0, "{}")))).outcome
    finally:
        await pool.release(sandbox)


@pytest.mark.parametrize(
    "code",
    [
        "for (;;);",
        "await sleep(1); for (;;);",
        "const spin = () => void Promise.resolve().then(spin); spin(); await sleep(1)",
        "/(a+)+$/.test('a'.repeat(60) + 'b')",
        "return {get a() { for (;;); }}",
        "await sleep(1e9)",
    ],
)
def test_a_program_that_will_not_stop_meets_its_deadline_and_keeps_its_logs(agent, code):
    envelope = agent.run(f"console.log('before'); {code}", timeout_ms=700)
    assert (envelope["error"]["code"], envelope["logs"]) == ("deadline_exceeded", ["before"])
    assert agent.value("return await tools.local.read({a: 1})") == {"a": 1}


@pytest.mark.parametrize(
    "code",
    [
        "const all = []; for (;;) all.push({n: all.length, text: 'x'.repeat(99) + all.length})",
        "await sleep(1); const all = []; for (;;) all.push(Array(1e5).fill(0.5))",
        "const all = []; for (;;) all.push(new Uint8Array(2e7).fill(1))",
        pytest.param("new ArrayBuffer(2 ** 33)", marks=linux_only),  # Elsewhere, memory counts once it is touched.
        "'x'.repeat(2 ** 28).split('')",
    ],
)
def test_a_program_that_will_not_stop_growing_meets_the_memory_limit(open_agent, code):
    agent = open_agent(limits={"memoryMb": 64})
    envelope = agent.run(f"console.log('before'); {code}")
    assert (envelope["error"]["code"], envelope["logs"]) == ("memory_exceeded", ["before"])
    assert "memoryMb" in envelope["error"]["message"] and agent.value("return 1") == 1


@linux_only
def test_a_worker_that_swallows_failed_allocations_stays_under_600_mb(stage):
    script = """if True:
        import asyncio, resource
        from tests.sandbox.test_containment import Pool, PoolLimits, outcome_of
        async def main():
            async with Pool(PoolLimits()) as pool:
                code = "const all = []; for (;;) try { all.push(new Uint8Array(1e7).fill(1)) } catch {}"
                print((await outcome_of(pool, code)).code)
        asyncio.run(main())
        print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)"""
    code, peak_mb = stage.finish([sys.executable, "-c", script], cwd=None).out.split()
    assert code == "memory_exceeded" and 256 < int(peak_mb) < 600


def test_a_worker_that_is_killed_fails_its_run_only(stage, open_agent):
    server = stage.server()
    agent = open_agent({"s": server})
    run = agent.begin("console.log('before'); await tools.s.read({hold: 1})")
    eventually(lambda: server.events("called"))
    for worker in workers_of(agent.gateway._services.pool):
        assert worker.environ() == {} or sys.platform != "linux"
        worker.kill()
    envelope = agent.finish(run)
    assert (envelope["error"]["code"], envelope["logs"]) == ("sandbox_crashed", ["before"])
    assert agent.value("return 1") == 1


@pytest.mark.anyio
async def test_a_worker_that_died_while_idle_costs_no_run(monkeypatch):
    monkeypatch.setattr("callsheet_sandbox.sandbox._NOTICE_OF_DEATH_S", 60)
    async with Pool(PoolLimits()) as pool:
        await pool.protections()
        workers_of(pool)[0].kill()
        assert (await outcome_of(pool, "return 1")).value == 1


@pytest.mark.anyio
async def test_the_death_of_a_replacement_worker_is_noticed(monkeypatch):
    monkeypatch.setattr("callsheet_sandbox.sandbox._NOTICE_OF_DEATH_S", 60)
    async with Pool(PoolLimits()) as pool:
        await pool.protections()
        workers_of(pool)[0].kill()
        sandbox = await pool.acquire("one")
        step = await sandbox.start(Program("await sleep(1e6)", "{}", "1" * 32, Clock(1, 1), Names(0, "{}")))
        psutil.Process(sandbox.worker.pid).kill()
        assert step.outcome is None and (await asyncio.wait_for(sandbox.lost, 30)).code == "sandbox_crashed"
        await pool.release(sandbox)


@linux_only
@pytest.mark.parametrize(
    ("layers", "blocked"),
    [("deny_files", ["open", "program"]), ("deny_system_calls", ["open", "socket", "program", "fork"])],
)
def test_a_confined_process_cannot_open_a_file_create_a_socket_or_start_a_program(stage, layers, blocked):
    script = f"""if True:
        import json, os, socket, sys
        from callsheet_sandbox.worker import confine
        attempts = {{
            "open": lambda: open(sys.argv[1]),
            "socket": socket.socket,
            "program": lambda: os.execv("/bin/true", ["true"]),
            "fork": lambda: os.fork() or os._exit(0),
        }}
        attempts["open"]().close()
        assert confine.{layers}() is None
        refused = []
        for name, attempt in attempts.items():
            try:
                attempt()
            except PermissionError:
                refused.append(name)
        print(json.dumps(refused))"""
    assert json.loads(stage.finish([sys.executable, "-c", script, stage.new_file(".txt", "private")]).out) == blocked


@linux_only
@pytest.mark.anyio
async def test_every_thread_of_a_real_worker_is_confined():
    async with Pool(PoolLimits()) as pool:
        assert all(each.active for each in await pool.protections())
        (worker,) = workers_of(pool)
        for thread in worker.threads():
            with open(f"/proc/{worker.pid}/task/{thread.id}/status") as status:  # noqa: PTH123
                assert "Seccomp:\t2" in status.read()


@linux_only
@pytest.mark.anyio
async def test_where_the_kernel_refuses_programs_still_run_and_it_says_so(monkeypatch):
    refusing = "from callsheet_sandbox.worker import confine; confine._syscall = lambda *_: confine._checked(-1); from "
    monkeypatch.setattr(launch, "_BOOT", launch._BOOT.replace("from ", refusing))
    async with Pool(PoolLimits()) as pool:
        assert [each.name for each in await pool.protections() if "refused" in each.detail] == ["Landlock", "seccomp"]
        assert (await outcome_of(pool, "return 1")).value == 1


REPORT = (
    b'{"started":[],"cleared":[],"listed":[],"outcome":{"code":"returned","rejections":[],"rejectionsDropped":0,'
    b'"timersDropped":0}}'
)


@pytest.mark.anyio
@pytest.mark.parametrize(
    "sent",
    [
        b"\xff\xff\xff\xff\x07",
        frame(Kind.REPORT, b"[" * 5000),
        frame(Kind.REPORT, REPORT + b'\x1e1,"ok":false'),
        frame(Kind.REPORT, REPORT.replace(b'"returned"', b'"denied"')),
        frame(Kind.REPORT, b'{"started":[{"id":1,"op":"shell","target":[]}],"cleared":[],"listed":[]}\x1e[]'),
        frame(Kind.LOG, b"x" * 1000) * 100,
        frame(Kind.REPORT, REPORT + b"\x1e[" + b"1," * 200_000 + b'1],"ok":false'),
    ],
    ids=[
        "too long",
        "too deep",
        "a value that breaks out",
        "a host's code",
        "no such request",
        "a flood of logs",
        "large",
    ],
)
async def test_a_worker_that_sends_nonsense_is_killed(monkeypatch, tmp_path, sent):
    (tmp_path / "frames").write_bytes(sent)
    ready = frame(Kind.READY, b'{"protections": {}, "grownMb": 0}')
    script = f"""import os
os.read(0, 999); os.write(1, {ready!r}); os.read(0, 999)
os.write(1, open({str(tmp_path / "frames")!r}, "rb").read())
while os.read(0, 999): pass"""
    monkeypatch.setattr(launch, "_BOOT", script)
    async with Pool(PoolLimits()) as pool:
        assert (await outcome_of(pool, "1")).code == "sandbox_crashed"


@pytest.mark.anyio
async def test_a_worker_that_cannot_start_says_why(monkeypatch):
    monkeypatch.setattr(launch, "_BOOT", "import no_such_engine")
    async with Pool(PoolLimits()) as pool:
        with pytest.raises(NoWorker, match="no_such_engine"):
            await pool.acquire("one")


@pytest.mark.anyio
async def test_a_worker_serves_one_owner_and_spare_ones_retire():
    async with Pool(PoolLimits(), idle_s=0.05) as pool:
        await outcome_of(pool, "1")
        await outcome_of(pool, "1")
        assert pool.stats().workers == 1
        await outcome_of(pool, "1", owner="two")
        assert pool.stats().workers == 2
        while pool.stats().workers > 1:
            await asyncio.sleep(0.01)


def forker_of(pool):
    return psutil.Process(pool._forker._process.pid)


@linux_only
@pytest.mark.anyio
async def test_a_forked_worker_is_confined_has_only_its_own_pipes_and_serves_one_owner():
    async with Pool(PoolLimits(memory_mb=64)) as pool:
        held = [await pool.acquire(owner) for owner in ("one", "two", "three")]
        first, second = (sandbox.worker for sandbox in held[1:])
        assert first.is_forked and second.is_forked and forker_of(pool).num_threads() == 1
        assert first.protections == dict.fromkeys(("memory", "landlock", "seccomp"))
        process = psutil.Process(second.pid)
        opened = [str(path.readlink()) for path in Path(f"/proc/{second.pid}/fd").iterdir()]
        assert len(set(opened)) == 3 and all(each.startswith("pipe:") for each in opened) and not process.environ()
        assert (await outcome_of(pool, "return YAML.parse('a: 1')", "four")).value == {"a": 1}
        growing = "const all = []; for (;;) all.push(new Uint8Array(2e7).fill(1))"
        assert (await outcome_of(pool, growing, "five")).code == "memory_exceeded"
        process.terminate()
        await second.ended
        assert second.ending == "was ended by SIGTERM" and not first.ended.done()
        family = [forker_of(pool), *forker_of(pool).children()]
    assert not any(map(is_running, family))


@linux_only
@pytest.mark.anyio
async def test_the_forker_is_replaced_if_it_dies_and_is_not_kept_when_idle():
    async with Pool(PoolLimits()) as pool:
        held = [await pool.acquire(owner) for owner in ("one", "two")]
        forker_of(pool).kill()
        await held[1].worker.ended
        await pool.release(held[1])
        assert (await outcome_of(pool, "return 1", "two")).value == 1
        pool._idle_s = 0.05  # Any sooner, a worker that is slow to start would count as idle.
        while pool._forker is not None:
            await asyncio.sleep(0.01)
        assert not any(worker.is_forked for worker in pool._idle) and pool._idle


@pytest.mark.anyio
async def test_where_forking_fails_workers_are_started_afresh(monkeypatch):
    monkeypatch.setattr(launch, "_FORKER_BOOT", "import no_such_engine")
    async with Pool(PoolLimits()) as pool:
        assert [(await outcome_of(pool, "return 1", owner)).value for owner in ("one", "two")] == [1, 1]


@pytest.mark.anyio
async def test_the_queue_is_bounded_and_a_flood_gives_way_to_another_owner():
    async with Pool(PoolLimits(max_concurrent_runs=1, max_queued_runs=3, queue_timeout_ms=60_000)) as pool:
        held = await pool.acquire("flood")
        flood = [asyncio.create_task(outcome_of(pool, "1", "flood")) for _ in range(4)]
        other = asyncio.create_task(outcome_of(pool, "2", "other"))
        for turned_away in flood[2:]:
            with pytest.raises(Overloaded, match="maxQueuedRuns"):
                await turned_away
        await pool.release(held)
        assert [outcome.value for outcome in await asyncio.gather(other, *flood[:2])] == [2, 1, 1]


def test_a_run_that_waits_too_long_for_a_place_is_overloaded(stage, open_agent):
    server = stage.server()
    agent = open_agent({"s": server}, limits={"maxConcurrentRuns": 1, "queueTimeoutMs": 10})
    agent.begin("await tools.s.read({hold: 1})")
    error = agent.error("return 1")
    assert (error["code"], error["retryable"]) == ("overloaded", True)
    assert "queueTimeoutMs" in error["message"] and error["retryAfterMs"] > 0


def test_runs_go_side_by_side(stage, open_agent):
    server = stage.server()
    agent = open_agent({"s": server})
    spinning, held = agent.begin("for (;;);"), agent.begin("return await tools.s.read({hold: 1})")
    agent.value("await tools.s.release()")
    assert agent.finish(held)["value"] == {"hold": 1}
    agent.portal.call(spinning.run.cancel)
    assert agent.finish(spinning)["error"]["code"] == "cancelled"
