"""What a run held is freed when it ends, and the garbage collector holds up no other run."""

import gc
import weakref
from types import SimpleNamespace

import pytest

from callsheet.gateway import idle_collection
from callsheet_sandbox import full_collections
from tests.kit.stage import eventually


@pytest.fixture
def no_automatic_collection():
    gc.disable()
    yield
    gc.enable()


@pytest.fixture
def clock(monkeypatch):
    """That of a postponement of its own, which has ended by the time that the test has."""
    clock, thresholds, callbacks = SimpleNamespace(now=0.0), gc.get_threshold(), gc.callbacks[:]
    gc.callbacks.clear()
    gc.set_threshold(700, 10, 10)
    monkeypatch.setattr(full_collections, "time", SimpleNamespace(monotonic=lambda: clock.now))
    clock.postpone = full_collections._Postponement().extend
    monkeypatch.setattr("callsheet_sandbox.sandbox.postpone_full_collections", clock.postpone)
    yield clock
    gc.set_threshold(*thresholds)
    gc.callbacks[:] = callbacks


def journal_of_ended_run(agent, code):
    """A weak reference to what holds the run's results."""
    delivery = agent.begin(code)
    journal = weakref.ref(delivery.run.journal)
    return agent.finish(delivery), journal


def is_postponed():
    gc.collect(0)
    return gc.get_threshold() != (700, 10, 10)


def test_a_run_that_went_well_is_freed_without_the_collector(open_agent, server, no_automatic_collection):
    agent = open_agent({"s": server})
    envelope, journal = journal_of_ended_run(agent, "await tools.s.read(); await sleep(1); await tools.s.write({})")
    assert envelope["writes"] == {"applied": 1}
    eventually(lambda: journal() is None)


def test_an_idle_gateway_frees_a_run_that_failed(open_agent, server, no_automatic_collection, monkeypatch):
    monkeypatch.setattr(idle_collection, "_LOOK_EVERY_S", 0.01)
    agent = open_agent({"s": server})
    envelope, journal = journal_of_ended_run(agent, "tools.s.read({hold: 1}); await tools.s.write({}); throw 1")
    assert envelope["error"]["code"] == "runtime_error"
    eventually(lambda: journal() is None)


def test_only_a_large_report_puts_off_full_collections_and_only_for_a_while(open_agent, clock):
    agent = open_agent({})
    assert agent.value("return [[]]") == [[]] and not is_postponed()
    assert agent.run("return Array(100000).fill([])")["ok"] and is_postponed()
    clock.now += 6
    assert not is_postponed()


def test_a_stream_of_large_reports_cannot_put_off_full_collections_for_ever(clock):
    seen = []
    for clock.now in range(40):
        clock.postpone()
        seen.append(is_postponed())
    assert seen.index(False) == 30 and seen[31]
