"""Signs in from a terminal: the browser comes back to a loopback port, or the person pastes where it ended up."""

import asyncio
import html
from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import parse_qs, urlsplit

from aiohttp import web

from callsheet_connectors.auth.oauth import LoginError
from callsheet_connectors.connector import Connector
from callsheet_connectors.spec import OAuthSettings, oauth_of
from callsheet_connectors.tasks import TaskOwner

_SIGN_IN_TIMEOUT_S = 600
_LAST_ANSWER_S = 1
_PAGE = """<!doctype html><meta charset="utf-8"><meta name="color-scheme" content="light dark"><title>Callsheet</title>
<body style="font: 1.1rem system-ui; max-width: 34rem; margin: 20vh auto; padding: 1rem"><p>{}</p></body>"""


async def sign_in(
    connector: Connector, *, show_url: Callable[[str], None], read_pasted: Callable[[], Awaitable[str]] | None
) -> None:
    """Raises LoginError. `read_pasted` is cancelled if the browser comes back first; empty text means no more input."""
    settings = oauth_of(connector.spec)
    if settings.grant == "client_credentials":
        return await connector.sign_in.fetch_token()
    callback = _Callback(connector)
    runner = web.ServerRunner(web.Server(callback.serve, access_log=None), shutdown_timeout=_LAST_ANSWER_S)
    await runner.setup()
    try:
        await _listen(runner, settings.callback_port)
        url = await _begin(connector, _redirect_uris(settings, runner.addresses[0][1]))
        callback.state = _state_of(url)
        show_url(url)
        pasting = TaskOwner(callback.fail)
        pasting.spawn(callback.take_pasted(read_pasted))
        try:
            async with asyncio.timeout(_SIGN_IN_TIMEOUT_S):
                error_text = await callback.outcome
        except TimeoutError:
            error_text = "Nobody finished signing in within ten minutes. Run the command again."
        finally:
            pasting.cancel()
    finally:
        await runner.cleanup()
    if error_text:
        raise LoginError(error_text)
    return None


async def _listen(runner: web.ServerRunner, port: int | None) -> None:
    try:
        await web.TCPSite(runner, "127.0.0.1", port or 0).start()
    except OSError as error:
        raise LoginError(
            f"Port {port} cannot take the browser's answer ({error.strerror}). "
            "Stop whatever uses it, or change `oauth.callbackPort`."
        ) from None


async def _begin(connector: Connector, redirect_uris: list[str]) -> str:
    """Some providers register only `localhost` and some only 127.0.0.1, and they refuse the other in many ways."""
    try:
        return await connector.sign_in.begin(redirect_uris[0])
    except LoginError:
        for other in redirect_uris[1:]:
            with suppress(LoginError):
                return await connector.sign_in.begin(other)
        raise


class _Callback:
    def __init__(self, connector: Connector) -> None:
        self._connector = connector
        self.state: str | None = None
        self.outcome: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()

    async def serve(self, request: web.BaseRequest) -> web.Response:
        url = f"http://127.0.0.1{request.raw_path}"
        if self.state is None or _state_of(url) != self.state:  # A browser also asks for an icon.
            return _response(404, "This is not the sign-in that Callsheet is waiting for.")
        self._settle(error_text := await self._finish(url))
        done = f"You are signed in to {self._connector.name}. You can close this tab."
        return _response(400 if error_text else 200, error_text or done)

    async def take_pasted(self, read: Callable[[], Awaitable[str]] | None) -> None:
        with suppress(EOFError, OSError):
            if read and (text := (await read()).strip().strip("'\"<>")):
                if _state_of(text) == self.state:
                    self._settle(await self._finish(text))
                else:
                    self._settle(
                        "That is not the address that this sign-in ended at. Run the command again, and paste the "
                        "whole address from the browser, even if its page did not load."
                    )

    def fail(self, error: BaseException) -> None:
        self._settle(f"The pasted address could not be used (an unexpected {type(error).__name__}).")

    async def _finish(self, url: str) -> str | None:
        try:
            await self._connector.sign_in.finish(url)
        except LoginError as error:
            return str(error)
        return None

    def _settle(self, error_text: str | None) -> None:
        if not self.outcome.done():
            self.outcome.set_result(error_text)


def _redirect_uris(settings: OAuthSettings, port: int) -> list[str]:
    if settings.redirect_uri:
        return [settings.redirect_uri]
    hosts = ["localhost", "127.0.0.1"][:: 1 if settings.callback_port else -1]  # Other clients fix a port on localhost.
    return [f"http://{host}:{port}{settings.callback_path}" for host in hosts[: 1 if settings.client_id else 2]]


def _state_of(url: str) -> str | None:
    with suppress(ValueError, KeyError):
        parts = urlsplit(url)
        return parse_qs(parts.query or parts.fragment.partition("?")[2])["state"][0]
    return None


def _response(status: int, text: str) -> web.Response:
    page, headers = _PAGE.format(html.escape(text)), {"cache-control": "no-store", "connection": "close"}
    return web.Response(status=status, text=page, content_type="text/html", headers=headers)
