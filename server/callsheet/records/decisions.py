"""What people decided about a run's calls. The run log keeps it, with no arguments, for as long as it lasts."""

import json
from typing import Literal

from msgspec import Struct

from callsheet.core.text import dumps
from callsheet.records.run_log import LOG_TTL_S
from callsheet.store.base import Change, Store

Verdict = Literal["approved", "denied"]

_PREFIX = "decision:"


class Decided(Struct, frozen=True):
    verdict: Verdict
    by: str  # who, and where: on the command line, on the page, or in the client's prompt
    at: float  # seconds since the epoch
    calls: dict[str, int]  # how many calls of each tool the verdict is for
    struck: tuple[int, ...] = ()  # the ids of the calls that were denied although the rest were approved
    rest: bool = False  # it also approves these tools for the rest of the work


def logged(run: str, decided: Decided) -> Change:
    fields = {"verdict": decided.verdict, "by": decided.by, "at": decided.at, "calls": decided.calls}
    text = dumps(fields | {"struck": decided.struck, "rest": decided.rest})
    return Change("log", run, {f"{_PREFIX}{decided.at:.6f}": text}, LOG_TTL_S)


async def of_run(store: Store, run: str) -> list[Decided]:
    """Oldest first. Raises StoreError."""
    document = await store.read("log", run)
    stored = (json.loads(text) for name, text in sorted(document.items()) if name.startswith(_PREFIX))
    return [
        Decided(each["verdict"], each["by"], each["at"], each["calls"], tuple(each["struck"]), each["rest"])
        for each in stored
    ]
