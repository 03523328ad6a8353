"""The Connectors screen: what the gateways last saw of each connector, and a check of one."""

import time

from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response

from callsheet.config.per_caller import LOCAL
from callsheet.directory.caller_member import CallerMember
from callsheet.gateway.caller_sightings import sighting_of_callers
from callsheet.gateway.doctor import check_connector
from callsheet.gateway.reporter import sighting_of
from callsheet.history.connector_status import Report
from callsheet.ui.addresses import connector_key, redirect_to
from callsheet.ui.connector_cards import Card, Seen
from callsheet.ui.connector_checks import ask_gateways
from callsheet.ui.frame import Frame
from callsheet.ui.sign_in_views import SignInViews


class ConnectorViews:
    def __init__(self, frame: Frame, sign_ins: SignInViews) -> None:
        self._frame, self._sign_ins = frame, sign_ins

    async def connectors(self, request: Request) -> Response:
        cards = await self._frame.cards()
        sign_ins = {card.name: await self._sign_ins.offer_for(request, card) for card in cards if card.is_own}
        config_file, signed_out = self._frame.config.path, await self._sign_ins.sign_out_note(request)
        return await self._frame.page(
            request, "connectors.html", cards=cards, sign_ins=sign_ins, config_file=config_file, signed_out=signed_out
        )

    async def check(self, request: Request) -> Response:
        """The gateways that agents use make the check, since they may have other sessions and another environment."""
        if (card := await self._card_named(request)) is None:
            return await self._frame.not_found(request)
        if card.has_running_gateway:
            answered, silent = await ask_gateways(self._frame, card)
        else:
            answered, silent = [await self._check_here(card)], []
        card = replace(card, seen=sorted(answered, key=lambda each: not each.is_troubled))
        sign_in = await self._sign_ins.offer_for(request, card) if card.is_own else None
        return await self._frame.page(request, "checked.html", card=card, silent=silent, sign_in=sign_in)

    async def reconnect(self, request: Request) -> Response:
        if (card := await self._card_named(request)) is None:
            return await self._frame.not_found(request)
        await (ask_gateways(self._frame, card) if card.has_running_gateway else self._check_here(card))
        return redirect_to("/connectors")

    async def _check_here(self, card: Card) -> Seen:
        member, config = self._frame.directory.members[card.name], self._frame.config
        sighting = sighting_of(await check_connector(member.connector, config), time.time())
        if isinstance(member, CallerMember):
            seen = {} if sighting.state == "per_caller" else {LOCAL: (member, sighting)}
            sighting = sighting_of_callers(config, card.name, seen, sighting.at)
        return Seen(Report("", "", card.config_file, time.time(), {}), sighting)

    async def _card_named(self, request: Request) -> Card | None:
        other_config = request.query_params.get("config")
        for card in await self._frame.cards():
            is_of_that_config = card.is_own if other_config is None else card.config_file == other_config
            if is_of_that_config and connector_key(card.name) == request.path_params["connector"]:
                return card
        return None
