"""Lets a web app that is built from settings follow a live config."""

from collections.abc import Callable

from starlette.types import ASGIApp, Receive, Scope, Send

from callsheet.config.live import LiveConfig
from callsheet.config.model import Settings


class FollowingApp:
    """It builds the app anew for the first request after a change. Requests under way keep the old one."""

    def __init__(self, live: LiveConfig, build: Callable[[Settings], ASGIApp]) -> None:
        self._live, self._build = live, build
        self._settings, self._app = live.settings, build(live.settings)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (settings := self._live.settings) is not self._settings:
            self._settings, self._app = settings, self._build(settings)
        await self._app(scope, receive, send)
