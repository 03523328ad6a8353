"""The servers that a record's calls went to, and how they compare with those of the present config."""

from collections.abc import Mapping

from callsheet.core.digests import digest_of
from callsheet.core.values import Value
from callsheet_connectors.connector import Connector
from callsheet_connectors.identity import ServerIdentity


class Server(Value, frozen=True):
    identity: ServerIdentity
    session_token: str = ""  # of the session that took the latest write
    account: str = ""  # the mark of the OAuth sign-in that its calls went out under


class Comparison(Value, frozen=True):
    other_servers: list[str]  # connectors that are gone, or that now have another URL or command
    differences: list[str]  # such as "the `env` of db", which may be a new key or another database
    digest: str  # of the present settings of the connectors that differ


def compare(
    recorded: Mapping[str, Server], connectors: Mapping[str, Connector], accounts: Mapping[str, str]
) -> Comparison:
    """`accounts` has the marks of the present sign-ins, as far as they are known."""
    other_servers, differences, present = [], [], {}
    for name, server in recorded.items():
        then, now = server.identity, connectors[name].identity if name in connectors else None
        if now is None or now.place not in (then.place, ""):  # A place that is not known yet may be the same.
            other_servers.append(name)
            continue
        parts = {"`env`": now.env != then.env, "`headers` or `query`": now.headers != then.headers}
        parts["working folder"] = now.folder != then.folder
        parts["sign-in"] = is_another_account = bool(server.account) and accounts.get(name, "") not in (
            "",
            server.account,
        )
        differing = [f"the {part} of {name}" for part, differs in parts.items() if differs]
        differences += differing
        if differing:
            present[name] = [now.env, now.headers, now.folder, *([accounts[name]] if is_another_account else ())]
    return Comparison(other_servers, differences, digest_of(present))
