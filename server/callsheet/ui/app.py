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
from callsheet.ui.approval_views import ApprovalViews
from callsheet.ui.connector_views import ConnectorViews
from callsheet.ui.frame import Frame
from callsheet.ui.rendering import asset, render, security_headers
from callsheet.ui.run_views import RunViews
from callsheet.ui.tool_views import ToolViews

_MAX_SIGN_IN_BYTES = 8_192
_MAX_FORM_BYTES = 1_048_576  # enough to strike 80,000 calls
_ASSETS = {
    "page.css": "text/css",
    "page.js": "text/javascript",
    "approvals.js": "text/javascript",
    "icon.svg": "image/svg+xml",
}


def operator_page(resources: Resources, settings: Settings, key: str | None, *, is_local: bool) -> ASGIApp:
    """With no key, the page is off."""
    public_url = None if is_local else settings.http.base_url
    frame = Frame(resources, settings)
    runs, approvals, connectors = RunViews(frame), ApprovalViews(frame), ConnectorViews(frame, public_url)

    async def static(request: Request) -> Response:
        name = request.path_params["name"]
        return Response(asset(name), media_type=_ASSETS[name]) if name in _ASSETS else await frame.not_found(request)

    async def store_is_down(request: Request, error: Exception) -> Response:
        return await frame.problem(request, 503, "The store cannot be read", f"{error} {getattr(error, 'fix', '')}")

    routes = [
        Route("/", runs.runs),
        Route("/runs/{run}", runs.run),
        Route("/runs/{run}/stop", runs.stop, methods=["POST"]),
        Route("/runs/{run}/writes/{write}", runs.unknown_write),
        Route("/runs/{run}/writes/{write}/{status}", runs.settle, methods=["POST"]),
        Route("/approvals", approvals.approvals),
        Route("/approvals.json", approvals.undecided),
        Route("/approvals/{run}", approvals.review),
        Route("/approvals/{run}/{choice}", approvals.decide, methods=["POST"]),
        Route("/connectors", connectors.connectors),
        Route("/connectors/{connector}/reconnect", connectors.reconnect, methods=["POST"]),
        Route("/connectors/{connector}/sign-in", connectors.sign_in, methods=["POST"]),
        Route("/oauth/{connector}/callback", connectors.signed_in),
        Route("/oauth/{connector}/{issuer}/callback", connectors.signed_in),
        Route("/tools", ToolViews(frame).tools),
        Route("/static/{name}", static),
        Route("/{anything:path}", frame.not_found),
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
        session = access.session_of(request)
        form = await _form_of(request, _MAX_FORM_BYTES if session else _MAX_SIGN_IN_BYTES) if is_action else {}
        if form is None and session is not None:
            return render(request, "locked.html", 413, why="incomplete")
        form = form or {}
        if is_action and request.url.path == "/sign-in" and access.is_key(form.get("key", [""])[0]):
            access.remember(request, cookies, access.new_session())
            return RedirectResponse("/", 303)
        if session is None:
            refusal = render(
                request, "locked.html", 401, why="local" if self._is_local else "wrong" if "key" in form else "remote"
            )
            refusal.headers["www-authenticate"] = 'Bearer realm="callsheet operator"'
            return refusal
        if is_action and not access.is_own_form(request, session, form.get("token", [""])[0]):
            return render(request, "locked.html", 403, why="forged")
        access.remember(request, cookies, session)
        request.scope["form_token"], request.scope["form"] = access.form_token(session), form
        return None


async def _form_of(request: Request, max_bytes: int) -> dict[str, list[str]] | None:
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
