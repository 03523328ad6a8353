"""The requests with which the operator undoes a run or goes on with it, in its caller's name and under its policy."""

from collections.abc import Sequence

from callsheet.config.per_caller import LOCAL
from callsheet.core.policy import Caller
from callsheet.core.request import RunRequest
from callsheet.gateway.gateway import Gateway
from callsheet.gateway.requests import request_from
from callsheet.records.record import code_of, fields_of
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


def to_resume(gateway: Gateway, caller: Caller, run: str, overrides: Sequence[str]) -> RunRequest:
    """As a job, which waits for any approval that it needs. Raises CallRefused."""
    return to_apply(caller, run, overrides).replaced(background=gateway.settings.limits.max_jobs > 0)


async def to_run_again(gateway: Gateway, caller: Caller, run: str, overrides: Sequence[str]) -> RunRequest | None:
    """A new job with the code and inputs of this run. None if its record is gone. Raises CallRefused or StoreError."""
    store = gateway.for_operator().store
    code, (inputs_json,) = await code_of(store, run), await fields_of(store, run, "inputs")
    if code is None or inputs_json is None:
        return None
    arguments = {"code": code, "override": list(overrides), "background": gateway.settings.limits.max_jobs > 0}
    return request_from(arguments, caller, read_only=False).replaced(inputs_json=inputs_json)
