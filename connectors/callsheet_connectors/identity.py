"""Tells one server from another by its entry, in digests that can be stored without the entry's secrets."""

import hashlib
import json
import os

from msgspec import Struct

from callsheet_connectors.spec import Api, Command, ConnectorSpec, Endpoint, Folder

# Callsheet adds this to every command's environment. It says which gateways started the server, not which server it is.
_LINEAGE_VARIABLE = "CALLSHEET_ANCESTORS"


class ServerIdentity(Struct, frozen=True):
    """Another `place` is another server. Any other difference may be only a new key, or may be another database."""

    # The URL, or the command, its arguments and its configured `cwd`. It is empty until a REST API with no `baseUrl`
    # has read its description.
    place: str
    env: str
    headers: str
    folder: str  # the real folder that the command runs in; empty for a URL


def identity_of(spec: ConnectorSpec) -> ServerIdentity:
    target, nothing = spec.target, _digest({})
    if isinstance(target, Command):
        place = _digest(["command", target.command, target.args, target.cwd or None])
        env = {name: value for name, value in target.env.items() if name != _LINEAGE_VARIABLE}
        return ServerIdentity(
            place, env=_digest(env), headers=nothing, folder=_digest(_real_folder(target.cwd or os.curdir))
        )
    if isinstance(target, Folder):  # A link that has been moved leads to another folder.
        real = _digest(_real_folder(target.path))
        return ServerIdentity(_digest(["folder", target.path]), env=nothing, headers=nothing, folder=real)
    if isinstance(target, Endpoint):
        headers = {name.lower(): value.strip() for name, value in target.headers.items()}
        if target.tls is not None and target.tls.cert:  # Another certificate may be another account.
            headers[":certificate"] = target.tls.cert
        if isinstance(target, Api):
            place = _digest(["rest", target.url.rstrip("/")]) if target.url else ""
            sent = _digest([headers, dict(target.query), (target.idempotency_header or "").lower()])
            return ServerIdentity(place, env=nothing, headers=sent, folder="")
        return ServerIdentity(_digest(["url", target.url]), env=nothing, headers=_digest(headers), folder="")
    return ServerIdentity(_digest(["misconfigured"]), env=nothing, headers=nothing, folder="")


def _real_folder(folder: str) -> str:
    try:
        return os.path.normcase(os.path.realpath(os.path.expanduser(folder)))  # noqa: PTH111
    except (OSError, ValueError):  # The working folder was deleted, or the name cannot be a path.
        return folder


def _digest(value: object) -> str:
    return hashlib.blake2b(json.dumps(value, sort_keys=True).encode(), digest_size=16).hexdigest()
