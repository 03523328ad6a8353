"""Turns an HTTP response into a reply, and says what its status means for the call."""

import asyncio
import dataclasses
import re
import time
from contextlib import suppress

from msgspec.structs import replace

from callsheet_connectors.classify import failure_of, parse_retry_after_ms
from callsheet_connectors.error_data import error_details, redacted
from callsheet_connectors.failure_text import FailurePattern
from callsheet_connectors.faults import Fault
from callsheet_connectors.http.client import refusal_of
from callsheet_connectors.http.response import Response
from callsheet_connectors.jsontext import MAX_DEPTH, TooDeepError, decode, encode
from callsheet_connectors.openapi import addresses
from callsheet_connectors.openapi.bodies import NotJson, value_json
from callsheet_connectors.openapi.client import RestClient
from callsheet_connectors.openapi.route import Route
from callsheet_connectors.outcomes import Failure, HttpReply
from callsheet_connectors.redact import Redactor, origin_of
from callsheet_connectors.spec import ConnectorSpec

RESULT_WAS_LOST = "Do not make it again. Get what you need of its result with a read."

_MAX_ERROR_BYTES = 2**20
_ERROR_BODY_TIMEOUT_S = 1
_QUOTAS = ("x-ratelimit", "ratelimit", "x-rate-limit")
_EPOCH_FROM_S = 10**9  # A later reset than this is a date, not a wait.
_ADDRESS_HEADERS = frozenset({"link", "location", "content-location"})
_SEARCHED_CHARACTERS = 65_536
_SIGN_IN = re.compile(
    r"(?:^|(?<=/))(?:log[-_]?[io]n|sign[-_]?[io]n|sso|saml2?|oauth2?|auth|authorize|authenticate|sessions?/new)\b(?!-)"
    r"|(?<=//)(?:accounts|idp)(?=\.)|(?<=[?&])(?:redirect_uri|samlrequest)(?==)"
)
_TITLE = re.compile(r"<title[^<>]*>([^<]+)", re.IGNORECASE)
_ADDRESS = re.compile(r"(?<=<)[^<>]+|^[^<>]+$")


def is_success(response: Response, *, read_only: bool) -> bool:
    """A 303 is how a server says that a write is done, and a 304 answers a read that asked for one."""
    status = response.status
    return 200 <= status < 300 or (status == (304 if read_only else 303) and not _leads_to_sign_in(response))


def _leads_to_sign_in(response: Response) -> bool:
    """A word that the call's own address has too is no sign, since an API can lie under `/auth`."""
    if not 300 <= response.status < 400:
        return False
    own, there = (
        set(_SIGN_IN.findall(url.lower())) for url in (str(response.url), response.headers.get("location", ""))
    )
    return bool(there - own)


