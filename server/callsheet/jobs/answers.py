"""What an agent is told of a job: that it goes on, how it ended, or which jobs it has."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime

from callsheet.core.problems import Problem
from callsheet.core.request import Result
from callsheet.core.text import dumps
from callsheet.envelope.envelope import Contents, envelope_json, unfinished_json, with_logs
from callsheet.records.job_documents import StoredJob
from callsheet.records.record import may_lack_writes, read_record
from callsheet.rules.receipts import counts_of, receipts_of
from callsheet.rules.stops import cannot_resume
from callsheet.runs import hints
from callsheet.store.base import Store

_MAY_LACK_WRITES = "The store may have lost the end of its record. Any later write may or may not have happened."


def refusal(problem: Problem, *, run: str | None = None) -> Result:
    return Result(False, envelope_json(Contents(problem, run=run), 0), code=problem.code)


def answer_of(job: StoredJob, page_url: str | None, max_output_bytes: int, *, has_question: bool = False) -> Result:
    """Each console line is shown once, so the room in the last envelope goes to those that are new."""
    progress, result = job.progress, job.result
    unseen = progress.logs[job.logs_shown or 0 :]
    if job.state == "ended" and result is not None:
        if not progress.logs:
            return result
        text = with_logs(result.envelope_json, unseen, progress.logs_dropped, max_output_bytes)
        return result.replaced(envelope_json=text)
    wait = f'wait_for_run with run: "{job.run}"'
    hint = f"The job is not done. Call {wait} until the answer has `ok`. Do not send the program again."
    if has_question:
        hint = f"A server has a question for the person. Call {wait} now, which shows it to them. {hint}"
    plan = None
    if job.state == "waiting":
        paused = json.loads(result.envelope_json) if result is not None else {}
        plan, why = paused.get("plan"), paused.get("error", {}).get("message", "")
        then = f"The job then goes on by itself: call {wait} and wait_ms: 50000."
        hint = f"{why} {hints.ask_the_person(job.run, page_url)} {then}".strip()
    text = unfinished_json(job.state, job.run, progress.writes, progress.calls, unseen, hint, plan)
    return Result(True, text, is_final=False)


def listing_of(jobs: Sequence[StoredJob]) -> Result:
    def listed(job: StoredJob) -> dict[str, object]:
        began = datetime.fromtimestamp(job.about.began_at, UTC).isoformat(timespec="seconds")
        state: str = job.state
        fields: dict[str, object] = {"writes": job.progress.writes}
        if job.state == "ended" and job.result is not None:
            state = "ok" if job.result.ok else "failed"
            fields = {"code": job.result.code, "writes": json.loads(job.result.envelope_json).get("writes")}
        return {"run": job.run, "state": state, "began": began} | {name: part for name, part in fields.items() if part}

    return Result(True, dumps({"ok": True, "jobs": list(map(listed, jobs))}))


async def result_from_record(store: Store, run: str, problem: Problem) -> Result:
    """The envelope of a job that ended while no program of it was running. Raises StoreError."""
    record = await read_record(store, run)
    if record is None or not record.has_had(run):
        hint = (
            "Check with a read whether it wrote anything, and if not, send the same request again. It has no record: "
            "either it never began, or the store has lost that."
        )
        return refusal(problem.hinting_first(hint))
    if (successor := record.run) != run:
        message = f"Job {run} has been resumed, by run {successor}."
        return refusal(cannot_resume("already_resumed", message, "Follow that run instead."), run=successor)
    receipts = receipts_of(record.entries, record.epoch)
    unknown = [receipt.id for receipt in receipts if receipt.status == "unknown"]
    has_own_advice = problem.code == "resume_failed"
    error = problem if has_own_advice else hints.with_resume_hint(problem, run, unknown, is_listening=False)
    contents = Contents(error, run=run, writes=counts_of(receipts), receipts=receipts)
    if await may_lack_writes(store, run):
        hint = "Read what its writes did, and send a new program that makes only those that are missing."
        contents.error = problem.replaced(hints=(hint,), details={"reason": "record_incomplete"})
        contents.warnings = {_MAY_LACK_WRITES: "outcome_unknown"}
    return Result(False, envelope_json(contents, 0), code=problem.code)
