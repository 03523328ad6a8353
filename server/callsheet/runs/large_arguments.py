"""Digests large arguments in slices before their calls are taken in, so that other runs go on in between."""

import time
from collections.abc import Iterable

from callsheet.records.entry import digest_in_slices
from callsheet_connectors.large_json import LARGE_BYTES
from callsheet_connectors.turns import let_others_go
from callsheet_sandbox.seam import Request, Step

_STRETCH_S = 0.01


def identity_of(request: Request) -> list[object]:
    """What a call's digest is made from."""
    if request.page_url is None:
        return [request.args, request.problem]
    return [request.args, request.problem, request.page_url]


def large_requests_in(step: Step) -> list[Request]:
    return [item for item in step.started if isinstance(item, Request) and len(item.args_json) >= LARGE_BYTES]


async def digests_of(requests: Iterable[Request]) -> dict[int, str]:
    """By request. It also pauses first and last, since parsing the arguments and checking them are long steps too."""
    digests = {}
    await let_others_go()
    pause_at = time.monotonic() + _STRETCH_S
    for request in requests:
        for digest_so_far in digest_in_slices(identity_of(request)):
            digests[request.id] = digest_so_far
            if time.monotonic() >= pause_at:
                await let_others_go()
                pause_at = time.monotonic() + _STRETCH_S
    await let_others_go()
    return digests
