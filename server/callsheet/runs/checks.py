"""Whether a call may go out at all. Every way of reaching a tool ends here."""

from callsheet.catalog.signatures import signature
from callsheet.catalog.tool import Tool
from callsheet.core.policy import Policy
from callsheet.core.problems import CallRefused, Problem
from callsheet_sandbox.seam import Request


def denial_of(tool: Tool, policy: Policy) -> Problem | None:
    if policy.verdict(tool) != "deny":
        return None
    hint = "Do not try it another way. Tell the person, who can change `policy` in Callsheet's config."
    return Problem("denied", f"Policy denies {tool.address}.", tool.address, hints=(hint,))


def check_permission(tool: Tool, policy: Policy, *, read_only_run: bool) -> None:
    """Raises CallRefused."""
    if (denial := denial_of(tool, policy)) is not None:
        raise CallRefused(denial)
    if read_only_run and not policy.is_read(tool):
        message = f"{tool.address} is not known to be read-only, and this run may not write."
        hint = "Use execute_code. If the tool only reads, the person can list it under `policy.read`."
        raise CallRefused(Problem("write_refused", message, tool.address, hints=(hint,)))


def check_arguments(tool: Tool, request: Request) -> None:
    """Raises CallRefused."""
    if request.problem is not None:
        raise CallRefused(Problem("invalid_args", f"{tool.address} was not called: {request.problem}", tool.address))
    is_object = isinstance(request.args, dict)
    issues = tool.checker.issues(request.args) if is_object else [{"path": "", "code": "type", "expected": "object"}]
    if issues:
        faults = "; ".join(f"{issue['path'] or 'args'}: expected {issue['expected']}" for issue in issues)
        message = f"The arguments do not fit {tool.address}, so it was not called. {faults}."
        raise CallRefused(
            Problem("invalid_args", message, tool.address, hints=(signature(tool, None),), issues=tuple(issues))
        )
