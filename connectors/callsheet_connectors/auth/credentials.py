"""Chooses the token for each HTTP request, keeping the store and the OAuth library off the path of a call."""

import asyncio
import logging
import re
import shlex
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from callsheet_connectors.auth.bearer import NO_BEARER, Bearer
from callsheet_connectors.auth.sign_in_note import SignInNote
from callsheet_connectors.auth.store import TokenStore, TokenStoreError
from callsheet_connectors.faults import Fault
from callsheet_connectors.redact import Redactor
from callsheet_connectors.spec import (
    Api,
    Command,
    ConnectorSpec,
    Endpoint,
    Folder,
    Misconfigured,
    OAuthSettings,
    is_exchange,
    oauth_of,
)
from callsheet_connectors.tasks import TaskOwner, log_error_type

if TYPE_CHECKING:
    from callsheet_connectors.auth.oauth import OAuth

logger = logging.getLogger(__name__)

RECHECK_S = 2  # how soon another process's login or logout is noticed, if the server does not say so first
_STORE_TIMEOUT_S = 1
_KEY_HEADER = re.compile("key|token|secret|auth|password", re.IGNORECASE)
_LONGEST_RENEWAL_S = 70  # The OAuth library gives up sooner.

# The provider may already have retired the old refresh token, so a renewal outlives its call, and its connector.
_renewals = TaskOwner(log_error_type(logger, "Renewing a token"))


async def finish_renewals() -> None:
    """Call it before the token store closes. A cancel does not cut it short."""
    waiting = asyncio.ensure_future(_renewals.wait(_LONGEST_RENEWAL_S)) if _renewals else None
    while waiting is not None and not waiting.done():
        with suppress(asyncio.CancelledError):
            await asyncio.shield(waiting)


