"""A caller's sign-in to a connector of its own, in three steps that any replicas can serve.

A link can be passed on, so whoever opens it need not be its caller. The tokens that the browser earns are therefore
held aside, and the browser is shown a code. They become the caller's only when that caller, authenticated, gives the
code back.

The code is derived from a secret that only that browser holds, and from the address that the provider sent it to. So
the browser can be shown it again, while neither the store, the address nor the secret gives it away.
"""

import hmac
import json
import math
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Literal
from urllib.parse import parse_qs, urlsplit

from msgspec import Struct

from callsheet.config.per_caller import owner_id
from callsheet.core.policy import is_admitted
from callsheet.core.problems import CallRefused, Problem
from callsheet.directory.caller_member import CallerMember
from callsheet.directory.sign_in_links import Invitation, invitation_in, keep, key_of
from callsheet.gateway.opening import Resources
from callsheet.history.connector_status import ask_for_check
from callsheet.store.base import StoreError
from callsheet_connectors import clock
from callsheet_connectors.auth.oauth import LoginError
from callsheet_connectors.auth.store import TokenStore, TokenStoreError
from callsheet_connectors.spec import ConnectorSpec

REMEMBERED_S = 3_600  # how long a browser can still learn what became of its code
_STEP_LASTS_S = 600
_CODE_LETTERS = "23456789ABCDEFGHJKMNPQRSTVWXYZ"  # none that can be taken for another
_CODE_LENGTH = 12
_ASK_AGAIN = "Have your agent call the connector again, which gives a new link."


class Expired(LoginError):
    """A link or an address that stands for no sign-in, or no longer does."""


class HeldSignIn(Struct, frozen=True):
    caller: str
    connector: str
    state: Literal["waiting", "used", "expired", "elsewhere"]  # The last is for any browser but the one that signed in.
    code: str | None = None  # while it is waiting
    minutes_left: int = 0


class _HoldingStore:
    """A token store whose changes stay in memory."""

    def __init__(self, real: TokenStore) -> None:
        self.changes: dict[str, tuple[str | None, int | None]] = {}
        self._real = real

    async def get(self, key: str) -> str | None:
        return self.changes[key][0] if key in self.changes else await self._real.get(key)

    async def compare_and_set(self, key: str, expected: str | None, value: str | None, ttl_s: int | None) -> bool:
        if await self.get(key) != expected:
            return False
        self.changes[key] = value, ttl_s
        return True


