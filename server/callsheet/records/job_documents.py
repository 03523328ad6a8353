"""What is stored of a job beside its record, so that any gateway can answer for it. The names here are the format.

A job's document has `about`, which never changes, and `state` and `process`, which say who runs it. Only that process
changes the rest: `stored_at`, `progress` while it runs, and `envelope` and `blocks` once it waits or has ended. Whoever
answers the agent notes in `logs_shown` how many console lines it has seen.
Each caller also has a list of its jobs.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Literal, cast

from msgspec import field

from callsheet.core.digests import digest_of
from callsheet.core.policy import Caller
from callsheet.core.request import Result
from callsheet.core.text import dumps
from callsheet.core.values import Value
from callsheet.records.stored import decode, encode
from callsheet.store.base import MOVABLE_FIELD, Change, Store
from callsheet_connectors import clock

JobState = Literal["running", "waiting", "ended"]

JOB_TTL_S = 86_400
NOBODY = ""  # the `process` of a job that has been let go, for another replica to take up

_LIST_TTL_S = 30 * 86_400
_MAX_ENDED_IN_LIST = 100  # Each new job reads the whole list. Older jobs can still be found by their ids.
_OPEN = "open"
_MAX_ID_LENGTH = 64


class About(Value, frozen=True):
    caller: str
    began_at: float
    read_only: bool
    timeout_ms: int | None
    endpoint: str | None  # the HTTP endpoint whose replicas may take it up; None if it ends with its gateway
    scope: str = ""  # the endpoint on which the caller has that name


class Progress(Value, frozen=True):
    writes: Mapping[str, int] = field(default_factory=dict)
    calls: Mapping[str, int] = field(default_factory=dict)
    logs: Sequence[str] = ()
    text: str = ""  # for a person
    logs_dropped: int = 0


class StoredJob(Value, frozen=True):
    run: str
    about: About
    state: JobState
    process: str
    progress: Progress = field(default_factory=Progress)
    result: Result | None = None
    logs_shown: int | None = None  # None until an answer has been made
    stored_at: float | None = None  # None if this is newer than what the store has


def created(run: str, about: About, process: str) -> list[Change]:
    fields = {"about": encode(about), "state": "running", "process": process, MOVABLE_FIELD: about.endpoint}
    return [Change("job", run, fields, JOB_TTL_S, caller=about.caller), _listed(about.caller, run, _OPEN)]


def updated(job: StoredJob, *, from_process: str, from_state: str | None = None) -> list[Change]:
    """Changes that hold only while that process has the job, and only in that state if one is given."""
    result = job.result
    fields = {
        "state": job.state,
        "process": job.process,
        "stored_at": str(clock.now()),
        "progress": encode(job.progress),
        "envelope": result.envelope_json if result else None,
        "blocks": dumps(result.blocks) if result and result.blocks else None,
        "code": result.code if result else None,
        MOVABLE_FIELD: None if job.state == "ended" else job.about.endpoint,
    }
    expected = {"process": from_process} | ({"state": from_state} if from_state else {})
    change = Change("job", job.run, fields, JOB_TTL_S, expect=expected)
    return [change, _listed(job.about.caller, job.run, str(clock.now()))] if job.state == "ended" else [change]


def still_held(run: str, process: str) -> Change:
    """A change that fails its whole commit unless this process has the job."""
    return Change("job", run, {"process": process}, JOB_TTL_S, expect={"process": process})


def shown(run: str, log_lines: int) -> Change:
    return Change("job", run, {"logs_shown": str(log_lines)}, JOB_TTL_S)


async def read(store: Store, run: str) -> StoredJob | None:
    """Raises StoreError."""
    fields = await store.read("job", run) if run.isascii() and len(run) <= _MAX_ID_LENGTH else {}
    if "about" not in fields:
        return None
    result = None
    if "envelope" in fields:
        blocks, code = json.loads(fields.get("blocks", "[]")), fields.get("code")
        result = Result(code is None, fields["envelope"], blocks, code=code)
    return StoredJob(
        run,
        decode(fields["about"], About),
        cast(JobState, fields["state"]),
        fields["process"],
        decode(fields.get("progress", "{}"), Progress),
        result,
        int(fields["logs_shown"]) if "logs_shown" in fields else None,
        float(fields["stored_at"]) if "stored_at" in fields else None,
    )


async def of_caller(store: Store, caller: Caller, max_ended: int) -> list[StoredJob]:
    """All that are open, and the latest that have ended. Raises StoreError."""
    listed = await store.read("job", list_name := _list_name(caller.name))
    ended = sorted((float(value), run) for run, value in listed.items() if value != _OPEN)
    wanted = [run for run, value in listed.items() if value == _OPEN] + [run for _, run in ended[::-1][:max_ended]]
    found = {run: await read(store, run) for run in wanted}
    gone = [run for run, job in found.items() if job is None]
    gone += [run for ended_at, run in ended if ended_at < clock.now() - JOB_TTL_S]
    gone += [run for _, run in ended[:-_MAX_ENDED_IN_LIST]]
    if gone:
        await store.commit([Change("job", list_name, dict.fromkeys(gone), _LIST_TTL_S)])
    return sorted(
        (job for job in found.values() if job and caller.owns(job.about)), key=lambda job: -job.about.began_at
    )


def _listed(caller: str, run: str, value: str) -> Change:
    return Change("job", _list_name(caller), {run: value}, _LIST_TTL_S)


def _list_name(caller: str) -> str:
    return f"of:{digest_of(caller)}"
