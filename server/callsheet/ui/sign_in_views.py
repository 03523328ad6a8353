"""Signing connectors in and out from the page, and showing who is signed in."""

import asyncio
import secrets
from contextlib import suppress
from urllib.parse import quote

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response

from callsheet.config.per_caller import LOCAL
from callsheet.directory.caller_member import CallerMember
from callsheet.gateway.caller_sightings import trouble_of
from callsheet.gateway.doctor import finding_of
from callsheet.gateway.reporter import sighting_of
from callsheet.history.connector_status import EVERYONE, Trouble
from callsheet.store.base import Change, StoreError
from callsheet.ui.addresses import connector_key, for_anyone, redirect_to
from callsheet.ui.connector_cards import Card
from callsheet.ui.connector_checks import ask_gateways
from callsheet.ui.frame import Frame, number_in
from callsheet_connectors.auth.account import Account, account_of, may_sign_in
from callsheet_connectors.auth.credentials import RECHECK_S
from callsheet_connectors.auth.oauth import LoginError
from callsheet_connectors.connector import Connector
from callsheet_connectors.faults import Fault
from callsheet_connectors.fleet import as_listed
from callsheet_connectors.spec import oauth_of

_CALLERS_PER_PAGE = 50
_GATEWAYS_WAIT_S = 4
_NOTE_LASTS_S = 3_600


class Offer(Struct, frozen=True):
    """What a card says of a connector that can sign in."""

    account: Account | None
    is_needed: bool
    redirect_uri: str | None  # that a client which is registered in advance must list


class CallerRow(Struct, frozen=True):
    caller: str
    state: str
    trouble: Trouble | None
    account: Account | None
    signs_in_by_link: bool


