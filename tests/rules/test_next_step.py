"""The steps that a call takes, and what must be true before any is sent."""

import itertools

import pytest

from callsheet.rules.next_step import Facts, Step, next_step

MAKES_TRUE = {
    Step.CHARGE: {"is_charged": True},
    Step.HOLD: {"has_caught_up": True},
    Step.CHECK_READS: {"has_checked_reads": True},
    Step.CHECK_THING: {"has_checked_thing": True},
    Step.CHECK_REPEATS: {"has_checked_repeats": True},
    Step.ASK: {"is_approved": True, "has_checked_repeats": False},
    Step.WAIT_FOR_TURN: {"has_turn": True, "has_checked_repeats": False},
}


def steps_of(**facts):
    steps = [next_step(Facts(**facts)).then]
    return steps + steps_of(**facts | MAKES_TRUE[steps[0]]) if steps[0] in MAKES_TRUE else steps


@pytest.mark.parametrize(
    ("facts", "steps"),
    [
        ({}, "WAIT_FOR_TURN SEND"),
        ({"verdict": "ask"}, "ASK WAIT_FOR_TURN SEND"),
        ({"is_write": True}, "CHARGE CHECK_READS WAIT_FOR_TURN CHECK_THING CHECK_REPEATS SEND"),
        (
            {"is_write": True, "verdict": "ask", "has_caught_up": False},
            "CHARGE HOLD CHECK_READS CHECK_REPEATS ASK WAIT_FOR_TURN CHECK_THING CHECK_REPEATS SEND",
        ),
        ({"is_write": True, "may_repeat": True, "has_caught_up": False}, "CHARGE WAIT_FOR_TURN CHECK_THING SEND"),
        ({"is_write": True, "is_outside_plan": True, "has_caught_up": False}, "HOLD CHANGE_PLAN"),
        ({"is_write": True, "is_planning": True, "has_caught_up": False}, "CHARGE HOLD LIST"),
        ({"verdict": "ask", "is_planning": True}, "LIST"),
        ({"is_planning": True, "needs_a_real_result": True, "has_bad_arguments": True}, "END_PLAN"),
        ({"is_write": True, "is_resend": True}, "WAIT_FOR_TURN SEND"),
        ({"is_write": True, "is_resend": True, "verdict": "ask"}, "REFUSE_RESEND"),
        ({"is_write": True, "verdict": "deny", "has_bad_arguments": True}, "REFUSE_BY_POLICY"),
    ],
)
def test_a_call_takes_these_steps(facts, steps):
    assert [step.name for step in steps_of(**facts)] == steps.split()


def test_under_any_facts_a_call_is_sent_only_if_every_condition_holds():
    flags = [name for name in Facts.__struct_fields__ if name not in ("verdict", "run_has_record", "has_turn")]
    for verdict, *values in itertools.product(("allow", "ask", "deny"), *[(False, True)] * len(flags)):
        call = Facts(verdict=verdict, has_turn=True, **dict(zip(flags, values, strict=True)))
        if next_step(call).then is not Step.SEND:
            continue
        assert verdict == "allow" or (verdict == "ask" and call.is_approved)
        assert not call.has_bad_arguments and (call.run_may_write or not call.is_write)
        if call.is_write and not call.is_resend:
            assert call.is_charged and not (call.is_planning or call.is_outside_plan or call.is_denied)
            assert not call.is_skipped and (call.may_repeat or not call.has_unknown_twin)
            assert call.may_repeat or (not call.must_catch_up and call.has_checked_reads and call.has_checked_repeats)
