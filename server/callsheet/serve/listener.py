"""Runs an ASGI app on a socket, leaving signals to its owner."""

import asyncio
import contextlib
import errno
import socket
from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from callsheet.config.model import ConfigError
from callsheet.serve.connections import Connection, Connections
from callsheet.serve.descriptors import max_connections

_BACKLOG = 1024
_SWEEP_EVERY_S = 1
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
    def __init__(self, settings: uvicorn.Config, connections: Connections) -> None:
        super().__init__(settings)
        self.connections = connections

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    def stop_accepting(self) -> None:
        for server in self.servers:
            server.close()

    async def finish_sending(self, timeout_s: float) -> None:
        """Waits for slow readers, since the bytes that the system has not taken yet would go with the process."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while self.connections.has_unsent_bytes():
                    await asyncio.sleep(0.01)


@contextlib.asynccontextmanager
async def serving(app: ASGIApp, listening: socket.socket) -> AsyncIterator[Listener]:
    connections = Connections(max_connections())
    protocol: Any = partial(Connection, among=connections)
    settings = uvicorn.Config(
        app,
        lifespan="off",
        http=protocol,
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        backlog=_BACKLOG,
        timeout_graceful_shutdown=_CLOSE_WAIT_S,
    )
    listener = Listener(settings, connections)
    sweeping = asyncio.create_task(_sweep(connections))
    task = asyncio.create_task(listener.serve([listening]))
    try:
        while not listener.started and not task.done():
            await asyncio.sleep(0.001)
        yield listener
    finally:
        listener.should_exit = True
        sweeping.cancel()
        await task
        for connection in list(connections.open):
            connection.drop()


async def _sweep(connections: Connections) -> None:
    while True:
        await asyncio.sleep(_SWEEP_EVERY_S)
        connections.sweep()
