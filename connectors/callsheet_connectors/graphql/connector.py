"""One GraphQL API, as its owner sees it: calls that end in a Reply or a Failure, and never hang."""

from contextlib import closing
from typing import Any

from msgspec.structs import replace

from callsheet_connectors.classify import failure_of
from callsheet_connectors.faults import Fault
from callsheet_connectors.graphql.answers import Answers, unless_applied
from callsheet_connectors.graphql.loader import GraphqlLoader
from callsheet_connectors.graphql.operations import Operation, Operations, body_of, post
from callsheet_connectors.openapi.api_connector import ApiConnector
from callsheet_connectors.openapi.calls import added_headers, not_reached_in_time
from callsheet_connectors.openapi.styles import BadArgument
from callsheet_connectors.outcomes import Attempt, Failure, HttpReply, Reply, ToolCall

_PING = Operation(body_of("query { __typename }", {}), "__typename")


class GraphqlConnector(ApiConnector):
    """The protocol `Connector` says what each public method does."""

    offers = None
    _transport, _kind_of_loader = "graphql", GraphqlLoader
    _operations: Operations | None = None

    def check(self, tool: str, args: dict[str, Any]) -> Failure | None:
        made = self._operation(ToolCall(tool, args)) if self.listing else None
        return made if isinstance(made, Failure) and made.code == "invalid_args" else None

    async def call(self, call: ToolCall, attempt: Attempt) -> Reply | Failure:
        if isinstance(made := await self.ready() or self._operation(call), Failure):
            return made
        return await self._exchange(made, call, attempt)

    async def _round_trip(self) -> Failure | None:
        """A server that takes only some queries still shows, by its errors, that it is there."""
        outcome = await self._exchange(_PING, ToolCall("", {}, read_only=True), Attempt())
        failure = outcome if isinstance(outcome, Failure) else outcome.failure
        return None if failure is None or ("errors" in failure.details and failure.code == "tool_error") else failure

    def _operation(self, call: ToolCall) -> Operation | Failure:
        assert self.listing is not None
        if self._operations is None or self._operations.listing is not self.listing:
            self._operations = Operations(self.listing)
        try:
            return self._operations.of(call)
        except BadArgument as error:
            return Failure("invalid_args", f"{self.name}.{call.tool} was not called. {error}", "unsent")
        except Fault as fault:
            return self._unsent(fault)

    async def _exchange(self, operation: Operation, call: ToolCall, attempt: Attempt) -> HttpReply | Failure:
        """A mutation is sent only once, even if policy counts it as a read."""
        client, timeout, read_only = self._client, self._timeout_of(call), call.read_only
        request = post(client.url, operation.body, added_headers(call, self._api))
        try:
            async with timeout:
                response = await client.send(
                    request, attempt, "origin" if read_only and not operation.is_mutation else "write"
                )
                if is_answer := 200 <= response.status < 300:
                    with closing(response):
                        reply = await self._responses.success(client, response, None, read_only=read_only)
            if not is_answer:
                reply = await self._responses.refusal(client, response, None, read_only=read_only)
            reply = Answers(self.name, self._redactor, client.credentials.hint).judged(
                reply, operation, read_only=read_only
            )
            self._note_trouble(reply.failure)
            return reply
        except TimeoutError:
            fault = Fault("timeout", timeout.summary) if attempt.sent else not_reached_in_time(request)
        except Fault as raised:
            fault = raised
        except Exception as error:  # Whatever a library raises, the caller gets a Failure.
            fault = Fault("garbled", f"failed with an unexpected {type(error).__name__}")
        failure = failure_of(fault, self.name, self._redactor, sent=attempt.sent, read_only=read_only)
        if failure.code == "result_too_large":
            failure = replace(failure, hint="Ask for less, with fewer fields in `select` or a smaller `first`.")
        self._note_trouble(failure)
        return unless_applied(failure, read_only=read_only)
