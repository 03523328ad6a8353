"""The two pages of a caller's own sign-in. They need no token, since nothing counts until the code is given back."""

import hashlib
import logging
import secrets
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from callsheet.directory.sign_in_links import PATH
from callsheet.gateway.opening import Resources
from callsheet.gateway.sign_ins import REMEMBERED_S, Expired, SignIns, state_in
from callsheet.ui.addresses import connector_key
from callsheet.ui.rendering import render, security_headers
from callsheet_connectors.auth.oauth import LoginError
from callsheet_connectors.auth.store import TokenStoreError
from callsheet_connectors.spec import ConnectorSpec, oauth_of

logger = logging.getLogger(__name__)


def sign_in_routes(resources: Resources, base_url: str) -> list[Route]:
    sign_ins = SignIns(resources)

    def redirect_uri_of(spec: ConnectorSpec) -> str:
        return f"{base_url}{PATH}/{connector_key(spec.name)}{oauth_of(spec).callback_path}"

    async def begin(request: Request) -> Response:
        try:
            url = await sign_ins.begin(request.path_params["ticket"], redirect_uri_of)
        except (LoginError, TokenStoreError) as error:
            return _failure(request, error)
        return RedirectResponse(url, 302, security_headers())

    async def finish(request: Request) -> Response:
        names = {connector_key(name): name for name in resources.live.config.per_caller}
        steps = (request.path_params["connector"], request.path_params.get("issuer"), "callback")
        callback_url = f"{base_url}{PATH}/{'/'.join(filter(None, steps))}?{request.url.query}"
        name, secret = names.get(steps[0], ""), secrets.token_hex(32)
        # Each sign-in has a cookie of its own, since one browser may have several under way.
        cookie = f"callsheet_sign_in_{hashlib.sha256(state_in(callback_url).encode()).hexdigest()[:16]}"
        try:
            if before := await sign_ins.finished_before(name, callback_url, request.cookies.get(cookie, "")):
                return _page(request, 404 if before.state == "elsewhere" else 200, held=before)
            held = await sign_ins.finish(name, callback_url, secret)
        except (LoginError, TokenStoreError) as error:
            return _failure(request, error)
        response, address = _page(request, 200, held=held), urlsplit(callback_url)
        is_https = address.scheme == "https"
        response.set_cookie(cookie, secret, REMEMBERED_S, path=address.path, secure=is_https, httponly=True)
        return response

    return [
        Route(f"{PATH}/{{ticket}}", begin),
        Route(f"{PATH}/{{connector}}/callback", finish),
        Route(f"{PATH}/{{connector}}/{{issuer}}/callback", finish),
    ]


def _failure(request: Request, error: Exception) -> Response:
    if not isinstance(error, Expired):
        logger.warning("A caller's sign-in failed. %s", error)
    status = 404 if isinstance(error, Expired) else 400 if isinstance(error, LoginError) else 503
    return _page(request, status, held=None, problem=str(error), is_stale=isinstance(error, Expired))


def _page(request: Request, status: int, **values: object) -> Response:
    response = render(request, "caller_sign_in.html", status, **values)
    response.headers.update(security_headers())
    return response