class Credentials:
    def __init__(
        self, spec: ConnectorSpec, store: TokenStore, redactor: Redactor, *, on_sign_in: Callable[[], None]
    ) -> None:
        self._spec, self._store, self._redactor = spec, store, redactor
        self._on_sign_in = on_sign_in
        self._obstacle = why_no_oauth(spec)
        self.uses_oauth = self._obstacle is None
        # Such a server need not answer 401 to a request with no token. It may give 403, 404 or only what is public.
        is_unattended_api = isinstance(spec.target, Api) and oauth_of(spec).grant == "client_credentials"
        self._needs_a_token = is_exchange(spec) or is_unattended_api
        self._oauth: OAuth | None = None
        self._bearer = NO_BEARER
        self._checked_at: float | None = None
        self._loading: asyncio.Task[Fault | None] | None = None

    @property
    def hint(self) -> str:
        """What to do when the server refuses."""
        target = self._spec.target
        if not isinstance(target, Endpoint):
            return f"Tell the person, who can check the credentials in the `env` of {self._spec.name} in the config."
        if isinstance(target, Api) and not (target.oauth and target.oauth.client_id) and not target.headers:
            or_sign_in = f" For OAuth, run `callsheet login {shlex.quote(self._spec.name)}`." * self.uses_oauth
            return (
                f"Check that {self._spec.name} has a valid key, in its `headers` or `query` in the config.{or_sign_in}"
            )
        if self._obstacle or not target.oauth:
            return f"Check the credentials in the `headers` of {self._spec.name} in the config."
        login = f"`callsheet login {shlex.quote(self._spec.name)}`"
        if target.oauth.grant == "token_exchange":
            return "It serves only callers of the HTTP endpoint who bring a JWT. If you are one, check its `oauth`."
        if target.oauth.grant == "client_credentials":
            return f"Check the client and its scopes under `oauth` in the config, then run {login}."
        if has_own_key(self._spec):
            return (
                f"Check the key in the `headers` of {self._spec.name} in the config. If the server wants OAuth "
                f"instead, run {login}."
            )
        return f"Run {login} in a terminal" + (", or check the configured `headers`." if target.headers else ".")

    def oauth(self) -> "OAuth":
        """Raises LoginError if this connector does not use OAuth."""
        from callsheet_connectors.auth.oauth import LoginError, OAuth  # slow to import, and most servers never need it

        if self._obstacle:
            raise LoginError(f"{self._spec.name} {self._obstacle}")
        if self._oauth is None:
            self._oauth = OAuth(self._spec, self._store, self._redactor)
        return self._oauth

    async def bearer(self) -> Bearer:
        """The token to send, if there is one. Raises a Fault if it has expired and cannot be renewed."""
        if self._obstacle:
            return NO_BEARER
        if (
            self._checked_at is None
            or time.monotonic() - self._checked_at > RECHECK_S
            or time.time() > self._bearer.expires_at
        ):
            loading = self._load_once()
            # A server that has done without a token is never kept waiting for the store.
            if self._bearer.token or self._checked_at is None:
                await asyncio.wait([loading])
                if not loading.cancelled() and (fault := loading.result()):
                    raise replace(fault)
        if self._bearer.token is None and self._needs_a_token:
            refusal = Fault("needs_login", "could not get a token", status=401, hint=self.hint)
            return await self.after_refusal(None, "", refusal)
        return self._bearer

    async def account(self) -> str:
        """The mark of the account that a request would go out under now. It is empty if there is none."""
        with suppress(Fault):
            await self.bearer()
        return self._bearer.account

    async def after_refusal(self, rejected: str | None, challenge: str, refusal: Fault) -> Bearer:
        """A token that is worth trying in place of the rejected one. Raises a Fault if there is none."""
        if self._obstacle:
            raise refusal
        if isinstance(
            found := await asyncio.shield(_renewals.spawn(self._replace(rejected, challenge, refusal))), Fault
        ):
            raise found
        return found

    async def reload(self) -> None:
        """Take up a login or logout that has just happened here."""
        if self._loading:
            await asyncio.wait([self._loading])
        self._bearer = NO_BEARER
        await asyncio.wait([self._load_once()])

    async def _replace(self, rejected: str | None, challenge: str, refusal: Fault) -> Bearer | Fault:
        try:
            self._bearer = await self.oauth().replace(rejected, challenge, refusal)
        except Fault as fault:
            return fault
        self._checked_at = time.monotonic()
        return self._bearer

    def _load_once(self) -> asyncio.Task[Fault | None]:
        if self._loading is None or self._loading.done():
            self._loading = _renewals.spawn(self._load())
        return self._loading

    async def _load(self) -> Fault | None:
        spec = self._spec
        assert isinstance(spec.target, Endpoint)
        before, first = self._bearer.token, self._checked_at is None
        try:
            with suppress(TokenStoreError, TimeoutError):  # What was true at the last look stays so.
                async with asyncio.timeout(_STORE_TIMEOUT_S):
                    note = await SignInNote(self._store, spec.target.url, spec.name, spec.owner).read()
                current = await self.oauth().current() if note.get("begun") else NO_BEARER
                if self._bearer.token == before:
                    self._bearer = current
        except Fault as fault:
            if time.time() > self._bearer.expires_at:
                return fault
        finally:
            self._checked_at = time.monotonic()
        if self._bearer.token and not before and not first:
            self._on_sign_in()
        return None


def has_own_key(spec: ConnectorSpec) -> bool:
    """Whether the entry sends a key of its own and says nothing of OAuth. A refusal is then of that key."""
    target = spec.target
    if not isinstance(target, Endpoint) or target.oauth != OAuthSettings():
        return False
    return target.headers_helper is not None or any(map(_KEY_HEADER.search, target.headers))


def why_no_oauth(spec: ConnectorSpec) -> str | None:
    match spec.target:
        case Misconfigured(problem, fix):
            return f"is misconfigured: {problem} {fix}"
        case Command():
            return "is a local command, which has no sign-in. Give it its credentials in `env`."
        case Folder():
            return "is a folder, which needs no sign-in."
        case Api(oauth=None):
            return "is not set up for OAuth. To sign in, give its entry an `oauth` with a `clientId`."
        case Endpoint(oauth=None):
            return 'has OAuth turned off. Remove `"oauth": false` from its entry to sign in.'
        case Endpoint(signs_in=False):
            return "has its own Authorization header or password. Remove that to sign in with OAuth."
    return None