class SignIns:
    def __init__(self, resources: Resources) -> None:
        self._live, self._directories, self._store = resources.live, resources.directories, resources.store
        self._tokens = resources.directories.callers_tokens

    async def begin(self, ticket: str, redirect_uri_of: Callable[[ConnectorSpec], str]) -> str:
        """Gives the provider's address. Raises LoginError or TokenStoreError."""
        if (text := await self._tokens.get(key_of("link", ticket))) is None:
            raise Expired(f"This link is not known, or is over an hour old. {_ASK_AGAIN}")
        member = self._member_of(invitation := invitation_in(text))
        url = await member.connector.sign_in.begin(redirect_uri_of(member.spec))
        if not url.startswith(("https://", "http://")):
            raise LoginError("The server gave no web address to sign in at.")
        await keep(self._tokens, key_of("state", invitation.connector, state_in(url)), invitation, 2 * _STEP_LASTS_S)
        return url

    async def finish(self, connector: str, callback_url: str, browser_secret: str) -> HeldSignIn:
        """The secret must be new. Raises LoginError or TokenStoreError."""
        state = state_in(callback_url)
        if (text := await self._take(key_of("state", connector, state))) is None:
            raise Expired(f"This sign-in is not known, has been finished already, or took too long. {_ASK_AGAIN}")
        invitation, holding = invitation_in(text), _HoldingStore(self._tokens)
        apart = self._member_of(invitation).connector_apart(holding)
        try:
            await apart.sign_in.finish(callback_url)
        finally:
            await apart.close()
        code = _code_of(browser_secret, callback_url)
        held = json.dumps({"connector": connector, "changes": holding.changes, "until": clock.now() + _STEP_LASTS_S})
        await self._tokens.compare_and_set(key_of("code", invitation.owner_id, code), None, held, _STEP_LASTS_S)
        await keep(self._tokens, key_of("finished", connector, state), invitation, REMEMBERED_S)
        await keep(self._tokens, key_of("shown", invitation.owner_id, code), invitation, REMEMBERED_S)
        return _waiting(invitation, code, _STEP_LASTS_S)

    async def finished_before(self, connector: str, callback_url: str, browser_secret: str) -> HeldSignIn | None:
        """How it stands, if this address has been opened already. Raises TokenStoreError."""
        if (text := await self._tokens.get(key_of("finished", connector, state_in(callback_url)))) is None:
            return None
        invitation, code = invitation_in(text), _code_of(browser_secret, callback_url)
        shown, held, used = [
            await self._tokens.get(key_of(kind, invitation.owner_id, code)) for kind in ("shown", "code", "used")
        ]
        if shown is None:
            return HeldSignIn("", connector, "elsewhere")
        if held is None:
            return HeldSignIn(invitation.caller, connector, "used" if used else "expired")
        return _waiting(invitation, code, json.loads(held)["until"] - clock.now())

    async def confirm(self, caller: str, code: str) -> str:
        """Gives the connector's name. Another caller's code is no different from a wrong one. Raises CallRefused."""
        owner, code = owner_id(self._live.settings.http, caller), re.sub("[^0-9A-Z]", "", code.upper())
        key = key_of("code", owner, code)
        try:
            if (text := await self._tokens.get(key)) is None:
                message = "This is not the code of a sign-in of yours. A code lasts ten minutes, and works once."
                raise CallRefused(Problem("auth_required", message, hints=("Call the connector for a new link.",)))
            held = json.loads(text)
            for name, (value, ttl_s) in held["changes"].items():
                await self._tokens.set_own(name, value, ttl_s)
            await self._tokens.set_own(key_of("used", owner, code), "1", REMEMBERED_S)
            await self._take(key)  # Only now, so that the code can be given again if the store failed halfway.
        except TokenStoreError as error:
            raise CallRefused(Problem("unavailable", f"The sign-in could not be stored. {error}")) from None
        if isinstance(member := self._directories.of(caller).members.get(held["connector"]), CallerMember):
            await member.take_up_sign_in()
        with suppress(StoreError):  # Other replicas would go on reporting that this caller needs a sign-in.
            await ask_for_check(self._store, held["connector"], caller)
        return str(held["connector"])

    async def _take(self, key: str) -> str | None:
        """Of several who try at once, one gets it."""
        text = await self._tokens.get(key)
        return text if text is not None and await self._tokens.compare_and_set(key, text, None, None) else None

    def _member_of(self, invitation: Invitation) -> CallerMember:
        http, caller = self._live.settings.http, invitation.caller
        if is_admitted(http, caller) and owner_id(http, caller) == invitation.owner_id:
            member = self._directories.of(caller).members.get(invitation.connector)
            if isinstance(member, CallerMember):
                return member
        raise Expired(f"The config has changed since this link was made. {_ASK_AGAIN}")


def _code_of(browser_secret: str, callback_url: str) -> str:
    number = int.from_bytes(hmac.digest(browser_secret.encode(), urlsplit(callback_url).query.encode(), "sha256"))
    base = len(_CODE_LETTERS)
    return "".join(_CODE_LETTERS[number // base**place % base] for place in range(_CODE_LENGTH))


def _waiting(invitation: Invitation, code: str, left_s: float) -> HeldSignIn:
    grouped = "-".join(re.findall("....", code))
    return HeldSignIn(invitation.caller, invitation.connector, "waiting", grouped, max(1, math.ceil(left_s / 60)))


def state_in(url: str) -> str:
    return parse_qs(urlsplit(url).query).get("state", [""])[0]
