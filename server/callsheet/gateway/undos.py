"""The requests with which the operator undoes a run. They go in the name of its caller, and under that one's policy."""

from collections.abc import Sequence

from callsheet.config.per_caller import LOCAL
from callsheet.core.policy import Caller
from callsheet.core.request import RunRequest
from callsheet.gateway.gateway import Gateway
from callsheet.gateway.requests import request_from
from callsheet.records.stored import decode
from callsheet.rules.epoch import Head, chain_of


async def caller_of(gateway: Gateway, run: str) -> Caller:
    """If there is no record, the undo itself says so. Raises StoreError."""
    head = await gateway.for_operator().store.get("record", chain_of(run) or "", "head")
    name = decode(head, Head).caller if head else LOCAL
    return gateway.local_caller if name == LOCAL else Caller(name, gateway.live)


def to_plan(gateway: Gateway, caller: Caller, run: str, overrides: Sequence[str] = ()) -> RunRequest:
    """As a job, since it may have thousands of things to read. Raises CallRefused."""
    arguments = {"undo": run, "override": list(overrides), "background": gateway.settings.limits.max_jobs > 0}
    return request_from(arguments, caller, read_only=True)


def to_apply(caller: Caller, plan: str, overrides: Sequence[str] = ()) -> RunRequest:
    """Raises CallRefused."""
    return request_from({"resume": plan, "override": list(overrides)}, caller, read_only=False)
