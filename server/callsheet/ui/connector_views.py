"""The Connectors screen, and signing in to a connector from it."""

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from callsheet.gateway.doctor import finding_of
from callsheet.ui.frame import Frame
from callsheet_connectors.auth.oauth import LoginError
from callsheet_connectors.connector import Connector
from callsheet_connectors.spec import Endpoint


class ConnectorViews:
    def __init__(self, frame: Frame, public_url: str | None) -> None:
        self._frame, self._public_url = frame, public_url

    async def connectors(self, request: Request) -> Response:
        connectors = self._frame.directory.connectors.values()
        shown = [(finding_of(each), _signs_in(each)) for each in connectors]
        return await self._frame.page(request, "connectors.html", connectors=shown, connector_key=connector_key)

    async def reconnect(self, request: Request) -> Response:
        if (connector := self._named(request)) is None:
            return await self._frame.not_found(request)
        await connector.refresh()
        return RedirectResponse("/connectors", 303)

    async def sign_in(self, request: Request) -> Response:
        if (connector := self._named(request)) is None or not isinstance(target := connector.spec.target, Endpoint):
            return await self._frame.not_found(request)
        oauth = target.oauth
        try:
            if oauth and oauth.grant == "client_credentials":
                await connector.fetch_token()
                return await self.reconnect(request)
            # A client that is registered in advance needs an address that can be known in advance.
            issuer = "" if oauth and (oauth.client_id or oauth.client_metadata_url) else "/{issuer_hash}"
            url = await connector.begin_login(
                f"{self._base(request)}/oauth/{connector_key(connector.name)}{issuer}/callback"
            )
        except LoginError as error:
            return await self._frame.problem(request, 502, "The sign-in could not begin", str(error))
        if not url.startswith(("https://", "http://")):
            return await self._frame.problem(
                request, 502, "The sign-in could not begin", "The server gave no web address."
            )
        # The page's policy lets no form lead to another site, not even by a redirect.
        return await self._frame.page(request, "leaving.html", url=url, name=connector.name)

    async def signed_in(self, request: Request) -> Response:
        if (connector := self._named(request)) is None:
            return await self._frame.not_found(request)
        try:
            await connector.finish_login(f"{self._base(request)}{request.url.path}?{request.url.query}")
        except LoginError as error:
            return await self._frame.problem(request, 400, "The sign-in failed", str(error))
        return await self.reconnect(request)

    def _named(self, request: Request) -> Connector | None:
        key = request.path_params["connector"]
        return next(
            (each for name, each in self._frame.directory.connectors.items() if connector_key(name) == key), None
        )

    def _base(self, request: Request) -> str:
        return self._public_url or str(request.base_url).rstrip("/")


def connector_key(name: str) -> str:
    """A name as one step of a path that no proxy or browser rewrites."""
    return "".join(char if char.isascii() and (char.isalnum() or char in "-_") else f"~{ord(char):x}~" for char in name)


def _signs_in(connector: Connector) -> bool:
    return connector.status.state == "auth_required" and connector.uses_oauth
