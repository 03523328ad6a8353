"""A caller's list of jobs, which every new job reads."""

import pytest

from callsheet.config.live import LiveConfig
from callsheet.config.model import Config
from callsheet.core.policy import Caller
from callsheet.records import job_documents as jobs
from callsheet.store.sqlite import SqliteStore


@pytest.mark.anyio
async def test_it_keeps_every_open_job_and_only_the_latest_that_have_ended(tmp_path):
    store = SqliteStore(tmp_path, 10)
    ann = Caller("ann", LiveConfig(Config()))
    try:
        for number in range(130):
            run, about = f"r_{number:03}", jobs.About("ann", number, False, None, None)
            await store.commit(jobs.created(run, about, "process"))
            if number:
                await store.commit(jobs.updated(jobs.StoredJob(run, about, "ended", "process"), from_process="process"))
        await jobs.of_caller(store, ann, 0)
        listed = [job.run for job in await jobs.of_caller(store, ann, 1_000)]
        assert listed == [f"r_{number:03}" for number in (*range(129, 29, -1), 0)]
        assert (await jobs.read(store, "r_001")).state == "ended"
    finally:
        await store.close()
