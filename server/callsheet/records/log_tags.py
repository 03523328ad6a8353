"""The tags by which runs are found in the log, so that a search reads only the runs that may match.

A tag only says that a run is worth a look. Whoever finds a run by one checks that it really matches.
"""

import json
from collections.abc import Iterable
from itertools import accumulate

from callsheet.records.log_shapes import Decided, Summary
from callsheet.store.base import TAG

ASKED = f"{TAG}asked"  # It waited for a person, or made a plan.
APPROVED = f"{TAG}approved"
DENIED = f"{TAG}denied"  # A person denied or struck a call of it, or it failed with `denied`.
LEFTOVERS = f"{TAG}leftovers"  # A write of it is in doubt, failed, or met a conflict.
ATTENTION = f"{TAG}attention"  # It has written or was stopped, and is not known to be finished or dealt with.

Tags = dict[str, str | None]  # None takes a tag off.


def of_state(state: str) -> str:
    return _tag("state", state)


def of_caller(name: str) -> str:
    """With or without its kind, as `token:ann` or `ann`."""
    return _tag("caller", name.rpartition(":")[2])


def of_connector(name: str) -> str:
    return _tag("connector", name)


def of_program(name: str) -> str:
    return _tag("program", name)


def _tag(kind: str, name: str) -> str:
    return f"{TAG}{kind}:{json.dumps(name)[1:-1]}"


# These describe where a piece of work stands, so a run loses them once it has been resumed.
OF_THE_LAST_RUN = frozenset(
    {*map(of_state, ("running", "ok", "failed", "waiting", "planned")), ASKED, LEFTOVERS, ATTENTION}
)


def of_summary(summary: Summary) -> set[str]:
    # A connector's name may hold a dot, and so may a tool's.
    connectors = {name for tool in summary.tools for name in accumulate(tool.split(".")[:-1], "{}.{}".format)}
    marks = {
        ASKED: summary.state in ("waiting", "planned"),
        DENIED: summary.code == "denied",
        LEFTOVERS: summary.state != "running" and summary.has_leftovers,
        ATTENTION: summary.writes or summary.has_leftovers or summary.stop,
    }
    named = {*map(of_connector, connectors), *map(of_program, summary.programs)}
    return {of_state(summary.state), of_caller(summary.caller), *named, *(tag for tag, has in marks.items() if has)}


def of_decision(decided: Decided) -> set[str]:
    marks = {APPROVED: decided.verdict == "approved", DENIED: decided.verdict == "denied" or decided.struck}
    return {tag for tag, has in marks.items() if has}


def changed(on: Iterable[str] = (), off: Iterable[str] = ()) -> Tags:
    return {**dict.fromkeys(sorted(off)), **dict.fromkeys(sorted(on), "1")}
