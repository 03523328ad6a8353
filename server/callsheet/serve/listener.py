"""Runs an ASGI app on a socket, leaving signals to its owner."""

import asyncio
import contextlib
import errno
import socket
from collections.abc import AsyncIterator, Iterator

import uvicorn
from starlette.types import ASGIApp

from callsheet.config.model import ConfigError

_BACKLOG = 1024
_KEEP_ALIVE_S = 75  # longer than proxies keep an idle connection, so that they never send into one that is closing
_CLOSE_WAIT_S = 1


def bind(host: str, port: int) -> socket.socket:
    """Raises ConfigError."""
    try:
        family = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][0] if ":" in host else socket.AF_INET
        listening = socket.create_server((host, port), family=family, backlog=_BACKLOG)
        # Connections inherit this. Without it, a reply's body can wait 40 ms behind its headers.
        listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listening
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        fix = "Stop whatever uses it, or choose another port." if number == errno.EADDRINUSE else "Check the address."
        is_unknown_host = isinstance(error, socket.gaierror | UnicodeError)
        reason = "no such host" if is_unknown_host else str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise ConfigError(f"Cannot listen on {host}:{port} ({reason}). {fix}") from None


def url_of(listening: socket.socket) -> str:
    host, port = listening.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


class Listener(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    def stop_accepting(self) -> None:
        for server in self.servers:
            server.close()


@contextlib.asynccontextmanager
async def serving(app: ASGIApp, listening: socket.socket) -> AsyncIterator[Listener]:
    settings = uvicorn.Config(
        app,
        lifespan="off",
        http="h11",  # Left to itself, uvicorn would take httptools, with which it sets no limit on headers.
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        backlog=_BACKLOG,
        timeout_keep_alive=_KEEP_ALIVE_S,
        timeout_graceful_shutdown=_CLOSE_WAIT_S,
    )
    listener = Listener(settings)
    task = asyncio.create_task(listener.serve([listening]))
    try:
        while not listener.started and not task.done():
            await asyncio.sleep(0.001)
        yield listener
    finally:
        listener.should_exit = True
        await task
