"""Digests large arguments in slices before their calls are taken in, so that other runs go on in between."""

from collections.abc import Iterable

from callsheet.records.entry import digest_in_slices
from callsheet_connectors.large_json import LARGE_BYTES
from callsheet_connectors.turns import let_others_go, take_in_steps
from callsheet_sandbox.seam import Request, Step


def identity_of(request: Request) -> list[object]:
    """What a call's digest is made from."""
    if request.page_url is None:
        return [request.args, request.problem]
    return [request.args, request.problem, request.page_url]


def large_requests_in(step: Step) -> list[Request]:
    return [item for item in step.started if isinstance(item, Request) and len(item.args_json) >= LARGE_BYTES]


async def digests_of(requests: Iterable[Request]) -> dict[int, str]:
    """By request. It also pauses first and last, since parsing the arguments and checking them are long steps too."""
    await let_others_go()
    slices = ((request.id, digest) for request in requests for digest in digest_in_slices(identity_of(request)))
    digests = dict(await take_in_steps(slices))
    await let_others_go()
    return digests
