"""Turns an HTTP response into a reply, and says what its status means for the call."""

import dataclasses
import re
from collections.abc import AsyncIterator
from contextlib import suppress

from msgspec.structs import replace

from callsheet_connectors import addresses
from callsheet_connectors.addresses import origin_of
from callsheet_connectors.classify import failure_of
from callsheet_connectors.error_data import error_details, redacted
from callsheet_connectors.failure_text import FailurePattern
from callsheet_connectors.faults import Fault
from callsheet_connectors.file_replies import only_a_file, with_file
from callsheet_connectors.files import SHOWN_BYTES, Sink, file_with, watched
from callsheet_connectors.http.client import HttpClient
from callsheet_connectors.http.response import Response
from callsheet_connectors.jsontext import MAX_DEPTH, TooDeepError, decode, encode
from callsheet_connectors.openapi.bodies import NotJson, value_json
from callsheet_connectors.openapi.route import Route
from callsheet_connectors.outcomes import Attempt, Failure, HttpReply
from callsheet_connectors.redact import Redactor, clip
from callsheet_connectors.spec import ConnectorSpec

RESULT_WAS_LOST = "Do not make it again. Get what you need of its result with a read."

_OF_A_WRITE = "A write follows only a 307 or a 308 within its origin"
_MAX_SHOWN_BYTES = 2_400
_ADDRESS_HEADERS = frozenset({"link", "location", "content-location"})
_SEARCHED_CHARACTERS = 65_536
_TITLE = re.compile(r"<title[^<>]*>([^<]+)", re.IGNORECASE)
_ADDRESS = re.compile(r"(?<=<)[^<>]+|^[^<>]+$")


def is_success(response: Response, *, read_only: bool) -> bool:
    """A 303 is how a server says that a write is done, and a 304 answers a read that asked for one."""
    status = response.status
    return 200 <= status < 300 or (status == (304 if read_only else 303) and not response.leads_to_sign_in)


