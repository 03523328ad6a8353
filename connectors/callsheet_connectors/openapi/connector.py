"""One REST API, as its owner sees it: calls that end in a Reply or a Failure, and never hang."""

import asyncio
from collections.abc import Mapping
from typing import Any

from callsheet_connectors.addresses import resolved, secured
from callsheet_connectors.faults import Fault
from callsheet_connectors.files import Sink
from callsheet_connectors.http.request import HttpRequest
from callsheet_connectors.openapi.api_connector import ApiConnector
from callsheet_connectors.openapi.bodies import as_resource
from callsheet_connectors.openapi.calls import Calls, not_reached_in_time
from callsheet_connectors.openapi.loader import RestLoader
from callsheet_connectors.openapi.route import Route
from callsheet_connectors.openapi.styles import BadArgument
from callsheet_connectors.outcomes import Attempt, Failure, Listing, Reply, ToolCall
from callsheet_connectors.timeout import CALL_TIMEOUT_SETTING, CallTimeout


class RestConnector(ApiConnector):
    """The protocols `Connector` and `Offers` say what each public method does."""

    _transport, _kind_of_loader = "rest", RestLoader
    _calls: Calls | None = None

    def check(self, tool: str, args: dict[str, Any]) -> Failure | None:
        made = self._request(ToolCall(tool, args)) if self._calls else None
        return made if isinstance(made, Failure) and made.code == "invalid_args" else None

    async def call(self, call: ToolCall, attempt: Attempt) -> Reply | Failure:
        if isinstance(made := await self.ready() or self._request(call), Failure):
            return made
        assert self._calls is not None
        timeout = self._timeout_of(call)
        outcome = await self._calls.exchange(*made, attempt, timeout, read_only=call.read_only, sink=call.answer_to)
        if self._client.is_own(made[0].url):
            self._note_trouble(outcome if isinstance(outcome, Failure) else outcome.failure)
        return outcome

    @property
    def offers(self) -> "RestConnector":
        return self

    async def list_resources(self) -> list[dict[str, Any]] | Failure:
        return []

    async def read_resource(self, uri: str, sink: Sink | None = None) -> list[dict[str, Any]] | Failure:
        if failure := await self.ready():
            return failure
        assert self._calls is not None
        if not self._client.is_own(url := self._whole(uri)):
            message = f"That address is not on the origin of {self.name}, so it was not read."
            return Failure("invalid_args", message, "unsent")
        timeout = CallTimeout(self._call_timeout_s, CALL_TIMEOUT_SETTING)
        reply = await self._calls.exchange(HttpRequest("GET", url), None, Attempt(), timeout, read_only=True, sink=sink)
        return reply if isinstance(reply, Failure) else reply.failure or [as_resource(uri, reply)]

    def calls_at(self, uri: str) -> list[tuple[str, dict[str, Any]]]:
        return self._calls.calls_at(self._whole(uri)) if self._calls else []

    async def list_prompts(self) -> list[dict[str, Any]] | Failure:
        return []

    async def get_prompt(self, name: str, arguments: Mapping[str, str]) -> dict[str, Any] | Failure:
        return Failure("not_found", f"{self.name} is an API, which has no prompts.", "unsent")

    def _whole(self, uri: str) -> str:
        return secured(resolved(self._client.url, uri), self._client.url)

    def _request(self, call: ToolCall) -> tuple[HttpRequest, Route] | Failure:
        assert self._calls is not None
        try:
            return self._calls.request(call)
        except BadArgument as error:
            return Failure("invalid_args", f"{self.name}.{call.tool} was not called. {error}", "unsent")
        except Fault as fault:
            return self._unsent(fault)

    async def _round_trip(self) -> Failure | None:
        """Any answer to a HEAD of the base URL will do, since no operation is known to be harmless and to exist."""
        request = HttpRequest("HEAD", self._client.url)
        try:
            async with asyncio.timeout(self._call_timeout_s):
                (await self._client.send(request, Attempt(), "none", with_credentials=False)).close()
        except TimeoutError:
            return self._unsent(not_reached_in_time(request))
        except Fault as fault:
            return self._unsent(fault)
        if self._trouble is not None and self._trouble.code != "auth_required":
            self._trouble = None  # It can be reached again. Only a call can show that it takes the key.
        return None

    def _listed(self, listing: Listing) -> None:
        self._calls = Calls(listing, self._client, self._responses, self._redactor)
        super()._listed(listing)
