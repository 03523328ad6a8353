"""Makes one call to an operation, from its arguments to a reply or a failure."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from callsheet_connectors.classify import failure_of
from callsheet_connectors.faults import Fault
from callsheet_connectors.openapi import addresses
from callsheet_connectors.openapi.client import RestClient
from callsheet_connectors.openapi.request import HttpRequest, request_of
from callsheet_connectors.openapi.response import RESULT_WAS_LOST, ResponseReader, is_success
from callsheet_connectors.openapi.route import Route, decode_route
from callsheet_connectors.outcomes import Attempt, Failure, HttpReply, Listing
from callsheet_connectors.redact import Redactor, origin_of
from callsheet_connectors.timeout import CallTimeout

_TRACE_HEADERS = ("traceparent", "tracestate")


class Calls:
    """It serves one listing."""

    def __init__(self, listing: Listing, client: RestClient, responses: ResponseReader, redactor: Redactor) -> None:
        self._client, self._responses, self._redactor = client, responses, redactor
        self._routes: dict[str, Route | str] = {tool["name"]: tool["route"] for tool in listing.tools}
        self._described_server = listing.remembered["server"]

    def request(self, tool: str, args: dict[str, Any], attempt: Attempt, meta: Mapping[str, str]) -> HttpRequest:
        """Raises BadArgument or a Fault."""
        if (route := self._routes.get(tool)) is None:
            raise Fault("misconfigured", "no longer has this operation in its description")
        if isinstance(route, str):
            route = self._routes[tool] = decode_route(route)
        request = request_of(route, self._server_of(route), args)
        if attempt.page_url is not None:
            if addresses.origin(attempt.page_url) != addresses.origin(request.url):
                hint = "If that is the same server under another name, use that name in `baseUrl`."
                summary = "links its next page to another origin, which is not followed"
                raise Fault("misconfigured", summary, origin_of(attempt.page_url), hint=hint)
            request = replace(request, url=attempt.page_url)
        if attempt.idempotency_key is not None and (header := self._client.api.idempotency_header):
            request.headers[header.lower()] = attempt.idempotency_key
        request.headers.update({name: meta[name] for name in _TRACE_HEADERS if name in meta})
        return request

    async def exchange(
        self, request: HttpRequest, attempt: Attempt, timeout: CallTimeout, *, read_only: bool
    ) -> HttpReply | Failure:
        client, has_succeeded = self._client, False
        try:
            async with timeout.start():
                response = await client.send(request, attempt, redirects="any" if read_only else "none")
                if has_succeeded := is_success(response, read_only=read_only):
                    with closing(response):
                        return await self._responses.success(client, response, request.route, read_only=read_only)
            with closing(response):
                return await self._responses.refusal(client, response, self._hint_for_404(), read_only=read_only)
        except TimeoutError:
            fault = Fault("timeout", timeout.summary) if attempt.sent else not_reached_in_time(request)
        except Fault as raised:
            fault = raised
        except Exception as error:  # Whatever a library raises, the caller gets a Failure.
            fault = Fault("garbled", f"failed with an unexpected {type(error).__name__}")
        failure = failure_of(fault, client.spec.name, self._redactor, sent=attempt.sent, read_only=read_only)
        if has_succeeded and failure.code == "outcome_unknown" and not client.spec.fails_when:
            message = f"The write was applied (HTTP {response.status}), but its result did not arrive."
            details = {"status": response.status}
            return Failure(
                "connector_call_failed", f"{message} {failure.message}", "applied", RESULT_WAS_LOST, details=details
            )
        return failure

    def _server_of(self, route: Route) -> str:
        if route.server is None:
            return self._client.base_url
        if (url := addresses.own_server(route.server, self._described_server, self._client.base_url)) is None:
            raise Fault("misconfigured", "has no whole address for this operation's own server", route.server)
        return url

    def _hint_for_404(self) -> str | None:
        described_path = urlsplit(addresses.resolved("http://host/", self._described_server)).path.rstrip("/")
        if not described_path or urlsplit(self._client.base_url).path.rstrip("/"):
            return None
        return f"If every call fails so, add {described_path[:100]} to `baseUrl`, as the description's server has it."


def not_reached_in_time(request: HttpRequest) -> Fault:
    origin = origin_of(request.url)
    return Fault("unreached", f"could not connect to {origin} in time", host=origin, errno_name="ETIMEDOUT")
