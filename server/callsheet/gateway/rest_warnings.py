"""What `doctor` has to say about a REST API's operations."""

import glob
import json
from collections import defaultdict
from collections.abc import Iterator

from callsheet.core.policy import Policy, matches
from callsheet_connectors.connector import Connector

_MAX_REASONS = 50
_MAX_NAMED = 10
_DOUBTS = {
    "by method": "These are GETs of {name} whose names say that they act, so they count as writes.",
    "by name": "These operations of {name} count as writes, since they are not GETs, but they look like reads.",
}


def rest_warnings(connector: Connector, policy: Policy) -> Iterator[str]:
    if (listing := connector.listing) is None:
        return
    by_reason = defaultdict(list)
    for name, reason in listing.left_out.items():
        by_reason[reason].append(name)
    for reason, names in list(by_reason.items())[:_MAX_REASONS]:
        more = f" and {len(names) - _MAX_NAMED:,} more" * (len(names) > _MAX_NAMED)
        yield f"{connector.name} leaves out {', '.join(names[:_MAX_NAMED])}{more}: {reason}."
    if len(by_reason) > _MAX_REASONS:
        yield f"{connector.name} leaves out {len(listing.left_out):,} operations in all. Calling one gives its reason."

    settings = policy.base
    for doubt, opening in _DOUBTS.items():
        addresses = (f"{connector.name}.{tool['name']}" for tool in listing.tools if tool.get("mayOnlyRead") == doubt)
        if undecided := [
            glob.escape(each) for each in addresses if not matches((*settings.read, *settings.write), each)
        ]:
            line = f'"read": {json.dumps([*settings.read, *undecided])}'
            advice = f"Check each, and add to `callsheet.policy` those that only read: {line}"
            yield f"{opening.format(name=connector.name)} {advice}"
