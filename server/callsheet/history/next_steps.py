"""What happens once a person has decided a plan, as the page and the commands say it."""

from callsheet.records import approvals, job_documents
from callsheet.records.record import fields_of, successor_of
from callsheet.records.run_log import remarks_on
from callsheet.records.stored import decode
from callsheet.rules.epoch import End, job_waits_after
from callsheet.store.base import Store


async def goes_on_by_itself(store: Store, run: str) -> bool:
    """Whether it is a job that takes the decision up with no resume, or has done so. Raises StoreError."""
    job, (ended,) = await job_documents.read(store, run), await fields_of(store, run, "ended")
    if job is None or job.state == "ended" or (ended and not job_waits_after(decode(ended, End).code)):
        return False
    return job.about.endpoint is not None or await store.is_alive(job.process)


async def is_applied_by_the_page(store: Store, run: str) -> bool:
    """Whether its calls are approved, and neither an agent nor a job is there to go on. Raises StoreError."""
    if not (await remarks_on(store, run)).is_a_persons or await goes_on_by_itself(store, run):
        return False
    return (await approvals.standing_of(store, run))[1] == "approved"  # A job that has taken it up has removed it.


async def after_decision(store: Store, run: str) -> str:
    """Text between backticks is code. Raises StoreError."""
    if (successor := await successor_of(store, run)) is not None:
        return f"The work has gone on, with run `{successor}`."
    if await goes_on_by_itself(store, run):
        job = await job_documents.read(store, run)
        is_held = job is None or (job.process != job_documents.NOBODY and await store.is_alive(job.process))
        return "The job goes on by itself" + ("." if is_held else ", once its endpoint is running again.")
    if (approval := await approvals.read(store, run)) is None:
        return "The run has gone on since."
    if approval.is_void:
        return "The job was cancelled, so the approval no longer counts. A resume asks again."
    if approval.verdict == "approved":
        if (await remarks_on(store, run)).is_a_persons:
            return f"Nothing is sent until the run is resumed, from its page or with `callsheet run --resume {run}`."
        resume = f'Tell the agent to go on, with `resume: "{run}"`, or use `callsheet run --resume {run}`.'
        return f"Nothing is sent until the run is resumed. {resume}"
    if len(approval.refused_by_a_denial) == len(approval.calls):
        return "If the run goes on, these calls fail with `denied`."
    return "The calls that need approval fail with `denied`. The program may still make the others."
