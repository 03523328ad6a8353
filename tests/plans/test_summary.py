"""What a plan comes to, and which of its calls stand out."""

import json
from random import Random

import pytest

from callsheet.history.plan_summary import odd_ones, summary_of
from callsheet.rules.changes import FieldChange
from callsheet.rules.plan import PlannedCall


def update(number, tool="s.update", extra=None, thing=None, **changes):
    args = {"id": number, "body": {name: new for name, (_, new) in changes.items()}} | (extra or {})
    listed = tuple(FieldChange(name, *values) for name, values in changes.items())
    return PlannedCall(number, tool, json.dumps(args), changes=listed, can_be_undone=True, thing=str(thing or number))


def price_rise(number, **other):
    old = Random(number).randint(5, 900)
    return update(number, **{"price": (old, round(old * 1.1, 2)), "state": ("draft", "live")} | other)


@pytest.mark.parametrize(
    ("other", "why"),
    [
        ({"owner": ("ana", None)}, "It changes owner, price, state"),
        ({"state": ("draft", "gone")}, 'Its new state is "gone"'),
        ({"state": ("locked", "live")}, 'Its old state is "locked"'),
        ({"price": (9, 900)}, "far larger factor"),
        ({"price": (900, 9)}, "far larger factor"),
        ({"price": (9, -9)}, "is negative"),
        ({"price": (9, "NaN")}, '"NaN"'),
        ({"price": (9, None)}, "is empty"),
        ({"extra": {"force": True}}, "Its force is given"),
        ({"tool": "s.delete"}, "only call of s.delete"),
    ],
)
def test_the_odd_one_among_two_thousand_is_named_alone(other, why):
    found = odd_ones([price_rise(n, **(other if n == 1503 else {})) for n in range(1, 2001)])
    assert list(found) == [1503] and why in found[1503]


def test_a_text_that_loses_far_more_than_the_others_stands_out():
    calls = [update(n, notes=(f"old {n}" + "x" * 900 * (n == 7), f"new {n}")) for n in range(20)]
    assert odd_ones(calls) == {7: "Its notes loses 900 characters, far more than the others do."}


def test_ordinary_variety_has_no_odd_one():
    random = Random(1)
    amounts = [update(n, amount=(None, random.lognormvariate(4, 1)), team=(None, n % 3)) for n in range(2000)]
    assert odd_ones(amounts) == odd_ones([price_rise(n) for n in range(1, 2001)]) == {}


def test_a_thing_counts_once_however_often_it_is_written():
    calls = [update(1, thing="a", x=(1, 2)), update(2, thing="a", x=(2, 3), y=(0, 1)), update(3, x=(1, 2)), update(4)]
    calls += [update(5, x=(1, None)).replaced(action="delete", can_be_undone=False), PlannedCall(6, "s.send", "{}")]
    summary = summary_of([*calls, PlannedCall(7, "s.create", "{}", can_be_undone=True, action="make")])
    assert summary.headline == "2 things change, 1 thing is made, 1 thing is deleted."
    assert summary.fields_text == "Fields: x (2), y (1)."
    assert summary.caveats == ["1 call changes nothing.", "1 call is unchecked.", "2 calls cannot be undone."]
