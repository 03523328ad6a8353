"""Cuts the long arrays of a value that is known to be wrong, so that its fault can be named cheaply.

The library copies the faulty part of a value into its error, which for a long array holds up every other run.
"""

import re
from typing import Any

_ITEMS_KEPT = 100
# Under these, cutting an array could make a fault where the whole value has none.
_NEEDS_WHOLE_ARRAYS = re.compile(
    r'"(?:not|oneOf|if|contains|unevaluatedItems)": |"minItems": \d{3}|"const": [\[{]|"enum": \[[^\]]*[\[{]'
)


def can_judge_openings(schema_json: str) -> bool:
    """Whether every fault that this schema finds in `opening_of` a value is also a fault of the whole value."""
    return _NEEDS_WHOLE_ARRAYS.search(schema_json) is None


def opening_of(value: Any) -> Any:
    if isinstance(value, list):
        return [opening_of(item) for item in value[:_ITEMS_KEPT]]
    if isinstance(value, dict):
        return {name: opening_of(item) for name, item in value.items()}
    return value
