"""One walk through a GraphQL connection. Its connector knows what was selected, and says where the list goes on."""

from typing import Any

from callsheet.lists.items import Found, ids_of, value_at
from callsheet.lists.ways import REPEATS, Ask, Page, Taken
from callsheet_connectors.graphql.connections import Connections, page_address


class RelayWalk:
    def __init__(self) -> None:
        self._cursors: set[str] = set()
        self._ids: set[Any] = set()

    def take(self, page: Page, said: Connections) -> Taken:
        if (own := said.own) is None:
            names = " and ".join(".".join(each.path) for each in said.outermost[:5])
            return _incomplete(f"it selects several connections, {names}, and only one can be followed at a time")
        if own.items is None:
            return _incomplete("its `select` has neither `nodes` nor `edges`")
        if page.value is None and not own.path and not self._cursors:
            return Taken(Found([], None, True), True)
        if not isinstance(items := value_at(page.value, path := (*own.path, own.items)), list):
            return _incomplete(f"its answer has no list at {'.'.join(path)}")
        if items and str(said.cursor) in self._cursors:
            return _incomplete(REPEATS)
        ids = ids_of(items, is_sure=True) or []
        repeated = tuple(at for at, each in enumerate(ids) if each in self._ids)  # An edit can move an item on.
        self._ids.update(ids)
        found, is_kept = Found(items, path, not items), not items or len(repeated) < len(items)
        if said.has_more is False:
            return Taken(found, is_kept, repeated)
        argument = "before" if own.is_backward else "after"
        if not said.has_more or said.cursor is None or str(said.cursor) in self._cursors:
            return Taken(found, is_kept, repeated, why_incomplete="it may have more, and names no new cursor")
        self._cursors.add(str(said.cursor))
        args = page.ask.args
        onward = Ask(args, page_address(own.path, said.cursor)) if own.path else Ask(args | {argument: said.cursor})
        return Taken(found, is_kept, repeated, onward)


def _incomplete(why: str) -> Taken:
    return Taken(Found(None), False, why_incomplete=why)
