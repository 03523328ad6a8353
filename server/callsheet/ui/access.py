"""Who may use the page. The key is exchanged for a signed cookie, and every form carries a token tied to that."""

import hashlib
import hmac
import time

from starlette.requests import Request
from starlette.responses import Response

_SESSION_S = 12 * 3600


class Access:
    def __init__(self, key: str, *, is_local: bool, is_https: bool) -> None:
        self._key = key.encode("utf-8", "replace")
        self._is_local, self._is_https = is_local, is_https

    def is_key(self, offered: str) -> bool:
        return hmac.compare_digest(_digest(offered.strip().encode("utf-8", "replace")), _digest(self._key))

    def has_bearer_key(self, request: Request) -> bool:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and self.is_key(token)

    def session_of(self, request: Request) -> str | None:
        """The request's session, or a new one if it brings the key itself."""
        cookie = request.cookies.get(self._cookie_name(request), "")
        expiry = cookie.partition(".")[0]
        if expiry.isascii() and expiry.isdecimal() and len(expiry) < 12 and int(expiry) > time.time():  # noqa: SIM102
            if _same(cookie, self._session_until(int(expiry))):
                return cookie
        # A remote endpoint's token lasts, and a proxy would log an address that held it.
        is_in_address = self._is_local and self.is_key(request.query_params.get("key", ""))
        return self.new_session() if is_in_address or self.has_bearer_key(request) else None

    def new_session(self) -> str:
        return self._session_until(int(time.time()) + _SESSION_S)

    def remember(self, request: Request, response: Response, session: str) -> None:
        name = self._cookie_name(request)
        if request.cookies.get(name) != session:
            # Lax, because an OAuth sign-in comes back by a link from another site.
            response.set_cookie(name, session, httponly=True, samesite="lax", secure=self._is_https)

    def form_token(self, session: str) -> str:
        return self._signed(f"form {session}")

    def is_own_form(self, request: Request, session: str, token: str) -> bool:
        """No other origin can read the token, or set an Authorization header."""
        return self.has_bearer_key(request) or _same(token, self.form_token(session))

    def _session_until(self, expiry: int) -> str:
        return f"{expiry}.{self._signed(f'session {expiry}')}"

    def _signed(self, text: str) -> str:
        return hmac.new(self._key, text.encode(), "sha256").hexdigest()

    def _cookie_name(self, request: Request) -> str:
        """Browsers share cookies between the ports of a host."""
        return f"callsheet_{request.url.port}" if self._is_local else "callsheet"


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def _same(offered: str, expected: str) -> bool:
    return hmac.compare_digest(offered.encode("utf-8", "replace"), expected.encode())
