"""The HTTP endpoint: its routes, and its life from the first request to a graceful stop."""

import asyncio
import logging
import socket
from contextlib import AsyncExitStack

from starlette.applications import Starlette
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp

from callsheet.config.model import Config, Settings
from callsheet.core.allowance import job_allowance
from callsheet.gateway.gateway import Gateway, open_gateway
from callsheet.gateway.reloading import follow_config
from callsheet.gateway.reporter import report_connectors
from callsheet.serve.callers import METADATA_PATH, Doorkeeper
from callsheet.serve.descriptors import raise_limit
from callsheet.serve.endpoint import Endpoint
from callsheet.serve.following import FollowingApp
from callsheet.serve.listener import Listener, serving, url_of
from callsheet.serve.metrics import Metrics
from callsheet.serve.origins import OriginGuard
from callsheet.serve.sign_in_routes import sign_in_routes
from callsheet.ui.app import operator_page

logger = logging.getLogger(__name__)

_DRAIN_MARGIN_S = 10
_LAST_REPLIES_S = 2
_SLOW_READERS_S = 10
_EXPIRY_EVERY_S = 60
_ANSWERS_POLL_S = 0.1


async def serve_http(config: Config, host: str, listening: socket.socket) -> None:
    """Until it is cancelled. Runs then finish and jobs are handed over, unless it is cancelled again."""
    raise_limit()
    metrics, own_url = Metrics(), url_of(listening)
    async with open_gateway(config, observer=metrics, own_url=own_url) as gateway:
        metrics.watch(gateway.pool_stats, gateway.count_jobs)
        doorkeeper = Doorkeeper(gateway.live, on_jwt=gateway.for_operator().directories.note_jwt)
        endpoint = Endpoint(gateway, doorkeeper)
        report_connectors(gateway.for_operator(), "HTTP")
        follow_config(gateway.for_operator(), doorkeeper.review)

        def app_for(settings: Settings) -> ASGIApp:
            return OriginGuard(_routes(gateway, endpoint, doorkeeper, metrics, own_url), settings.http, host)

        app = FollowingApp(gateway.live, app_for)
        sessions = AsyncExitStack()
        await sessions.enter_async_context(endpoint.manager.run())
        # The sessions open before the listener and close before it, which ends the streams that it would wait for.
        async with serving(app, listening) as listener, sessions:
            logger.info("Listening on %s/mcp", own_url)
            try:
                while True:
                    await asyncio.sleep(_EXPIRY_EVERY_S)
                    endpoint.sessions.forget_expired()
            finally:
                logger.info("Stopping once the running programs have finished.")
                if not endpoint.keeps_sessions:
                    gateway.in_background(_make_way(endpoint, listener))
                gateway.hand_over_jobs()
                limits = gateway.settings.limits
                try:
                    await endpoint.drain((limits.timeout_ms + limits.queue_timeout_ms) / 1000 + _DRAIN_MARGIN_S)
                    await gateway.drain(job_allowance(limits).call_timeout_ms.value / 1000)
                    await endpoint.drain(_LAST_REPLIES_S)
                    await listener.finish_sending(_SLOW_READERS_S)
                finally:
                    gateway.cancel_all()
                    await endpoint.drain(_LAST_REPLIES_S)


async def _make_way(endpoint: Endpoint, listener: Listener) -> None:
    """A proxy moves a request to another replica only if it cannot connect. But there may be no other to answer at."""
    while endpoint.awaits_answers:
        await asyncio.sleep(_ANSWERS_POLL_S)
    listener.stop_accepting()


def _routes(gateway: Gateway, endpoint: Endpoint, doorkeeper: Doorkeeper, metrics: Metrics, own_url: str) -> Starlette:
    settings = gateway.settings

    async def health(request: Request) -> Response:
        """A connector or a store that is down is no reason to take a replica out: what does not need it still works."""
        return JSONResponse({"status": "stopping"}, 503) if endpoint.is_draining else JSONResponse({"status": "ok"})

    async def metrics_page(request: Request) -> Response:
        return doorkeeper.refuse_scraper(request) or await metrics.page(request)

    mcp: ASGIApp = endpoint
    if origins := settings.http.allowed_origins:
        exposed = ["mcp-session-id", "www-authenticate"]
        mcp = CORSMiddleware(endpoint, origins, allow_methods=["*"], allow_headers=["*"], expose_headers=exposed)

    async def own_gateway() -> Gateway:
        return gateway

    page = operator_page(gateway.for_operator(), settings, settings.http.operator_token, own_gateway, is_local=False)
    return Starlette(
        routes=[
            Route("/mcp", mcp),
            Route("/mcp/", mcp),
            Route("/healthz", health),
            Route("/metrics", metrics_page),
            Route(METADATA_PATH, doorkeeper.metadata),
            Route(f"{METADATA_PATH}/mcp", doorkeeper.metadata),
            *sign_in_routes(gateway.for_operator(), settings.http.base_url or own_url),
            Mount("/", page),
        ]
    )
