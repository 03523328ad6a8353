"""Carries one turn from its request to its envelope. If the run is a job, that takes waits and perhaps a person."""

import asyncio
import json
from random import Random

from callsheet_connectors import clock
from checker.actors.client import Client, Request
from checker.actors.person import Person
from checker.actors.trial import Trial, Turn
from checker.programs.ledger import Json

_REPLY_WAIT_S = 90
_JOB_WAIT_S = 60
_WAIT_MS = 50_000
_PAUSE_AFTER_NO_ANSWER_S = 0.1


class DeadEnd(Exception):
    pass


async def answer_to(request: Request) -> Json | None:
    done, _ = await asyncio.wait([request.reply], timeout=_REPLY_WAIT_S)
    if not done:
        raise DeadEnd(f"a request got no reply in {_REPLY_WAIT_S} s")
    reply = request.reply.result()
    if reply is None:
        return None
    try:
        return dict(json.loads(reply["result"]["content"][0]["text"]))
    except (KeyError, ValueError):
        raise DeadEnd(f"a reply held no envelope: {reply}") from None


async def follow_job(trial: Trial, first_answer: Json, client: Client, person: Person, random: Random) -> Json:
    """Gives the envelope of the job, which the latest turn has started or been told of."""
    turn, run, give_up_at = trial.turns[-1], first_answer["run"], clock.monotonic() + _JOB_WAIT_S

    async def cancel_job() -> None:
        await answer_to(await client.call("wait_for_run", {"run": run, "cancel": True, "wait_ms": 1}, random))

    turn.cancel_job = cancel_job
    answer: Json | None = first_answer
    while answer is None or "ok" not in answer or _is_failed_lookup(answer):
        if clock.monotonic() > give_up_at:
            raise DeadEnd(f"the job {run} did not end in {_JOB_WAIT_S} s")
        _note_if_new(trial, turn, answer)
        if answer is None or "ok" in answer:
            await asyncio.sleep(_PAUSE_AFTER_NO_ANSWER_S)
        elif answer["state"] == "waiting":
            await _see_to_waiting_job(trial, run, person, random)
        turn.request = await client.call("wait_for_run", {"run": run, "wait_ms": _WAIT_MS}, random)
        answer = await answer_to(turn.request)
    return answer


async def _see_to_waiting_job(trial: Trial, run: str, person: Person, random: Random) -> None:
    turn = trial.turns[-1]
    if trial.job.faults and random.random() < 0.1 and turn.cancel_job is not None:
        trial.note("  the agent cancels the waiting job")
        await turn.cancel_job()
    else:
        await person.decide(run, may_edit_first=True)


def _note_if_new(trial: Trial, turn: Turn, answer: Json | None) -> None:
    if answer is not None and answer not in turn.interim_answers:
        turn.interim_answers.append(answer)
        trial.note("  answer:", answer)


def _is_failed_lookup(answer: Json) -> bool:
    """Such an error is the wait's own, and says nothing of the job."""
    return "cannot be looked up" in json.dumps(answer.get("error"))
