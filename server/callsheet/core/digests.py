"""The digest by which calls, requests and plans are told apart. Records hold these, so it must never change."""

import hashlib
import json

_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False)


def digest_of(value: object) -> str:
    """The same for the same JSON value, whatever the order of its keys."""
    return hashlib.blake2b(_CANONICAL.encode(value).encode(), digest_size=16).hexdigest()


def digest_of_call(args: object, problem: str | None = None, page_url: str | None = None) -> str:
    return digest_of([args, problem] if page_url is None else [args, problem, page_url])


def digest_of_request(code: str, inputs_json: str) -> str:
    """Neither the order of the inputs nor space around the code matters."""
    return digest_of([code.strip(), json.loads(inputs_json)])
