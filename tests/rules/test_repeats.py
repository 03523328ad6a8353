"""When a chain is unfinished, what it stops, and what a token allows."""

import pytest

from callsheet.core.digests import digest_of_call, digest_of_request
from callsheet.rules.entry import Entry
from callsheet.rules.epoch import chain_of
from callsheet.rules.repeats import Chain, Latest, standing_of
from callsheet.rules.stops import Overrides, Repeat

RUN, HOURS = "r_0123456789ab_0000aa", 7_200


def write(status="applied", digest="digest", **facts):
    return Entry(0, "s.write", digest, 0, status=status, is_write=True, **facts)


def latest(delivery="delivered", *, is_going=False, **facts):
    return Latest(RUN, delivery, is_going, **facts)


@pytest.mark.parametrize(
    ("run", "standing"),
    [
        (latest(), "ok"),
        (latest(code="tool_error"), "failed"),
        (latest("pending", code="tool_error"), "failed"),
        (latest("lost"), "lost"),
        (latest("lost", is_going=True), "lost"),
        (latest("pending", is_going=True), "going"),
        (latest("pending", is_going=True, is_attended=False), "lost"),
        (latest(is_going=True, is_attended=False), "going"),
        (latest("pending"), "going"),
        (latest("pending", silent_for_s=60), "lost"),
    ],
)
def test_a_runs_standing(run, standing):
    assert standing_of(run) == standing


@pytest.mark.parametrize(
    ("chain", "stops_request", "stops_write"),
    [
        (Chain(latest(), [write()]), False, False),
        (Chain(latest(), [write("unknown")]), True, True),
        (Chain(latest(code="x"), []), False, False),
        (Chain(latest(code="x"), [write()]), True, True),
        (Chain(latest(code="x"), [write(digest="other")]), True, False),
        (Chain(latest(code="x"), [write(is_idempotent=True)]), True, False),
        (Chain(latest(code="x", silent_for_s=HOURS), [write()]), True, False),
        (Chain(latest(code="x", silent_for_s=HOURS), [write("unknown")]), True, True),
        (Chain(latest("lost", silent_for_s=HOURS), [write()]), True, True),
        (Chain(latest("lost", is_going=True), []), False, False),
        (Chain(latest("lost", is_going=True, is_job=True), []), True, False),
        (Chain(latest("lost", is_going=True, is_job=True, began_at=101), []), False, False),
        (Chain(latest("pending", is_going=True, began_at=99), [write()]), False, False),
        (Chain(latest("pending", is_going=True, began_at=99), [write()], has_earlier_writes=True), True, True),
        (Chain(latest("pending", is_going=True, began_at=95), []), True, False),
        (Chain(latest("pending", is_going=True, began_at=97), []), False, False),
        (Chain(latest("pending", is_going=True, began_at=97), [write()]), True, False),
    ],
)
def test_what_a_chain_stops(chain, stops_request, stops_write):
    assert chain.stops_request(began_at=100, now=103) is stops_request
    assert (chain.write_that_stops(("s.write", "digest")) is not None) is stops_write


def test_a_token_allows_only_what_it_names():
    one, other = write(digest="1" * 32), write(digest="2" * 32)
    chain = Chain(latest(code="x"), [one, other])
    of_a_write = Overrides([Repeat("s.write", [chain], [one]).token], "seed")
    assert of_a_write.allow_write_of(chain, one)
    assert not (of_a_write.allow_write_of(chain, other) or of_a_write.allow_request_of(chain))
    assert Overrides([chain_of(RUN)], "seed").allow_request_of(chain)
    assert not Overrides(["r_ba9876543210", "stale", ""], "seed").allow_request_of(chain)


def test_digests_are_those_that_released_records_hold():
    assert digest_of_call({"b": [1.5, "é"], "a": None}) == "e3bc595e36136c99e180c6bb61ea3f6a"
    assert digest_of_request(" return 1 ", '{"a": 1}') == "87a76486e6aac0fec63e96b6f473ffc8"
