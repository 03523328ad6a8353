"""The operator page by itself, on loopback, for the gateways that share this machine's store."""

import asyncio
import socket

from callsheet.config.model import Config, HttpSettings
from callsheet.gateway.opening import open_resources
from callsheet.gateway.reloading import follow_config
from callsheet.serve.following import FollowingApp
from callsheet.serve.listener import serving
from callsheet.serve.origins import OriginGuard
from callsheet.ui.app import operator_page


async def serve_page(config: Config, listening: socket.socket, key: str) -> None:
    """Until it is cancelled."""
    async with open_resources(config, is_lazy=True) as resources:
        follow_config(resources)
        page = FollowingApp(resources.live, lambda settings: operator_page(resources, settings, key, is_local=True))
        async with serving(OriginGuard(page, HttpSettings(), "localhost"), listening):
            await asyncio.Future()
