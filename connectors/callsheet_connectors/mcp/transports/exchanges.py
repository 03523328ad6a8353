"""The HTTP requests of an MCP session. Any answer but a success is a Fault."""

from collections.abc import Mapping
from dataclasses import replace

from callsheet_connectors.addresses import is_within, origin_of, resolved
from callsheet_connectors.http.client import HttpClient
from callsheet_connectors.http.request import HttpRequest
from callsheet_connectors.http.response import Response
from callsheet_connectors.outcomes import Attempt

_JSON = {"content-type": "application/json"}


async def exchange(
    http: HttpClient, method: str, url: str, headers: Mapping[str, str], body: bytes | None, attempt: Attempt
) -> Response:
    """The caller must close the response. A GET opens a stream and a DELETE ends the session, so both are harmless."""
    own = {name.lower(): value for name, value in headers.items()}
    request = HttpRequest(method, url, own if body is None else own | _JSON, body)
    response = await http.send(request, attempt, "write" if method == "POST" else "origin")
    if 200 <= response.status < 300:
        return response
    fault = await response.refusal()
    if response.status >= 400:
        raise fault
    fault = replace(fault, reason="", hint="Set `url` to the address that the server is really at.")
    if (location := response.headers.get("location")) is None:
        raise fault
    if not is_within(resolved(url, location), url):
        raise replace(fault, summary="redirected to another origin, which is not followed", reason=origin_of(location))
    why = "to a sign-in" if response.leads_to_sign_in else "which would drop the request's body"
    raise replace(fault, summary=f"redirected with HTTP {response.status}, {why}")
