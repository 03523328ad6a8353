"""The page's routes."""

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from callsheet.config.model import Settings
from callsheet.gateway.opening import Resources
from callsheet.store.base import StoreError
from callsheet.ui.access import Access
from callsheet.ui.approval_views import ApprovalViews
from callsheet.ui.attention_views import AttentionViews
from callsheet.ui.connector_views import ConnectorViews
from callsheet.ui.frame import Frame
from callsheet.ui.guard import Guard
from callsheet.ui.own_run_views import OpenGateway, OwnRunViews
from callsheet.ui.program_views import ProgramViews
from callsheet.ui.rendering import asset
from callsheet.ui.run_views import RunViews
from callsheet.ui.sign_in_views import SignInViews
from callsheet.ui.tool_views import ToolViews

_ASSETS = {
    "page.css": "text/css",
    "page.js": "text/javascript",
    "review.css": "text/css",
    "approvals.js": "text/javascript",
    "strikes.js": "text/javascript",
    "finder.js": "text/javascript",
    "icon.svg": "image/svg+xml",
}


def operator_page(
    resources: Resources, settings: Settings, key: str | None, open_gateway: OpenGateway, *, is_local: bool
) -> ASGIApp:
    """With no key, the page is off. Only the runs that a person sets off need the gateway."""
    public_url = None if is_local else settings.http.base_url
    frame = Frame(resources, settings, is_local=is_local)
    sign_ins, programs = SignInViews(frame, public_url), ProgramViews(frame)
    own_runs, attention = OwnRunViews(frame, open_gateway), AttentionViews(frame)
    runs, approvals, connectors = RunViews(frame), ApprovalViews(frame, own_runs), ConnectorViews(frame, sign_ins)

    async def static(request: Request) -> Response:
        name = request.path_params["name"]
        return Response(asset(name), media_type=_ASSETS[name]) if name in _ASSETS else await frame.not_found(request)

    async def store_is_down(request: Request, error: Exception) -> Response:
        return await frame.problem(request, 503, "The store cannot be read", f"{error} {getattr(error, 'fix', '')}")

    routes = [
        Route("/", runs.runs),
        Route("/runs/{run}", runs.run),
        Route("/runs/{run}/stop", runs.stop, methods=["POST"]),
        Route("/runs/{run}/undo", own_runs.undo, methods=["POST"]),
        Route("/runs/{run}/go-on", own_runs.going_on),
        Route("/runs/{run}/go-on", own_runs.go_on, methods=["POST"]),
        Route("/runs/{run}/writes/{write}", runs.unknown_write),
        Route("/runs/{run}/writes/{write}/{status}", runs.settle, methods=["POST"]),
        Route("/attention", attention.attention),
        Route("/attention/dismiss", attention.dismiss, methods=["POST"]),
        Route("/approvals", approvals.approvals),
        Route("/approvals.json", approvals.undecided),
        Route("/approvals/{run}", approvals.review),
        Route("/approvals/{run}/standing", approvals.standing),
        Route("/approvals/{run}/followers", approvals.followers, methods=["POST"]),
        Route("/approvals/{run}/{choice}", approvals.decide, methods=["POST"]),
        Route("/connectors", connectors.connectors),
        Route("/connectors/{connector}/reconnect", connectors.reconnect, methods=["POST"]),
        Route("/connectors/{connector}/check", connectors.check, methods=["POST"]),
        Route("/connectors/{connector}/sign-in", sign_ins.sign_in, methods=["POST"]),
        Route("/connectors/{connector}/sign-out", sign_ins.sign_out, methods=["POST"]),
        Route("/connectors/{connector}/callers", sign_ins.callers),
        Route("/oauth/{connector}/callback", sign_ins.signed_in),
        Route("/oauth/{connector}/{issuer}/callback", sign_ins.signed_in),
        Route("/tools", ToolViews(frame).tools),
        Route("/programs", programs.programs),
        Route("/programs/{name}", programs.program),
        Route("/programs/{name}/remove", programs.remove, methods=["POST"]),
        Route("/runs/{run}/save", programs.saving),
        Route("/runs/{run}/save", programs.save, methods=["POST"]),
        Route("/static/{name}", static),
        Route("/{anything:path}", frame.not_found),
    ]
    app = Starlette(routes=routes, exception_handlers={StoreError: store_is_down})
    is_https = (public_url or "").startswith("https:")
    access = Access(key, resources.store, is_local=is_local, is_https=is_https) if key else None
    return Guard(app, access, public_url, is_local=is_local)
