"""Names a failure from protocol facts. What a server says in prose is passed on, and decides nothing."""

from collections.abc import Callable
from typing import Any

from callsheet_connectors.asking import ServerQuestion
from callsheet_connectors.error_data import error_details
from callsheet_connectors.faults import Fault, Kind
from callsheet_connectors.outcomes import Code, Effect, Failure
from callsheet_connectors.redact import clip, clip_start, without_tracebacks

MAX_REASON_BYTES = 512
INVALID_PARAMS = -32602

# These JSON-RPC codes say that a request was turned away before it ran: it was malformed, named no method, had bad
# parameters or headers, or needed a capability, another version or a visit to a URL first. Any other code may come
# after the work. Proxies send -32000 and -32001 for a call that they have forwarded.
_CODES_OF_NOT_RUN = frozenset({-32700, -32600, -32601, INVALID_PARAMS, -32020, -32021, -32022, -32042})
# These ask for the same request at another address. The other redirects are also how a server answers a finished POST.
_REDIRECTS_OF_NOT_RUN = (307, 308)

_MAX_URL_BYTES = 800
_UNANSWERED = (
    "Only a person can answer it, through a client that supports elicitation. Show them the question, or see whether "
    "the tool takes the answer as an argument."
)
_BY_KIND: dict[Kind, tuple[Code, Effect]] = {
    "unreached": ("unavailable", "failed"),
    "lost": ("unavailable", "unknown"),
    "timeout": ("timeout", "unknown"),
    "garbled": ("connector_call_failed", "unknown"),
    "oversized": ("result_too_large", "applied"),
    "needs_input": ("connector_call_failed", "failed"),
    "needs_login": ("auth_required", "failed"),
    "misconfigured": ("connector_call_failed", "failed"),
}
_BY_STATUS: dict[int, Code] = {401: "auth_required", 408: "timeout", 429: "rate_limited"}


def classify(fault: Fault, *, sent: bool, read_only: bool) -> tuple[Code, Effect]:
    """The code of a failed call, and what became of it. Only a write that left this process can be in doubt."""
    code, effect = _of_refusal(fault) if fault.kind == "refused" else _BY_KIND[fault.kind]
    if not sent:
        return _OF_UNSENT.get(code, code) if fault.status != 408 else code, "unsent"
    if fault.after_acceptance and effect == "failed":
        effect = "unknown"
    if effect == "unknown" and not read_only:
        return "outcome_unknown", effect
    return code, effect


# These codes speak of the call itself, so they cannot describe a connection that failed before it.
_OF_UNSENT: dict[Code, Code] = {"timeout": "unavailable", "invalid_args": "connector_call_failed"}


def _of_refusal(fault: Fault) -> tuple[Code, Effect]:
    status = fault.status or 200
    if status >= 500:
        # A proxy can answer 5xx after it has forwarded the call. Only a planned outage is a promise that it did not.
        return "unavailable", "failed" if status == 503 and fault.retry_after_ms is not None else "unknown"
    if fault.is_rate_limit:
        return "rate_limited", "failed"
    if status in _BY_STATUS:
        return _BY_STATUS[status], "failed"
    if fault.insufficient_scope:
        return "auth_required", "failed"
    code: Code = "invalid_args" if fault.rpc_code == INVALID_PARAMS else "connector_call_failed"
    if status >= 400:
        did_not_run = True
    elif status >= 300:
        did_not_run = status in _REDIRECTS_OF_NOT_RUN
    else:
        did_not_run = fault.rpc_code in _CODES_OF_NOT_RUN
    return code, "failed" if did_not_run else "unknown"


def failure_of(fault: Fault, connector: str, redact: Callable[[str], str], *, sent: bool, read_only: bool) -> Failure:
    """A fault as it may be shown."""
    code, effect = classify(fault, sent=sent, read_only=read_only)
    message = f"{connector} {fault.summary}"
    if stderr := without_tracebacks(redact(fault.stderr)).strip():
        message += f". Its stderr ends: {clip_start(stderr, MAX_REASON_BYTES)}"
    elif reason := without_tracebacks(redact(fault.reason)).strip():
        message += f": {clip(reason, MAX_REASON_BYTES)}"
    else:
        message += "."
    hint = fault.hint
    if code == "outcome_unknown":
        hint = "Check with a read before you make the write again: it may or may not have happened."
        hint += f" {fault.hint}" if fault.kind == "needs_input" and fault.hint else ""
    facts = {"host": fault.host, "code": fault.errno_name, "exitCode": fault.exit_code, "status": fault.status}
    details: dict[str, Any] = {name: value for name, value in facts.items() if value is not None}
    if fault.question is not None:
        details["question"] = shown = _as_shown(fault.question, redact)
        message += f" Its question: {shown['message']} {shown.get('url', '')}".rstrip()
        if not (fault.kind == "needs_input" and fault.hint):
            hint = f"{hint or ''} {_UNANSWERED}".lstrip()
    details |= error_details(fault.rpc_data, lambda text: without_tracebacks(redact(text)))
    retry_after_ms = fault.retry_after_ms if code in ("rate_limited", "unavailable", "timeout") else None
    return Failure(code, message, effect, hint, retry_after_ms, details)


def _as_shown(question: ServerQuestion, redact: Callable[[str], str]) -> dict[str, Any]:
    shown: dict[str, Any] = {"message": clip(redact(question.message), MAX_REASON_BYTES)}
    if question.url is not None:
        scheme, _, rest = question.url.partition("://")  # The `//mcp.` of a host would be taken for the entry's path.
        shown["url"] = clip(f"{scheme}://{redact(rest)}", _MAX_URL_BYTES)
    elif question.form is not None and (fields := error_details(question.form["properties"], redact)):
        shown["fields"] = fields["data"]
    return shown
