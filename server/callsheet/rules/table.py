"""A table of rules, in which the first that holds decides."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from msgspec import Struct

Facts = TypeVar("Facts")
Then = TypeVar("Then")


class Rule(Struct, Generic[Facts, Then], frozen=True):
    holds: Callable[[Facts], object]
    then: Then
    because: str


def always(_: object) -> bool:
    return True


def first_that_holds(rules: Sequence[Rule[Facts, Then]], facts: Facts) -> Rule[Facts, Then]:
    """A table's last rule always holds."""
    for rule in rules:
        if rule.holds(facts):
            break
    return rule
