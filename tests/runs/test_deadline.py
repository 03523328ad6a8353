"""A run's answer comes before the 60 seconds after which many clients give up."""

from types import SimpleNamespace

import pytest

from callsheet.config.model import Limits
from callsheet.core.allowance import Limit
from callsheet.runs import deadline

DEFAULTS = Limits()


@pytest.mark.parametrize(
    ("allowed_ms", "waited_ms", "remaining_ms"),
    [
        (DEFAULTS.timeout_ms, 1_000, DEFAULTS.timeout_ms),
        (DEFAULTS.timeout_ms, DEFAULTS.queue_timeout_ms, 52_000),
        (10_000, 5_000, 10_000),
        (120_000, 5_000, 120_000),
    ],
)
def test_a_wait_in_the_queue_costs_only_what_would_make_the_answer_late(
    monkeypatch, allowed_ms, waited_ms, remaining_ms
):
    now = [0]
    monkeypatch.setattr(deadline, "clock", SimpleNamespace(monotonic=lambda: now[0]))
    clock = deadline.Deadline(allowed_ms, Limit(allowed_ms, "limits.timeoutMs"))
    now[0] += waited_ms / 1000
    clock.start()
    with clock.paused():
        now[0] += 100
    assert clock.remaining_ms == remaining_ms
