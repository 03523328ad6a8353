"""`policy.rules` as it is written, and why one cannot be read."""

from typing import Any, Literal

from msgspec import Struct

Then = Literal["allow", "ask", "deny", "read"]


class Range(Struct, frozen=True):
    least: float
    most: float


class Select(Struct, frozen=True):
    dialect: str


Choice = str | int | float | bool | Range | Select | None  # None stands for a path that is absent

_FORMS = 'a glob, a value, a list of those, null, {"min": 0, "max": 50} or {"selectsIn": "postgres"}'


def holds_a_rule(written: Any) -> bool:
    if isinstance(written, dict):
        return {"tool", "then"} <= written.keys() or any(map(holds_a_rule, written.values()))
    return isinstance(written, list) and any(map(holds_a_rule, written))


def choices_in(path: str, condition: Any) -> tuple[Choice, ...]:
    """An argument meets its condition if it fits one of these. Raises ValueError, which names the fix."""
    if not all(path.split(".")) or "*" in path or "[]" in path:
        raise ValueError(f'"{path}" must be a dotted path, such as body.amount. A path goes through lists by itself')
    if condition == []:
        raise ValueError(f'"{path}" has an empty list, which nothing would match')
    return tuple(_choice_in(path, each) for each in (condition if isinstance(condition, list) else [condition]))


def _choice_in(path: str, written: Any) -> Choice:
    match written:
        case str() | int() | float() | None:
            return written
        case {"selectsIn": str(dialect)} if len(written) == 1:
            from callsheet.config.sql_selects import DIALECTS  # Only a config with such a rule loads the parser.

            if dialect not in DIALECTS:
                raise ValueError(f'"{path}" must name one of these dialects: {", ".join(DIALECTS)}')
            return Select(dialect)
        case dict() if written and written.keys() <= {"min", "max"}:
            least, most = written.get("min", float("-inf")), written.get("max", float("inf"))
            if type(least) not in (int, float) or type(most) not in (int, float) or not least <= most:
                raise ValueError(f'"{path}" must have numbers with no quotes, and a `min` that is not above its `max`')
            return Range(least, most)
    raise ValueError(f'"{path}" must have {_FORMS}. For a field of an object, write a path such as body.amount')