class ResponseReader:
    def __init__(self, spec: ConnectorSpec, redactor: Redactor, max_result_bytes: int) -> None:
        self.max_result_bytes = max_result_bytes
        self._name, self._redactor = spec.name, redactor
        self._fails_when = FailurePattern(spec.fails_when) if spec.fails_when else None

    async def success(
        self, client: HttpClient, response: Response, route: Route | None, *, read_only: bool
    ) -> HttpReply:
        """Raises a Fault."""
        limit = self.max_result_bytes
        if (response.size or 0) > limit or len(await response.read_up_to(limit)) > limit:
            hint = "Ask for less, with a filter or a smaller page, or get it as a file with its .file(args)."
            raise Fault("oversized", f"sent more than the {limit:,} bytes of limits.maxResultBytes", hint=hint)
        return await self._of_body(client, response, route, read_only=read_only)

    async def success_as_file(
        self,
        client: HttpClient,
        response: Response,
        route: Route | None,
        sink: Sink,
        attempt: Attempt,
        *,
        read_only: bool,
    ) -> HttpReply:
        """A small body is judged as any other first, since it may be an error or a sign-in page. Raises a Fault."""
        is_large, reply = (response.size or 0) > SHOWN_BYTES, None
        start = b"" if is_large else bytes(await response.read_up_to(SHOWN_BYTES))
        if not (is_large := is_large or len(start) > SHOWN_BYTES):
            with suppress(Fault):  # What cannot be a value can still be a file.
                reply = await self._of_body(client, response, route, read_only=read_only, is_for_a_file=True)
            if reply is not None and reply.failure is not None:
                return reply

        async def pieces() -> AsyncIterator[bytes]:
            yield start
            while is_large and (piece := await response.read()):
                yield piece

        handle, size = await sink.take(watched(pieces(), attempt.on_piece), response.size)
        file = file_with(handle, size, response.headers.get("content-type", ""), response.filename)
        return only_a_file(file, response.status) if reply is None else with_file(reply, file)

    async def _of_body(
        self,
        client: HttpClient,
        response: Response,
        route: Route | None,
        *,
        read_only: bool,
        is_for_a_file: bool = False,
    ) -> HttpReply:
        body, headers = response.body, _headers_of(response, client.query)
        if self._fails_when and self._fails_when.is_found_in(body.decode("utf-8", "replace")):
            fault = dataclasses.replace(await response.refusal(), summary="sent a result that matches its `failsWhen`")
            failure = failure_of(fault, self._name, self._redactor, sent=True, read_only=True)
            return self._failed(response.status, headers, body, replace(failure, code="tool_error", effect="failed"))
        content_type = headers.get("content-type", "")
        try:
            promise = route.promise_for(response.status, content_type) if route else "other"
            body_json = value_json(bytes(body), content_type, promise)
        except NotJson as broken:
            if is_for_a_file and read_only and not broken.is_page:
                raise Fault("garbled", "sent a file that is not the JSON that its label says") from None
            return self._failed(
                response.status, headers, body, self._not_json(broken, read_only=read_only), broken.text
            )
        except TooDeepError:
            raise Fault("oversized", f"sent a result that is nested deeper than {MAX_DEPTH} levels") from None
        address = addresses.without_parameters(response.url, client.query)
        links = (target for relation, target, _ in addresses.links_in(headers.get("link", "")) if relation == "next")
        onward = next((addresses.secured(addresses.resolved(address, each), address) for each in links), None)
        return HttpReply.of(response.status, headers, body_json, len(body), address=address, next_address=onward)

    async def refusal(
        self, client: HttpClient, response: Response, hint_for_404: str | None, *, read_only: bool
    ) -> HttpReply:
        fault = dataclasses.replace(await response.refusal(), rpc_code=None, rpc_data=None)
        status, headers, body = response.status, _headers_of(response, client.query), response.body
        if status == 401 or fault.insufficient_scope:
            fault.hint = fault.hint if client.is_own(response.url) else _hint_for_other_origin(response)
        elif status == 404:
            fault.hint = hint_for_404
        elif not read_only and response.leads_to_sign_in:
            message = f"{self._name} redirected the write to a sign-in (HTTP {status}), so it may not have been made."
            hint = "Tell the person, who can check the credentials. Then check with a read whether it happened."
            return self._failed(status, headers, body, Failure("outcome_unknown", message, "unknown", hint))
        elif status < 400 and "location" in headers:
            why = "Another origin is followed only over HTTPS" if read_only else _OF_A_WRITE
            fault.summary, fault.reason = f"redirected with HTTP {status}", headers["location"]
            fault.hint = f"{why}. If the API has moved, set `baseUrl` to its new address."
        failure = failure_of(fault, self._name, self._redactor, sent=True, read_only=read_only)
        if status >= 400 and failure.code == "connector_call_failed":
            failure = replace(failure, code="not_found" if status == 404 else "tool_error")
        return self._failed(status, headers, body, failure)

    def with_what_arrived(self, failure: Failure, response: Response) -> Failure:
        """For a stream that stays open, such as a log's. Of lines of JSON, it has the whole ones."""
        if not response.body:
            return failure
        text = clip(self._redactor(response.body[:_SEARCHED_CHARACTERS].decode("utf-8", "replace")), _MAX_SHOWN_BYTES)
        data: object = text
        with suppress(ValueError, TooDeepError):
            data = [decode(line.strip("\x1e").encode()) for line in text.split("\n")[:-1] if line.strip()] or text
        while not (shown := error_details(data, str)):
            data = text = text[: len(text) // 2]
        hint = f"The response stayed open, and `details.data` has the start of its {len(response.body):,} bytes. "
        hint += failure.hint or "If it is a stream, look for an argument that ends it, such as `follow: false`."
        return replace(failure, details={**failure.details, **shown}, hint=hint)

    def _not_json(self, broken: NotJson, *, read_only: bool) -> Failure:
        """A page may come from a proxy that never passed the call on. Half of the JSON comes from the API itself."""
        text = self._redactor(broken.text[:_SEARCHED_CHARACTERS])
        if broken.is_page:
            title = found[1] if (found := _TITLE.search(text)) else text
            hint = (
                "It may be a sign-in or a proxy's page. Tell the person, who can check the credentials and `baseUrl`."
            )
            fault = Fault("garbled", "sent a web page in place of JSON", " ".join(title.split())[:200], hint=hint)
            return failure_of(fault, self._name, self._redactor, sent=True, read_only=read_only)
        message = f"{self._name} sent JSON that is cut short or malformed. It begins: {text[:100]}"
        hint = "Send it again, or ask for less. Its .raw gives the text." if read_only else RESULT_WAS_LOST
        return Failure(
            "connector_call_failed", message if read_only else f"The write was applied. {message}", "applied", hint
        )

    def _failed(
        self, status: int, headers: dict[str, str], body: bytearray, failure: Failure, text: str | None = None
    ) -> HttpReply:
        """An error is redacted whole, since that is where servers echo their keys."""
        redact = self._redactor
        try:
            data = text or decode(value_json(bytes(body), headers.get("content-type", "")).encode())
        except NotJson as broken:
            data = broken.text
        except TooDeepError:
            data = None
        failure = replace(failure, details={**failure.details, "status": status} | error_details(data, redact))
        body_json = encode(redacted(data, redact)).decode()
        return HttpReply.of(status, redacted(headers, redact), body_json, len(body), failure=failure)


def _headers_of(response: Response, query: dict[str, str]) -> dict[str, str]:
    """Without the credentials that a server sets as cookies, or copies from the query into its links."""
    headers: dict[str, str] = {}
    for written, raw in response.headers.items():
        name, value = written.lower(), raw if raw.isascii() else raw.encode("utf-8", "replace").decode()
        headers[name] = f"{headers[name]}, {value}" if name in headers and name != "content-type" else value
    headers.pop("set-cookie", None)
    for name in _ADDRESS_HEADERS & headers.keys() if query else ():
        headers[name] = _ADDRESS.sub(lambda found: addresses.without_parameters(found[0], query), headers[name])
    return headers


def _hint_for_other_origin(response: Response) -> str:
    return (
        f"This call went to {origin_of(response.url)}, and credentials go only to the base URL's origin. To "
        "send them there, add a second entry with that server as its `baseUrl`."
    )
