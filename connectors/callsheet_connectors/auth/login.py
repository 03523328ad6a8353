"""Signs in from a terminal: the browser comes back to a loopback port, or the person pastes where it ended up."""

import asyncio
import html
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from urllib.parse import parse_qs, urlsplit

from callsheet_connectors.auth.oauth import LoginError
from callsheet_connectors.connector import Connector
from callsheet_connectors.spec import OAuthSettings, oauth_of
from callsheet_connectors.tasks import TaskOwner

_SIGN_IN_TIMEOUT_S = 600
_REQUEST_TIMEOUT_S = 10
_PAGE = """<!doctype html><meta charset="utf-8"><meta name="color-scheme" content="light dark"><title>Callsheet</title>
<body style="font: 1.1rem system-ui; max-width: 34rem; margin: 20vh auto; padding: 1rem"><p>{}</p></body>"""


async def sign_in(
    connector: Connector, *, show_url: Callable[[str], None], read_pasted: Callable[[], Awaitable[str]] | None
) -> None:
    """Raises LoginError. `read_pasted` is cancelled if the browser comes back first; empty text means no more input."""
    settings = oauth_of(connector.spec)
    if settings.grant == "client_credentials":
        return await connector.fetch_token()
    callback = _Callback(connector)
    try:
        server = await asyncio.start_server(callback.serve, "127.0.0.1", settings.callback_port or 0)
    except OSError as error:
        raise LoginError(
            f"Port {settings.callback_port} cannot take the browser's answer ({error.strerror}). "
            "Stop whatever uses it, or change `oauth.callbackPort`."
        ) from None
    with closing(server):
        url = await connector.begin_login(_redirect_uri(settings, server.sockets[0].getsockname()[1]))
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
    if error_text:
        raise LoginError(error_text)
    return None


class _Callback:
    def __init__(self, connector: Connector) -> None:
        self._connector = connector
        self.state: str | None = None
        self.outcome: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # A browser also opens connections that it never uses, and asks for an icon.
        unusable = (OSError, ValueError, EOFError, asyncio.LimitOverrunError, asyncio.CancelledError)
        with closing(writer), suppress(*unusable):
            head = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), _REQUEST_TIMEOUT_S)
            _, path, *_ = head.decode("latin-1").split()
            url = f"http://127.0.0.1{path}"
            if self.state is None or _state_of(url) != self.state:
                writer.write(_response("404 Not Found", "This is not the sign-in that Callsheet is waiting for."))
                return
            error_text = await self._finish(url)
            done = f"You are signed in to {self._connector.name}. You can close this tab."
            writer.write(_response("400 Bad Request" if error_text else "200 OK", error_text or done))
            self._settle(error_text)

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
            await self._connector.finish_login(url)
        except LoginError as error:
            return str(error)
        return None

    def _settle(self, error_text: str | None) -> None:
        if not self.outcome.done():
            self.outcome.set_result(error_text)


def _redirect_uri(settings: OAuthSettings, port: int) -> str:
    if settings.redirect_uri:
        return settings.redirect_uri
    host = "localhost" if settings.callback_port else "127.0.0.1"  # With a fixed port it is what other clients use.
    return f"http://{host}:{port}{settings.callback_path}"


def _state_of(url: str) -> str | None:
    with suppress(ValueError, KeyError):
        parts = urlsplit(url)
        return parse_qs(parts.query or parts.fragment.partition("?")[2])["state"][0]
    return None


def _response(status: str, text: str) -> bytes:
    body = _PAGE.format(html.escape(text)).encode("utf-8", "replace")
    head = f"HTTP/1.1 {status}\r\ncontent-type: text/html; charset=utf-8\r\ncontent-length: {len(body)}\r\n"
    return f"{head}cache-control: no-store\r\nconnection: close\r\n\r\n".encode() + body
