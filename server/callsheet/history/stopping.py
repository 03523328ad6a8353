"""Lets a person stop a run from the command line or the page. Its gateway looks for the note every second."""

from callsheet.core.problems import quoted
from callsheet.history import run_text
from callsheet.records import cancels, job_documents
from callsheet.records.job_documents import StoredJob
from callsheet.store.base import Store


class NothingToStop(Exception):
    """The message says why, and what to do instead."""


async def can_go_on(store: Store, job: StoredJob | None, is_logged_as_running: bool) -> bool:
    """A job whose gateway is gone has ended, unless it is an endpoint's. Raises StoreError."""
    if job is None:
        return is_logged_as_running
    return job.state != "ended" and (job.about.endpoint is not None or await store.is_alive(job.process))


async def ask_to_stop(store: Store, run: str) -> None:
    """Raises NothingToStop or StoreError."""
    job, logged = await job_documents.read(store, run), await run_text.one(store, run)
    if job is None and logged is None:
        raise NothingToStop(f"There is no run {quoted(run)} in {store.where}. `callsheet runs` lists them.")
    if job is None and logged is not None and logged[0].state == "waiting":
        raise NothingToStop(f"Run {run} only waits for approval. To refuse its calls, run `callsheet deny {run}`.")
    if not await can_go_on(store, job, logged is not None and logged[0].state == "running"):
        raise NothingToStop(f"Run {run} has already ended.")
    await cancels.note_cancel(store, run)
