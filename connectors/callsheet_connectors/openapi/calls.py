"""Makes one call to an operation, from its arguments to a reply or a failure."""

import json
import posixpath
import re
from contextlib import closing
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from msgspec.structs import replace

from callsheet_connectors import addresses
from callsheet_connectors.addresses import origin_of
from callsheet_connectors.classify import failure_of
from callsheet_connectors.faults import Fault
from callsheet_connectors.files import Sink
from callsheet_connectors.http.client import HttpClient
from callsheet_connectors.http.request import HttpRequest
from callsheet_connectors.openapi import servers
from callsheet_connectors.openapi.payloads import BodyEncoder
from callsheet_connectors.openapi.request import request_of
from callsheet_connectors.openapi.response import RESULT_WAS_LOST, ResponseReader, is_success
from callsheet_connectors.openapi.route import PLACEHOLDER, Route, decode_route
from callsheet_connectors.outcomes import Attempt, Failure, HttpReply, Listing, ToolCall
from callsheet_connectors.redact import Redactor
from callsheet_connectors.spec import Api, RestApi
from callsheet_connectors.timeout import CallTimeout

_TRACE_HEADERS = ("traceparent", "tracestate")


class Calls:
    """It serves one listing."""

    def __init__(self, listing: Listing, client: HttpClient, responses: ResponseReader, redactor: Redactor) -> None:
        self._client, self._responses, self._redactor = client, responses, redactor
        self._routes: dict[str, Route | str] = {tool["name"]: tool["route"] for tool in listing.tools}
        self._described_server = listing.remembered["server"]
        self._paths_of_gets = [
            *((tool["name"], tool["operation"][1]) for tool in listing.tools if tool["operation"][0] == "GET"),
            *json.loads(listing.remembered.get("filtered_out", "{}")).items(),
        ]
        assert isinstance(client.spec.target, RestApi)
        self._api = client.spec.target

    def request(self, call: ToolCall) -> tuple[HttpRequest, Route]:
        """Raises BadArgument or a Fault."""
        if (route := self._routes.get(call.tool)) is None:
            raise Fault("misconfigured", "no longer has this operation in its description")
        if isinstance(route, str):
            route = self._routes[call.tool] = decode_route(route)
        encoder = BodyEncoder(self._api.has_bracketed_forms, call.idempotency_key)
        request = request_of(route, self._server_of(route), call.args, encoder)
        if call.address is not None and not addresses.is_within(call.address, request.url):
            raise Fault("misconfigured", "links its next page to another origin", origin_of(call.address))
        added = added_headers(call, self._api)
        return replace(request, url=call.address or request.url, headers={**request.headers, **added}), route

    def calls_at(self, url: str) -> list[tuple[str, dict[str, Any]]]:
        """The GETs whose paths an address fits, those that the entry filters out too. A server may ignore case."""
        parts, found = urlsplit(url), []
        path = posixpath.normpath(re.sub("/+", "/", unquote(parts.path)))
        for name, template in self._paths_of_gets:
            pieces = PLACEHOLDER.split(template.partition("?")[0].rstrip("/"))
            pattern = "".join("([^/]+)" if at % 2 else re.escape(each) for at, each in enumerate(pieces))
            base = re.escape(urlsplit(self._client.url).path.rstrip("/"))
            if match := re.fullmatch(rf"{base}{pattern}(?:\.\w+|;.*)?/?", path, re.IGNORECASE):
                found.append(
                    (name, dict(parse_qsl(parts.query)) | dict(zip(pieces[1::2], match.groups(), strict=True)))
                )
        return found

    async def exchange(
        self,
        request: HttpRequest,
        route: Route | None,
        attempt: Attempt,
        timeout: CallTimeout,
        *,
        read_only: bool,
        sink: Sink | None = None,
    ) -> HttpReply | Failure:
        """With a sink, the answer is kept as a file."""
        client, responses, has_succeeded = self._client, self._responses, False
        attempt.on_piece = timeout.note_piece
        try:
            async with timeout:
                response = await client.send(request, attempt, "any" if read_only else "write")
                if has_succeeded := is_success(response, read_only=read_only):
                    with closing(response):
                        if sink is not None:
                            return await responses.success_as_file(
                                client, response, route, sink, attempt, read_only=read_only
                            )
                        return await responses.success(client, response, route, read_only=read_only)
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
            failure = Failure(
                "connector_call_failed", f"{message} {failure.message}", "applied", RESULT_WAS_LOST, details=details
            )
        is_open_stream = has_succeeded and fault.kind == "timeout"
        return self._responses.with_what_arrived(failure, response) if is_open_stream else failure

    def _server_of(self, route: Route) -> str:
        if route.server is None:
            return self._client.url
        if (url := servers.own_server(route.server, self._described_server, self._client.url)) is None:
            raise Fault("misconfigured", "has no whole address for this operation's own server", route.server)
        return url

    def _hint_for_404(self) -> str | None:
        described_path = urlsplit(addresses.resolved("http://host/", self._described_server)).path.rstrip("/")
        if not described_path or urlsplit(self._client.url).path.rstrip("/"):
            return None
        return f"If every call fails so, add {described_path[:100]} to `baseUrl`, as the description's server has it."


def added_headers(call: ToolCall, api: Api) -> dict[str, str]:
    added = {name: call.meta[name] for name in _TRACE_HEADERS if name in call.meta}
    if call.idempotency_key is not None and (header := api.idempotency_header):
        added[header.lower()] = call.idempotency_key
    return added


def not_reached_in_time(request: HttpRequest) -> Fault:
    origin = origin_of(request.url)
    return Fault("unreached", f"could not connect to {origin} in time", host=origin, errno_name="ETIMEDOUT")
