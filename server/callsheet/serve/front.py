"""What only the transport knows of a request."""

from collections.abc import Mapping
from typing import Any, Protocol

from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from callsheet.core.policy import Caller
from callsheet.core.request import Relay
from callsheet.gateway.gateway import Gateway
from callsheet.runs.delivery import Pending
from callsheet.serve import questions
from callsheet.serve.prompts import Context

# The kinds of a server's question that a client can show, and how it is asked if that can be done within a request.
WayToPerson = tuple[frozenset[str], Relay | None]

NO_WAY: WayToPerson = frozenset(), None


class Front(Protocol):
    @property
    def keeps_sessions(self) -> bool: ...

    def caller_of(self, context: Context) -> Caller: ...

    def session_of(self, context: Context) -> str | None: ...

    def cancel_key_of(self, context: Context) -> str | None:
        """Where replicas note that this request was cancelled, if another replica could be the one to hear of it."""

    def carry(self, context: Context, delivery: Pending) -> None:
        """Take on saying whether a run's reply reached the caller."""

    def way_without_a_session(self, context: Context) -> WayToPerson: ...


def way_to_person(
    gateway: Gateway, front: Front, context: Context, meta: Mapping[str, Any] | None = None
) -> WayToPerson:
    if not gateway.settings.policy.prompts:
        return NO_WAY
    if not front.keeps_sessions and context.protocol_version not in MODERN_PROTOCOL_VERSIONS:
        return front.way_without_a_session(context)
    if not (modes := questions.modes_in(context.session.client_capabilities)):
        return NO_WAY
    if context.protocol_version in MODERN_PROTOCOL_VERSIONS:
        return modes, None
    return (modes, questions.direct_relay(context, meta)) if context.session.can_send_request else NO_WAY
