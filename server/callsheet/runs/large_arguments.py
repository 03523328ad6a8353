"""Parses and digests large arguments in steps, so that other runs go on in between."""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from callsheet.records.entry import digest_in_slices
from callsheet_connectors.large_json import LARGE_BYTES, compacted
from callsheet_connectors.turns import let_others_go, take_in_steps
from callsheet_sandbox.full_collections import postpone_full_collections
from callsheet_sandbox.json_in_steps import SteppingParser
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


async def parsed_in_steps(json_text: str) -> Any:
    """Gives what `json.loads` gives. For a small text it does not suspend."""
    if len(json_text) >= LARGE_BYTES:
        postpone_full_collections()
        await let_others_go()
        with suppress(ValueError):  # It holds half a character, say.
            return await SteppingParser().parse(compacted(json_text))
    return json.loads(json_text)
