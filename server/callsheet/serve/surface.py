"""What the model reads: the instructions, and the tools."""

from collections.abc import Sequence
from typing import Any

from callsheet.config.model import Limits
from callsheet.core.allowance import job_allowance
from callsheet.core.policy import Policy
from callsheet.core.text import byte_length, clip, visible

_CODE = {"type": "string", "description": "JavaScript or TypeScript, with top-level await and return."}
_INPUTS = {"type": "object", "description": "Data for the program, as the global `inputs`."}
_TIMEOUT = {"type": "integer", "description": "Lowers the deadline."}
_BACKGROUND = {"type": "boolean", "description": "Run it as a job: for bulk or slow work."}
_PLAN = {"type": "boolean", "description": "List its writes, and send none. Resume the result to make them."}
_UNDO = {"type": "string", "description": "A `run` that wrote. Plans taking its writes back. Needs no code."}
_RESUME = {"type": "string", "description": "The `run` of an earlier result, to go on from it. Needs no code."}
_SETTLE = {"type": "object", "description": 'With resume: {receipt id: "applied" or "failed"} for unknown writes.'}
_OVERRIDE = {
    "anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}],
    "description": "A stop's details.override, to go ahead all the same. Only if that is meant.",
}
_SAVE = {"type": "string", "description": "Keep it under this name if it succeeds."}
_SIGN_IN = {"type": "string", "description": "The code that a sign-in link showed the person."}
_WRITES = {"allow": "", "ask": " Every write needs a person's approval.", "deny": " Policy denies all writes."}


def instructions(connectors: Sequence[str], limits: Limits, policy: Policy, time_zone: str | None = None) -> str:
    zone = f" The person's time zone is {clip(time_zone, 40)}." if time_zone else ""
    denied = policy.denied_patterns
    denials = f" Denied: {_listed(denied, 160)}." if denied else ""
    writes = " Policy decides some calls by their arguments." if policy.has_any_rules else _WRITES[policy.writes]
    return f"""\
Callsheet runs your JavaScript against these connectors: {_named(connectors, policy, 360)}.
1. Find tools with search_tools. It shows each as a call to copy.
2. Do the whole task in one program and return only what you need. A call may give one page; .all gives every item:
const items = await tools.tracker.list_issues.all({{state: "open"}});
return items.filter(i => !i.assignee).map(i => i.title);
Use execute_read_code unless the program writes. \
Before many or risky writes, see old and new values with plan: true on execute_read_code. \
undo: RUN there plans taking a run back.{writes}{denials}
A run gets {limits.timeout_ms / 1000:g} s, {limits.max_host_calls} calls, {limits.max_writes} writes and \
{limits.max_output_bytes} bytes of output. Promise.all overlaps calls. \
Variables do not outlast a run.{_jobs(limits)}
Built in: CSV/YAML parse and stringify; to change a file, CSV.edit(text, rows => {{...}}) or YAML.edit; \
XML/TOML/ZIP/GZIP parse; XLSX.parse(bytes, {{sheet}}); HTML.select(html, css); \
JSON.extract, for JSON or Python in text; Temporal, Intl. Date is in UTC.{zone}
A tool's .file(args) gives a file, for an upload or files.bytes(file).
For recurring work, take data from `inputs`, open with a // description, and pass save: "NAME". \
Then call tools.saved.NAME(inputs).
On failure read error.hint. If error.retryable, wait retryAfterMs, or wrap that call in retry(() => ...). \
After a run that wrote, never send the code afresh: pass resume, so that no write repeats."""


def tools(connectors: Sequence[str], policy: Policy, *, takes_sign_ins: bool = False) -> list[dict[str, Any]]:
    named = _named(connectors, policy, 240)
    search = (
        f"Find tools of {named}, as TypeScript signatures. With no arguments it lists the connectors; "
        "with only `connector`, that one's tools."
    )
    read = (
        f"Run a program that only reads from {named}. Writes are refused.\n"
        "await tools.<connector>.<tool>(args) gives the result as parsed JSON or text, or throws "
        "{code, message, retryable}. Also there: search(query), describe(address), results.get(handle) for a "
        "truncated value, results.keep(value), resources.list(connector), resources.read(connector, uri), "
        "files.text/bytes/create, emit(block), retry(fn), sleep(ms), console.log. No fetch or import."
    )
    write = (
        f"Run a program that may write to {named}. Programs are as in execute_read_code.\n"
        "The result counts writes as applied, failed or unknown (it may have happened: check with a read). "
        "After a failure pass `resume`, with the whole corrected `code` if need be: writes already made are "
        "answered from the record, and only the rest go out."
    )
    finding = {
        "query": {"type": "string", "description": "What you want to do, in a few words."},
        "connector": {"type": "string"},
        "limit": {"type": "integer"},
        "offset": {"type": "integer"},
        "full": {"type": "boolean", "description": "Include every field's description."},
        **({"sign_in": _SIGN_IN} if takes_sign_ins else {}),
    }
    running = {"code": _CODE, "inputs": _INPUTS, "timeout_ms": _TIMEOUT, "background": _BACKGROUND, "save": _SAVE}
    waiting = {"run": {"type": "string"}, "wait_ms": {"type": "integer"}, "cancel": {"type": "boolean"}}
    wait = "Wait for a job's result, or cancel it. An answer without `ok` is not done: call again. No `run` lists jobs."
    return [
        _tool("search_tools", search, finding, {"readOnlyHint": True}),
        _tool("execute_read_code", read, running | {"plan": _PLAN, "undo": _UNDO}, {"readOnlyHint": True}),
        _tool(
            "execute_code",
            write,
            running | {"resume": _RESUME, "settle": _SETTLE, "override": _OVERRIDE},
            {"readOnlyHint": False, "destructiveHint": True},
        ),
        _tool("wait_for_run", wait, waiting, {"readOnlyHint": True}),
    ]


def _jobs(limits: Limits) -> str:
    if not limits.max_jobs:
        return ""
    job = job_allowance(limits)
    return (
        f"\nIf the work may need more, or one call may take over {limits.call_timeout_ms / 1000:g} s, pass "
        f"background: true. That job gets {job.timeout_ms.value / 1000:g} s, {job.host_calls.value} calls and "
        f'{job.writes.value} writes, and waits out rate limits. state: "running" is not done: call wait_for_run.'
    )


def _tool(name: str, description: str, properties: dict[str, Any], hints: dict[str, bool]) -> dict[str, Any]:
    schema = {"type": "object", "properties": properties}
    return {"name": name, "description": description, "inputSchema": schema, "annotations": hints}


def _named(connectors: Sequence[str], policy: Policy, max_bytes: int) -> str:
    usable = [name for name in connectors if not policy.denies_all_of(name)]
    return _listed(usable, max_bytes) or "(no connectors)"


def _listed(names: Sequence[str], max_bytes: int) -> str:
    shown: list[str] = []
    for name in names:
        if (max_bytes := max_bytes - byte_length(short := clip(visible(name), 80)) - 2) < 0:
            return f"{', '.join(shown)} and {len(names) - len(shown)} more"
        shown.append(short)
    return ", ".join(shown)
