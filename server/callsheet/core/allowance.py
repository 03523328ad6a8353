"""The limits that bind one run, or one job."""

from msgspec import Struct

from callsheet.config.model import Limits
from callsheet_connectors.spec import ConnectorSpec


class Limit(Struct, frozen=True):
    value: int
    setting: str  # the one that an error names
    how_to_lift: str = ""  # for a job that is held to a run's limit


class Allowance(Struct, frozen=True):
    timeout_ms: Limit
    call_timeout_ms: Limit
    host_calls: Limit
    writes: Limit

    def call_timeout_of(self, spec: ConnectorSpec) -> Limit:
        """An entry's `callTimeoutMs` sets it. The timeouts of other clients' dialects can only raise it."""
        if spec.call_timeout_ms is not None:
            return Limit(spec.call_timeout_ms, "the entry's callTimeoutMs")
        if spec.least_call_timeout_ms > self.call_timeout_ms.value:
            return Limit(spec.least_call_timeout_ms, "the entry's timeout")
        return self.call_timeout_ms


def run_allowance(limits: Limits) -> Allowance:
    return Allowance(
        Limit(limits.timeout_ms, "limits.timeoutMs"),
        Limit(limits.call_timeout_ms, "limits.callTimeoutMs"),
        Limit(limits.max_host_calls, "limits.maxHostCalls"),
        Limit(limits.max_writes, "limits.maxWrites"),
    )


def job_allowance(limits: Limits) -> Allowance:
    """A job is no way round a limit that the config has tightened for runs, unless it also sets the job's own."""
    of_run, job = run_allowance(limits), limits.job

    def count(field: str, own: Limit, run: Limit) -> Limit:
        if field not in limits.model_fields_set or field in job.model_fields_set:
            return own
        how_to_lift = (
            f"Since the config sets {run.setting}, jobs and plans are held to that {run.value:,} too, in place of "
            f"{own.value:,}. To lift that, the person can set {own.setting}."
        )
        return Limit(run.value, run.setting, how_to_lift if run.value < own.value else "")

    def timeout(field: str, own: Limit, run: Limit) -> Limit:
        is_lowered = run.value < Limits.model_fields[field].default
        return run if field not in job.model_fields_set and (is_lowered or run.value > own.value) else own

    return Allowance(
        timeout("timeout_ms", Limit(job.timeout_ms, "limits.job.timeoutMs"), of_run.timeout_ms),
        timeout("call_timeout_ms", Limit(job.call_timeout_ms, "limits.job.callTimeoutMs"), of_run.call_timeout_ms),
        count("max_host_calls", Limit(job.max_host_calls, "limits.job.maxHostCalls"), of_run.host_calls),
        count("max_writes", Limit(job.max_writes, "limits.job.maxWrites"), of_run.writes),
    )
