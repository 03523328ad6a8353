"""The servers that a record's calls went to, and how they compare with those of the present config."""

import json
from collections.abc import Mapping

from msgspec import Struct

from callsheet.records.entry import digest_of
from callsheet_connectors.connector import Connector
from callsheet_connectors.identity import ServerIdentity


class Server(Struct, frozen=True):
    identity: ServerIdentity
    session_token: str = ""  # of the session that took the latest write


class Comparison(Struct, frozen=True):
    other_servers: list[str]  # connectors that are gone, or that now have another URL or command
    differences: list[str]  # such as "the `env` of db", which may be a new key or another database
    digest: str  # of the present settings of the recorded connectors


def compare(recorded: Mapping[str, Server], connectors: Mapping[str, Connector]) -> Comparison:
    """A record of the first format names no server, and so matches any."""
    other_servers, differences, present = [], [], {}
    for name, server in recorded.items():
        then, now = server.identity, connectors[name].identity if name in connectors else None
        if now is None or now.place not in (then.place, ""):  # A place that is not known yet may be the same.
            other_servers.append(name)
            continue
        parts = {"`env`": now.env != then.env, "`headers`": now.headers != then.headers}
        parts["working folder"] = now.folder != then.folder
        differing = [f"the {part} of {name}" for part, differs in parts.items() if differs]
        differences += differing
        if differing:
            present[name] = [now.env, now.headers, now.folder]
    return Comparison(other_servers, differences, digest_of(present))


def encode_servers(servers: Mapping[str, Server]) -> str:
    return json.dumps(
        {
            name: {
                "place": server.identity.place,
                "env": server.identity.env,
                "headers": server.identity.headers,
                "folder": server.identity.folder,
                "session": server.session_token,
            }
            for name, server in servers.items()
        }
    )


def decode_servers(text: str | None) -> dict[str, Server]:
    return {
        name: Server(ServerIdentity(each["place"], each["env"], each["headers"], each["folder"]), each["session"])
        for name, each in json.loads(text or "{}").items()
    }