class SignInViews:
    def __init__(self, frame: Frame, public_url: str | None) -> None:
        self._frame, self._public_url = frame, public_url

    async def offer_for(self, request: Request, card: Card) -> Offer | None:
        is_for_others = card.is_per_caller and self._frame.settings.http.has_callers
        if is_for_others and not self._frame.is_local:
            return None
        connector = self._frame.directory.connectors[card.name]
        if not may_sign_in(connector.spec):
            return None
        account, oauth = await self._account_of(connector), oauth_of(connector.spec)
        is_registered = oauth.grant == "authorization_code" and bool(oauth.client_id)
        state = card.state_for(LOCAL)
        is_needed = state == "auth_required" or (account is not None and account.has_ended)
        is_untried = state in ("idle", "unseen") and not is_for_others
        if account is None and not is_needed and not is_untried:
            return None  # Its server asks for nothing, or has a fault that no sign-in mends.
        return Offer(account, is_needed, self._redirect_uri(request, connector) if is_registered else None)

    async def sign_in(self, request: Request) -> Response:
        if (connector := self._named(request)) is None:
            return await self._frame.not_found(request)
        try:
            if oauth_of(connector.spec).grant == "client_credentials":
                await connector.sign_in.fetch_token()
                return await self._after_sign_in(connector)
            await connector.ready()  # Its refusal says which scopes to ask for.
            url = await connector.sign_in.begin(self._redirect_uri(request, connector))
            if not url.startswith(("https://", "http://")):
                raise LoginError("The server gave no web address.")
        except LoginError as error:
            return await self._frame.problem(request, 502, "The sign-in could not begin", str(error))
        # The page's policy lets no form lead to another site, not even by a redirect.
        return await self._frame.page(request, "leaving.html", url=url, name=connector.name)

    async def signed_in(self, request: Request) -> Response:
        if (connector := self._named(request)) is None:
            return await self._frame.not_found(request)
        try:
            await connector.sign_in.finish(f"{self._base(request)}{quote(request.scope['path'])}?{request.url.query}")
        except LoginError as error:
            return await self._frame.problem(request, 400, "The sign-in failed", str(error))
        return await self._after_sign_in(connector)

    async def sign_out(self, request: Request) -> Response:
        caller = request.query_params.get("caller")
        if (connector := self._named(request, caller or LOCAL)) is None:
            return await self._frame.not_found(request)
        try:
            outcome = await connector.sign_in.end()
        except LoginError as error:
            return await self._frame.problem(request, 502, "The sign-out failed", str(error))
        await asyncio.sleep(RECHECK_S)  # Until then a gateway may go on with the token that it has in memory.
        note_id, store = secrets.token_hex(8), self._frame.store
        note = {"text": outcome.text(connector.name, caller), "tone": "waiting" if outcome.why_unrevoked else "ok"}
        try:
            await store.commit([Change("sighting", f"sign-out/{note_id}", note, _NOTE_LASTS_S)])
            await self._tell_gateways(connector, caller or EVERYONE)
        except StoreError:
            return await self._frame.problem(request, 200, "Sign-out", note["text"])
        callers = "" if caller is None else f"/{connector_key(connector.name)}/callers"
        return redirect_to(f"/connectors{callers}?signed-out={note_id}")

    async def sign_out_note(self, request: Request) -> dict[str, str]:
        """What came of the sign-out that led here. It is stored, so that a reload repeats nothing but the words."""
        note_id = request.query_params.get("signed-out", "")
        is_id = note_id.isascii() and note_id.isalnum()
        return await self._frame.store.read("sighting", f"sign-out/{note_id}") if is_id else {}

    async def callers(self, request: Request) -> Response:
        """Each caller's own sign-in to a per-caller connector."""
        key = request.path_params["connector"]
        cards = (card for card in await self._frame.cards() if card.is_own and card.is_per_caller)
        if (card := next((each for each in cards if connector_key(each.name) == key), None)) is None:
            return await self._frame.not_found(request)
        names, offset = await self._frame.callers(card.callers), number_in(request.query_params.get("offset", "")) or 0
        rows = [await self._row_of(card, caller) for caller in names[offset : offset + _CALLERS_PER_PAGE]]
        more = offset + _CALLERS_PER_PAGE if len(names) > offset + _CALLERS_PER_PAGE else None
        signed_out = await self.sign_out_note(request)
        return await self._frame.page(
            request, "callers.html", card=card, key=key, rows=rows, more=more, signed_out=signed_out
        )

    async def _row_of(self, card: Card, caller: str) -> CallerRow:
        member = self._frame.resources.directories.of(caller).members[card.name]
        assert isinstance(member, CallerMember)
        account = await self._account_of(member.connector) if may_sign_in(member.spec) else None
        state, trouble = card.state_for(caller), card.trouble_for(caller)
        if state == "idle" and member.entry.lacks:  # The config says so before the caller has tried.
            state, trouble = "auth_required", trouble_of(member, sighting_of(finding_of(member.connector), 0))
        return CallerRow(caller, state, trouble, account, member.signs_in_by_link and not member.has_own_values)

    async def _after_sign_in(self, connector: Connector) -> Response:
        await self._tell_gateways(connector)
        return redirect_to("/connectors")

    async def _tell_gateways(self, connector: Connector, caller: str = EVERYONE) -> None:
        """Until they have tried the connector again, its card would show how it stood before."""
        for card in await self._frame.cards():
            if card.is_own and card.name == connector.name:
                await ask_gateways(self._frame, card, _GATEWAYS_WAIT_S, caller)

    async def _account_of(self, connector: Connector) -> Account | None:
        with suppress(LoginError, Fault):
            spec = as_listed(connector.spec, connector.listing)  # Tokens are kept by the server's address.
            directories = self._frame.resources.directories
            return await account_of(spec, directories.callers_tokens if spec.owner else directories.tokens)
        return None

    def _named(self, request: Request, caller: str = LOCAL) -> Connector | None:
        connectors = self._frame.resources.directories.of(caller).connectors
        key = request.path_params["connector"]
        return next((each for name, each in connectors.items() if connector_key(name) == key), None)

    def _redirect_uri(self, request: Request, connector: Connector) -> str:
        return f"{self._base(request)}/oauth/{connector_key(connector.name)}{oauth_of(connector.spec).callback_path}"

    def _base(self, request: Request) -> str:
        return self._public_url or str(request.base_url).rstrip("/") + for_anyone("")
