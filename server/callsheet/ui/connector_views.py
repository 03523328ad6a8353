"""The Connectors screen: what the gateways last saw of each connector, and a check of one."""

import asyncio
import time

from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response

from callsheet.gateway.doctor import check_connector
from callsheet.gateway.reporter import sighting_of
from callsheet.history import connector_status
from callsheet.history.connector_status import Report
from callsheet.ui.addresses import connector_key, redirect_to
from callsheet.ui.connector_cards import Card, Seen
from callsheet.ui.frame import Frame
from callsheet.ui.sign_in_views import SignInViews

_CHECK_WAIT_S = 23  # A gateway notices the request within a second, and gives a server twenty.
_POLL_S = 0.1


class ConnectorViews:
    def __init__(self, frame: Frame, sign_ins: SignInViews) -> None:
        self._frame, self._sign_ins = frame, sign_ins

    async def connectors(self, request: Request) -> Response:
        cards = await self._frame.cards()
        sign_ins = {card.name: await self._sign_ins.offer_for(request, card) for card in cards if card.is_own}
        return await self._frame.page(
            request, "connectors.html", cards=cards, sign_ins=sign_ins, config_file=self._frame.config.path
        )

    async def check(self, request: Request) -> Response:
        """The gateways that agents use make the check, since they may have other sessions and another environment."""
        if (card := await self._card_named(request)) is None:
            return await self._frame.not_found(request)
        if card.has_running_gateway:
            answered, silent = await self._ask_gateways(request, card)
        else:
            answered, silent = [await self._check_here(card)], []
        card = replace(card, seen=sorted(answered, key=lambda each: not each.is_troubled))
        sign_in = await self._sign_ins.offer_for(request, card) if card.is_own else None
        return await self._frame.page(request, "checked.html", card=card, silent=silent, sign_in=sign_in)

    async def reconnect(self, request: Request) -> Response:
        if (card := await self._card_named(request)) is None:
            return await self._frame.not_found(request)
        await (self._ask_gateways(request, card) if card.has_running_gateway else self._check_here(card))
        return redirect_to("/connectors")

    async def _ask_gateways(self, request: Request, card: Card) -> tuple[list[Seen], list[Seen]]:
        """Those that have answered, and those that have not."""
        check = await connector_status.ask_for_check(self._frame.store, card.name)
        give_up_at = time.monotonic() + _CHECK_WAIT_S
        while True:
            await asyncio.sleep(_POLL_S)
            seen = latest.seen if (latest := await self._card_named(request)) else []
            answered = [each for each in seen if (each.what.check or "") >= check]
            silent = [each for each in seen if each not in answered]
            if not any(each.by.is_running for each in silent) or time.monotonic() > give_up_at:
                return answered, silent

    async def _check_here(self, card: Card) -> Seen:
        resources = self._frame.resources
        finding = await check_connector(resources.directory.connectors[card.name], resources.live.config)
        return Seen(Report("", "", card.config_file, time.time(), {}), sighting_of(finding, time.time()))

    async def _card_named(self, request: Request) -> Card | None:
        other_config = request.query_params.get("config")
        for card in await self._frame.cards():
            is_of_that_config = card.is_own if other_config is None else card.config_file == other_config
            if is_of_that_config and connector_key(card.name) == request.path_params["connector"]:
                return None if card.is_per_caller else card
        return None
