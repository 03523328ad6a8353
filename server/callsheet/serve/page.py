"""The operator page by itself, on loopback, for the gateways that share this machine's store."""

import asyncio
import socket
from contextlib import AsyncExitStack

from callsheet.config.model import Config, HttpSettings
from callsheet.gateway.gateway import Gateway, open_gateway
from callsheet.gateway.opening import open_resources
from callsheet.gateway.reloading import follow_config
from callsheet.serve.following import FollowingApp
from callsheet.serve.listener import serving
from callsheet.serve.origins import OriginGuard
from callsheet.ui.app import operator_page


async def serve_page(config: Config, listening: socket.socket, key: str) -> None:
    """Until it is cancelled."""
    async with open_resources(config, is_lazy=True) as resources, AsyncExitStack() as stack:
        follow_config(resources)
        gateways, opening = list[Gateway](), asyncio.Lock()

        async def gateway() -> Gateway:
            """It starts workers and servers, so it is opened only for the first undo."""
            async with opening:
                if not gateways:
                    gateways.append(await stack.enter_async_context(open_gateway(resources.live.config)))
                    follow_config(gateways[0].for_operator())
            return gateways[0]

        page = FollowingApp(resources.live, lambda each: operator_page(resources, each, key, gateway, is_local=True))
        async with serving(OriginGuard(page, HttpSettings(), "localhost"), listening):
            await asyncio.Future()
