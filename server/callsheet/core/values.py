"""The base of the frozen structs of which the core makes changed copies."""

from typing import Any, Self

from msgspec import Struct, structs


class Value(Struct, frozen=True):
    """An entry is not one of these, so that the only way to change it is its own, which checks the move."""

    def replaced(self, **changes: Any) -> Self:
        return structs.replace(self, **changes)
