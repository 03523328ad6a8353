"""The present sign-ins of the servers that a record's calls went to."""

from collections.abc import Mapping

from callsheet.rules.servers import Server
from callsheet_connectors.connector import Connector


async def accounts_of(recorded: Mapping[str, Server], connectors: Mapping[str, Connector]) -> dict[str, str]:
    names = [name for name, server in recorded.items() if server.account and name in connectors]
    return {name: await connectors[name].account() for name in names}