class ResponseReader:
    def __init__(self, spec: ConnectorSpec, redactor: Redactor, max_result_bytes: int) -> None:
        self.max_result_bytes = max_result_bytes
        self._name, self._redactor = spec.name, redactor
        self._fails_when = FailurePattern(spec.fails_when) if spec.fails_when else None

    async def success(
        self, client: RestClient, response: Response, route: Route | None, *, read_only: bool
    ) -> HttpReply:
        """Raises a Fault."""
        body, headers = await response.read_up_to(self.max_result_bytes), _headers_of(response, client.query)
        if len(body) > self.max_result_bytes:
            summary = f"sent more than the {self.max_result_bytes:,} bytes of limits.maxResultBytes"
            raise Fault("oversized", summary, hint="Ask for less, with a filter or a smaller page.")
        if self._fails_when and self._fails_when.is_found_in(body.decode("utf-8", "replace")):
            fault = refusal_of(response, bytes(body))
            fault.summary = "sent a result that matches its `failsWhen`"
            failure = failure_of(fault, self._name, self._redactor, sent=True, read_only=True)
            return self._failed(response.status, headers, body, replace(failure, code="tool_error", effect="failed"))
        content_type = headers.get("content-type", "")
        try:
            promise = route.promise_for(response.status, content_type) if route else "other"
            body_json = value_json(bytes(body), content_type, promise)
        except NotJson as broken:
            return self._failed(
                response.status, headers, body, self._not_json(broken, read_only=read_only), broken.text
            )
        except TooDeepError:
            raise Fault("oversized", f"sent a result that is nested deeper than {MAX_DEPTH} levels") from None
        next_page = _next_page(response, headers, client.query)
        return HttpReply.of(response.status, headers, body_json, len(body), next_page=next_page)

    async def refusal(
        self, client: RestClient, response: Response, hint_for_404: str | None, *, read_only: bool
    ) -> HttpReply:
        status, headers, body = response.status, _headers_of(response, client.query), bytearray()
        with suppress(Fault, TimeoutError):
            async with asyncio.timeout(_ERROR_BODY_TIMEOUT_S):  # The status stands even if its body never comes.
                body = await response.read_up_to(min(_MAX_ERROR_BYTES, self.max_result_bytes))
        fault = dataclasses.replace(refusal_of(response, bytes(body)), rpc_code=None, rpc_data=None)
        wait_ms = _wait_for_quota_ms(response) if fault.retry_after_ms is None else fault.retry_after_ms
        if status == 429 or (status == 403 and wait_ms is not None):
            fault = dataclasses.replace(fault, status=429, retry_after_ms=wait_ms)
        elif status == 401 or fault.insufficient_scope:
            fault.hint = (
                client.credentials.hint if client.is_own(str(response.url)) else _hint_for_other_origin(response)
            )
        elif status == 404:
            fault.hint = hint_for_404
        elif not read_only and _leads_to_sign_in(response):
            message = f"{self._name} redirected the write to a sign-in (HTTP {status}), so it may not have been made."
            hint = "Tell the person, who can check the credentials. Then check with a read whether it happened."
            return self._failed(status, headers, body, Failure("outcome_unknown", message, "unknown", hint))
        elif status < 400 and "location" in headers:
            why = "Another origin is followed only over HTTPS" if read_only else "A write is never sent on"
            fault.summary, fault.reason = f"redirected with HTTP {status}", headers["location"]
            fault.hint = f"{why}. If the API has moved, set `baseUrl` to its new address."
        failure = failure_of(fault, self._name, self._redactor, sent=True, read_only=read_only)
        if status >= 400 and failure.code == "connector_call_failed":
            failure = replace(failure, code="not_found" if status == 404 else "tool_error")
        return self._failed(status, headers, body, failure)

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
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    headers.pop("set-cookie", None)
    for name in _ADDRESS_HEADERS & headers.keys() if query else ():
        headers[name] = _ADDRESS.sub(lambda found: addresses.without_parameters(found[0], query), headers[name])
    return headers


def _next_page(response: Response, headers: dict[str, str], query: dict[str, str]) -> str | None:
    if "link" not in headers or (link := addresses.next_link(headers["link"])) is None:
        return None
    here = addresses.without_parameters(str(response.url), query)
    return addresses.secured(addresses.resolved(here, link), here) or "invalid:"


def _wait_for_quota_ms(response: Response) -> int | None:
    """None unless the headers say that no quota is left."""
    headers = response.headers
    if (quota := next((each for each in _QUOTAS if headers.get(f"{each}-remaining", "").strip() == "0"), None)) is None:
        return None
    reset = headers.get(f"{quota}-reset", "").strip()
    if reset.isdecimal() and len(reset) < 20 and int(reset) > _EPOCH_FROM_S:
        reset_s = int(reset) / (1000 if int(reset) > 1000 * _EPOCH_FROM_S else 1)
        reset = f"{max(reset_s - time.time(), 0):.3f}"
    return parse_retry_after_ms(reset, now_s=time.time()) or 0


def _hint_for_other_origin(response: Response) -> str:
    return (
        f"This call went to {origin_of(str(response.url))}, and credentials go only to the base URL's origin. To "
        "send them there, add a second entry with that server as its `baseUrl`."
    )
