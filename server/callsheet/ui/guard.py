"""The one check that no route of the page can miss, with signing in and out."""

from urllib.parse import parse_qs, quote

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from callsheet.store.base import StoreError
from callsheet.ui.access import Access
from callsheet.ui.addresses import own_path, redirect_to, take_login_path, take_prefix
from callsheet.ui.rendering import render, security_headers

Form = dict[str, list[str]]

_MAX_SIGN_IN_BYTES = 32_768
_MAX_FORM_BYTES = 1_048_576  # enough to strike 80,000 calls
_WITHOUT_COOKIE = "key"  # the session of a request that brings the key itself


class Guard:
    def __init__(self, app: Starlette, access: Access | None, public_url: str | None, *, is_local: bool) -> None:
        self._app, self._access, self._public_url, self._is_local = app, access, public_url, is_local
        self._first_steps = {getattr(route, "path", "/").split("/")[1] for route in app.routes}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        cookies = Response()

        async def secured(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(security_headers())
                for cookie in cookies.headers.getlist("set-cookie"):
                    headers.append("set-cookie", cookie)
            await send(message)

        prefix = take_prefix(Request(scope), self._public_url)
        # The links have the prefix, so they must work where no proxy has taken it off.
        if prefix and prefix.split("/")[1] not in self._first_steps and f"{scope['path']}/".startswith(f"{prefix}/"):
            scope = {**scope, "path": scope["path"].removeprefix(prefix) or "/"}
        request = Request(scope := {**scope, "path": take_login_path(scope["path"])}, receive)
        try:
            own_answer = await self._own_answer(request, cookies)
        except StoreError as error:
            own_answer = render(request, "locked.html", 503, why="store", text=f"{error} {error.fix}")
        await (own_answer or self._app)(scope, receive, secured)

    async def _own_answer(self, request: Request, cookies: Response) -> Response | None:
        """None lets the request through. Raises StoreError."""
        if (access := self._access) is None:
            return render(request, "locked.html", 403, why="off")
        is_action, path = request.method not in ("GET", "HEAD"), request.scope["path"]
        if is_action and request.headers.get("sec-fetch-site", "same-origin") not in ("same-origin", "none"):
            return render(request, "locked.html", 403, why="forged")
        session = await _session_of(request, access, cookies)
        form = await _form_of(request, _MAX_FORM_BYTES if session else _MAX_SIGN_IN_BYTES) if is_action else {}
        if form is None and session is not None:
            return render(request, "locked.html", 413, why="incomplete")
        form = form or {}
        if is_action and path == "/sign-in" and access.is_key(_field(form, "key")):
            await access.begin(cookies)
            return redirect_to(own_path(_field(form, "next")))
        if session is None:
            return self._sign_in_form(request, form, has_ended=access.claimed_session(request) is not None)
        if is_action and not access.is_own_form(request, session, _field(form, "token")):
            return render(request, "locked.html", 403, why="forged")
        if is_action and path == "/sign-out":
            await access.end(cookies, session)
            return redirect_to("/")
        request.scope["form_token"], request.scope["form"] = access.form_token(session), form
        return None

    def _sign_in_form(self, request: Request, form: Form, *, has_ended: bool) -> Response:
        """It leads on to the address that was opened, which may be an approval or the end of an OAuth sign-in."""
        is_action = request.method not in ("GET", "HEAD")
        query = "" if "key" in request.query_params else request.url.query
        opened = _field(form, "next") if is_action else quote(request.scope["path"]) + f"?{query}" * bool(query)
        why = "wrong" if "key" in form else "undone" if is_action else "ended" if has_ended else "new"
        refusal = render(request, "locked.html", 401, why=why, is_local=self._is_local, next=own_path(opened))
        refusal.headers["www-authenticate"] = 'Bearer realm="callsheet operator"'
        return refusal


async def _session_of(request: Request, access: Access, cookies: Response) -> str | None:
    """Raises StoreError."""
    if access.has_bearer_key(request):
        return _WITHOUT_COOKIE
    if (session := access.claimed_session(request)) is not None and await access.lasts(session):
        return session
    return await access.begin(cookies) if access.has_key_in_address(request) else None


def _field(form: Form, name: str) -> str:
    return form.get(name, [""])[0]


async def _form_of(request: Request, max_bytes: int) -> Form | None:
    """None unless it is whole, since a decision that had lost some of its strikes would approve too much."""
    body = bytearray()
    try:
        async for piece in request.stream():
            body += piece
            if len(body) > max_bytes:
                return None
    except ClientDisconnect:
        return None
    return parse_qs(body.decode(errors="replace"))
