"""Fills in what an entry leaves to its description: the base URL, and the endpoints of a sign-in."""

import json
from dataclasses import replace

from callsheet_connectors import addresses
from callsheet_connectors.addresses import origin_of
from callsheet_connectors.faults import Fault
from callsheet_connectors.openapi import servers
from callsheet_connectors.outcomes import Listing
from callsheet_connectors.redact import holds_credentials
from callsheet_connectors.spec import ConnectorSpec, OAuthSettings, RestApi


def as_described(spec: ConnectorSpec, listing: Listing, address: str) -> ConnectorSpec:
    """`address` is where the description came from, after any redirects. Raises a Fault."""
    api = spec.target
    assert isinstance(api, RestApi)
    home = servers.unless_elsewhere(address, api.description) if api.is_description_remote else None
    base_url = api.url or servers.main_server(listing.remembered["server"], home)
    oauth = _with_endpoints(api.oauth, listing, base_url)
    if home is not None and not api.url and holds_credentials(api):
        _refuse_elsewhere(home, base_url, "Set `baseUrl` to the API's address, if that is the right one.")
        if oauth is not None and api.oauth is not None and not api.oauth.token_url:
            for url in filter(None, (oauth.token_url, oauth.refresh_url)):
                _refuse_elsewhere(home, url, "Set `baseUrl`, or `oauth.tokenUrl` if that is the right one.")
    return replace(spec, target=replace(api, url=base_url, oauth=oauth))


def _refuse_elsewhere(home: str, described: str, fix: str) -> None:
    """Whoever can change a description on the web must not choose who gets the credentials."""
    if addresses.origin(described) != addresses.origin(home):
        summary = "has no `baseUrl`, and its description would send the credentials to another origin"
        raise Fault("misconfigured", summary, origin_of(described), hint=fix)


def _with_endpoints(settings: OAuthSettings | None, listing: Listing, base_url: str) -> OAuthSettings | None:
    """Few REST APIs publish OAuth metadata, but their descriptions name the endpoints. The config wins."""
    if settings is None or not settings.client_id or settings.issuer:
        return settings
    flow = json.loads(listing.remembered["oauth"]).get(settings.grant, {})
    described = {name: addresses.resolved(base_url, url) for name, url in flow.items()}
    return replace(
        settings,
        token_url=settings.token_url or described.get("tokenUrl"),
        refresh_url=settings.refresh_url or (None if settings.token_url else described.get("refreshUrl")),
        authorization_url=settings.authorization_url or described.get("authorizationUrl"),
    )
