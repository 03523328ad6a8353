"""The page's routes, behind one check that none of them can miss."""

from urllib.parse import parse_qs

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from callsheet.config.model import Settings
from callsheet.gateway.opening import Resources
from callsheet.store.base import StoreError
from callsheet.ui.access import Access
from callsheet.ui.rendering import asset, render, security_headers
from callsheet.ui.views import Views

_MAX_FORM_BYTES = 8_192
_ASSETS = {"page.css": "text/css", "page.js": "text/javascript", "icon.svg": "image/svg+xml"}


def operator_page(resources: Resources, settings: Settings, key: str | None, *, is_local: bool) -> ASGIApp:
    """With no key, the page is off."""
    public_url = None if is_local else settings.http.base_url
    views = Views(resources, settings, public_url)

    async def static(request: Request) -> Response:
        name = request.path_params["name"]
        return Response(asset(name), media_type=_ASSETS[name]) if name in _ASSETS else await views.not_found(request)

    async def store_is_down(request: Request, error: Exception) -> Response:
        return await views.problem(request, 503, "The store cannot be read", f"{error} {getattr(error, 'fix', '')}")

    routes = [
        Route("/", views.runs),
        Route("/runs/{run}", views.run),
        Route("/approvals", views.approvals),
        Route("/approvals/{run}/{choice}", views.decide, methods=["POST"]),
        Route("/connectors", views.connectors),
        Route("/connectors/{connector}/reconnect", views.reconnect, methods=["POST"]),
        Route("/connectors/{connector}/sign-in", views.sign_in, methods=["POST"]),
        Route("/oauth/{connector}/callback", views.signed_in),
        Route("/oauth/{connector}/{issuer}/callback", views.signed_in),
        Route("/tools", views.tools),
        Route("/static/{name}", static),
        Route("/{anything:path}", views.not_found),
    ]
    app = Starlette(routes=routes, exception_handlers={StoreError: store_is_down})
    access = Access(key, is_local=is_local, is_https=(public_url or "").startswith("https:")) if key else None
    return _Guard(app, access, is_local)


class _Guard:
    def __init__(self, app: ASGIApp, access: Access | None, is_local: bool) -> None:
        self._app, self._access, self._is_local = app, access, is_local

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, cookies = Request(scope, receive), Response()

        async def secured(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(security_headers())
                for cookie in cookies.headers.getlist("set-cookie"):
                    headers.append("set-cookie", cookie)
            await send(message)

        await (await self._refusal(request, cookies) or self._app)(scope, receive, secured)

    async def _refusal(self, request: Request, cookies: Response) -> Response | None:
        access = self._access
        if access is None:
            return render(request, "locked.html", 403, why="off")
        is_action = request.method not in ("GET", "HEAD")
        if is_action and request.headers.get("sec-fetch-site", "same-origin") not in ("same-origin", "none"):
            return render(request, "locked.html", 403, why="forged")
        form = await _form_of(request) if is_action else {}
        if is_action and request.url.path == "/sign-in" and access.is_key(form.get("key", "")):
            access.remember(request, cookies, access.new_session())
            return RedirectResponse("/", 303)
        if (session := access.session_of(request)) is None:
            refusal = render(
                request, "locked.html", 401, why="local" if self._is_local else "wrong" if "key" in form else "remote"
            )
            refusal.headers["www-authenticate"] = 'Bearer realm="callsheet operator"'
            return refusal
        if is_action and not access.is_own_form(request, session, form.get("token", "")):
            return render(request, "locked.html", 403, why="forged")
        access.remember(request, cookies, session)
        request.scope["form_token"] = access.form_token(session)
        return None


async def _form_of(request: Request) -> dict[str, str]:
    body = b""
    try:
        async for piece in request.stream():
            if len(body := body + piece) > _MAX_FORM_BYTES:
                return {}
    except ClientDisconnect:
        return {}
    return {name: values[0] for name, values in parse_qs(body.decode(errors="replace")).items()}
