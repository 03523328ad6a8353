"""Who may use the page. The key is exchanged for a signed cookie, and every form carries a token tied to that.

Browsers send a cookie to every port of a host. So each login has a secret path, under which the page is served to it,
and its cookie is for that path alone. A login is also noted in the store, so that signing out ends it on every replica,
for every copy of its cookie.
"""

import hashlib
import hmac
import secrets

from starlette.requests import Request
from starlette.responses import Response

from callsheet.store.base import Change, Store
from callsheet.ui.addresses import at, take_login_path

_COOKIE = "callsheet_login"
_SESSION_S = 12 * 3600


class Access:
    def __init__(self, key: str, store: Store, *, is_local: bool, is_https: bool) -> None:
        self._key, self._store = key.encode("utf-8", "replace"), store
        self._is_local, self._is_https = is_local, is_https

    def is_key(self, offered: str) -> bool:
        """The local page also takes the whole address that holds its key."""
        offered = offered.rpartition("?key=")[2] if self._is_local else offered
        return hmac.compare_digest(_digest(offered.strip().encode("utf-8", "replace")), _digest(self._key))

    def has_bearer_key(self, request: Request) -> bool:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and self.is_key(token)

    def has_key_in_address(self, request: Request) -> bool:
        """Never for a remote endpoint, whose token lasts, and whose proxy would log an address that held it."""
        return self._is_local and self.is_key(request.query_params.get("key", ""))

    def claimed_session(self, request: Request) -> str | None:
        """The session in the request's cookie, if that was made with this key. It may have ended since."""
        session, _, signature = request.cookies.get(_COOKIE, "").partition(".")
        return session if _same(signature, self._signed(f"session {session}")) else None

    async def lasts(self, session: str) -> bool:
        """Raises StoreError."""
        return await self._store.get("token", _note_of(session), "open") is not None

    async def begin(self, response: Response) -> str:
        """Raises StoreError."""
        session = secrets.token_hex(16)
        await self._store.commit([Change("token", _note_of(session), {"open": "1"}, _SESSION_S)])
        take_login_path(f"/~{secrets.token_hex(16)}")
        self._set_cookie(response, f"{session}.{self._signed(f'session {session}')}", None)
        return session

    async def end(self, response: Response, session: str) -> None:
        """Raises StoreError."""
        await self._store.commit([Change("token", _note_of(session), {"open": None}, _SESSION_S)])
        self._set_cookie(response, "", 0)

    def form_token(self, session: str) -> str:
        return self._signed(f"form {session}")

    def is_own_form(self, request: Request, session: str, token: str) -> bool:
        """No other origin can read the token, or set an Authorization header."""
        return self.has_bearer_key(request) or _same(token, self.form_token(session))

    def _set_cookie(self, response: Response, value: str, max_age: int | None) -> None:
        # Lax, because an OAuth sign-in comes back by a link from another site.
        response.set_cookie(_COOKIE, value, max_age, path=at(""), httponly=True, samesite="lax", secure=self._is_https)

    def _signed(self, text: str) -> str:
        return hmac.new(self._key, text.encode("utf-8", "replace"), "sha256").hexdigest()


def _note_of(session: str) -> str:
    return f"page/{_digest(session.encode()).hex()}"


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def _same(offered: str, expected: str) -> bool:
    return hmac.compare_digest(offered.encode("utf-8", "replace"), expected.encode())
