"""A run's answer comes before the 60 seconds after which many clients give up, and frozen time is nobody's."""

import asyncio
from random import Random

import pytest

from callsheet.config.model import Limits
from callsheet.core.allowance import Limit
from callsheet.core.problems import RunEnded
from callsheet.runs.deadline import Deadline
from callsheet_connectors import clock
from callsheet_connectors.tasks import TaskOwner
from callsheet_connectors.timeout import CallTimeout
from checker.simulated.loop import VirtualLoop, VirtualSource

DEFAULTS = Limits()


@pytest.fixture
def loop(monkeypatch):
    loop = VirtualLoop()
    monkeypatch.setattr(clock, "source", VirtualSource(loop, Random(0)))
    yield loop
    loop.close()


def deadline_of(allowed_ms):
    return Deadline(allowed_ms, Limit(allowed_ms, "limits.timeoutMs"))


async def answer_that_arrives_while_frozen(loop, frozen_s):
    await asyncio.sleep(0.1)
    loop.skip(frozen_s)
    for _ in range(10):  # An answer passes through several callbacks before its caller has it.
        await asyncio.sleep(0.001)
    return "answer"


@pytest.mark.parametrize(
    ("allowed_ms", "waited_ms", "remaining_ms"),
    [
        (DEFAULTS.timeout_ms, 1_000, DEFAULTS.timeout_ms),
        (DEFAULTS.timeout_ms, DEFAULTS.queue_timeout_ms, 52_000),
        (10_000, 5_000, 10_000),
        (120_000, 5_000, 120_000),
    ],
)
def test_a_wait_in_the_queue_costs_only_what_would_make_the_answer_late(loop, allowed_ms, waited_ms, remaining_ms):
    async def work():
        deadline = deadline_of(allowed_ms)
        await asyncio.sleep(waited_ms / 1000)
        deadline.start()
        with deadline.paused():
            await asyncio.sleep(100)
        return deadline.remaining_ms

    assert loop.run(work()) == pytest.approx(remaining_ms, abs=1)


@pytest.mark.parametrize(("allowed_s", "frozen_s"), [(30, 31), (30, 86_400), (0.2, 0.5), (0.2, 5)])
def test_what_arrived_during_a_freeze_is_read_before_any_timeout(loop, allowed_s, frozen_s):
    async def work():
        deadline, owner = deadline_of(int(allowed_s * 1000)), TaskOwner(print)
        deadline.start()
        async with deadline.guard(), CallTimeout(allowed_s, "a setting"):
            answering = owner.spawn(answer_that_arrives_while_frozen(loop, frozen_s))
            await owner.wait(allowed_s)
        return answering.result()

    assert loop.run(work()) == "answer"


def test_after_a_freeze_the_rest_of_the_time_still_runs_out(loop):
    async def work():
        (deadline := deadline_of(10_000)).start()
        await asyncio.sleep(4.01)
        loop.skip(3600)
        thawed_at = loop.time()
        with pytest.raises(RunEnded, match="deadline_exceeded"):
            async with deadline.guard():
                await asyncio.sleep(60)
        return loop.time() - thawed_at

    assert loop.run(work()) == pytest.approx(6, abs=0.1)
