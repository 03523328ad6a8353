"""The links at which a caller signs in to a connector of its own. Any replica can read what one stands for."""

import hashlib
import json

from msgspec import Struct, to_builtins

from callsheet_connectors import clock
from callsheet_connectors.auth.store import TokenStore

PATH = "/connect"
LINK_LASTS_S = 3_600


class Invitation(Struct, frozen=True):
    caller: str
    owner_id: str  # The caller's name may have come to mean somebody else by the time that it is used.
    connector: str


async def new_link(tokens: TokenStore, base_url: str, invitation: Invitation) -> str:
    """Raises TokenStoreError."""
    ticket = clock.new_id(16)
    await keep(tokens, key_of("link", ticket), invitation, LINK_LASTS_S)
    return f"{base_url}{PATH}/{ticket}"


async def keep(tokens: TokenStore, key: str, invitation: Invitation, ttl_s: int) -> None:
    await tokens.compare_and_set(key, None, json.dumps(to_builtins(invitation)), ttl_s)


def invitation_in(text: str) -> Invitation:
    fields = json.loads(text)
    return Invitation(fields["caller"], fields["owner_id"], fields["connector"])


def key_of(kind: str, *secret: str) -> str:
    """The store holds only a digest, so reading it gives nobody a link or a code."""
    return f"caller_{kind}/{hashlib.sha256(json.dumps(secret).encode()).hexdigest()}"
