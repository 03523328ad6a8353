"""The config that the programs run under."""

from checker.programs.ledger import GATED, WRITES, Json
from checker.programs.steps import MAX_HOST_CALLS, MAX_WRITES

CALL_TIMEOUT_MS = 4_000
_JOB_ANSWERS_AFTER_MS = 250
_MAX_OPEN_JOBS = 1_000  # A waiting job whose first answer was lost stays open, since nobody knows of it.


def config_for(servers: Json, *, small_budgets: bool) -> Json:
    gated = {GATED + name: entry for name, entry in servers.items()}
    limits: Json = {"callTimeoutMs": CALL_TIMEOUT_MS, "waitMs": _JOB_ANSWERS_AFTER_MS, "maxJobs": _MAX_OPEN_JOBS}
    if small_budgets:
        # A plan has a job's budgets, and must hold a whole program. One that is past a run's is applied as a job.
        of_job = {"maxWrites": 5 * MAX_WRITES, "maxHostCalls": 5 * MAX_HOST_CALLS}
        limits |= {"maxWrites": MAX_WRITES, "maxHostCalls": MAX_HOST_CALLS, "job": of_job}
    policy = {"ask": [f"{connector}.{tool}" for connector in gated for tool in WRITES]}
    return {"mcpServers": servers | gated, "callsheet": {"limits": limits, "policy": policy}}
